"""The second and third stages: find the rows that are alike, and then the answers that the tenant has already.

What is left needs a child, which is a job or a workflow. No other row ever gets one.
"""

import hashlib
from array import array
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from llmjobs import limits
from llmjobs.aws.bucket import Bucket, in_order
from llmjobs.jobs.children.store import finish_move
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.portions import in_portions
from llmjobs.runs.model import Counts, Run, Stage
from llmjobs.runs.pieces import LEFT_OUT, read_index, read_object, rows_at, save_bought, save_index, within_reach
from llmjobs.service import Service

T = TypeVar("T")
_MARK_BYTES = 16
# The mark of a row that needs no call.
NO_MARK = bytes(_MARK_BYTES)
_AT_ONCE = 8
_MOVE_ROWS = 5000
_MOVE_ANSWER_BYTES = 32 * limits.MB


def mark_of(identity: bytes) -> bytes:
    return hashlib.blake2b(identity, digest_size=_MARK_BYTES).digest()


def save_marks(bucket: Bucket, run: Run, folder: str, starts: Sequence[int], marks: bytes | bytearray) -> None:
    """Of one move of reading: the first row of each of its pieces, and a mark for each row."""
    bucket.put(f"{run.folder}{folder}/marks", array("i", [len(starts), *starts]).tobytes() + marks)


def match_rows(service: Service, run: Run) -> None:
    starts, marks = array("i"), bytearray()
    folders = (folder for _, folder in sorted(run.reading.folders.items()))
    reads = (partial(read_object, service.bucket, f"{run.folder}{folder}/marks") for folder in folders)
    for content in in_order(reads, _AT_ONCE):
        head = starts.itemsize * (1 + array("i", content[: starts.itemsize])[0])
        starts.frombytes(content[starts.itemsize : head])
        marks += content[head:]
    links, counts = link_rows(marks, run.sample), run.counts
    if run.sample:
        counts = Counts(total=len(links) - links.count(LEFT_OUT))
    save_index(service.bucket, run, starts, links)
    finish_move(service, run, service.clock.now(), lambda row: row.but(stage=Stage.REUSING, counts=counts))


def link_rows(marks: bytes | bytearray, sample: int | None = None) -> "array[int]":
    """See `Index.links`."""

    def mark_at(place: int) -> bytes:
        return bytes(marks[place * _MARK_BYTES : (place + 1) * _MARK_BYTES])

    total = len(marks) // _MARK_BYTES
    places = array("i", (place for place in range(total) if mark_at(place) != NO_MARK))
    links = array("i", [LEFT_OUT if sample else 0]) * total
    # Equal marks begin alike, so only a 256th of them need be in a dictionary at once.
    groups = [array("i") for _ in range(256)]
    for place in spread(places, sample):
        groups[marks[place * _MARK_BYTES]].append(place)
    for group in groups:
        firsts: dict[bytes, int] = {}
        for place in group:
            first = firsts.setdefault(mark_at(place), place)
            links[place] = 0 if first == place else ~first
            links[first] += 1
    return links


def spread(items: Sequence[T], sample: int | None) -> Sequence[T]:
    """The middle one of each of `sample` equal parts."""
    if sample is None or sample >= len(items):
        return items
    return [items[(2 * turn + 1) * len(items) // (2 * sample)] for turn in range(sample)]


def reuse_answers(service: Service, run: Run) -> None:
    """The run becomes a holder of what it reuses before its row says so, and a repeated move does no harm."""
    index, counts, total = read_index(service, run), run.counts, run.reading.rows
    firsts = (place for place in range(run.looked_up, total) if index.links[place] > 0)
    if run.has_workflows or not run.reuses:
        wanted, looked_up = array("i", firsts), total
    else:
        places = list(islice(firsts, _MOVE_ROWS + 1))
        some = within_reach(index, places[:_MOVE_ROWS])
        keys = {place: row.key for place, row in rows_at(service.bucket, run, index, some)}
        prices, passed = _take_over(service, run, keys)
        for place, price in prices.items():
            rows = index.links[place]
            counts = counts.with_completed(rows, reused=rows, price=price)
        wanted = array("i", (place for place in places[:passed] if place not in prices))
        looked_up = places[passed] if passed < len(places) else total
    bought = save_bought(service.bucket, run, index.bought + wanted) if wanted else run.bought
    stage, children = Stage.FEEDING if looked_up == total else Stage.REUSING, len(index.bought) + len(wanted)

    def change(row: Run) -> Run:
        return row.but(stage=stage, counts=counts, looked_up=looked_up, bought=bought, children=children)

    finish_move(service, run, service.clock.now(), change)


def _take_over(service: Service, run: Run, keys: dict[int, str | None]) -> tuple[dict[int, int], int]:
    """By row, the price of each answer that the run now holds; and how many of the rows it has got through."""
    holds, prices, size = service.shared(Holds), dict[int, int](), 0
    found = holds.find(filter(None, keys.values()))
    hits = [(place, key) for place, key in keys.items() if key in found and key]
    for some in in_portions(hits, bytes_of=lambda hit: found[hit[1]].size):
        if size > _MOVE_ANSWER_BYTES:
            return prices, list(keys).index(some[0][0])
        answers = holds.read({key: found[key] for _, key in some})
        holds.keep(run, answers.values(), until=run.jobs_kept_until)
        prices |= {place: answers[key].facts.price for place, key in some if key in answers}
        size += sum(len(answer.content) for answer in answers.values())
    return prices, len(keys)
