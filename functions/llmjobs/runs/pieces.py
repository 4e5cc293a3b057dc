"""A run's own copy of its records, and the index that says which of them are alike. No object changes once written."""

import json
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, groupby, islice
from typing import Any, NamedTuple

from llmjobs import jsontext
from llmjobs.aws.bucket import Bucket
from llmjobs.ids import new_token
from llmjobs.jobs.children.store import ObjectMissing
from llmjobs.runs.model import Run
from llmjobs.service import Service

SKIPPED = "skipped"
# The link of a row that a sample leaves out.
LEFT_OUT = -(2**31)
# A million rows have an index of 4 MB, which each of a run's moves would otherwise read again.
_REMEMBERED_OBJECTS = 6
_MOVE_PIECES = 50


class Row(NamedTuple):
    # As its result shows it.
    input: dict[str, Any]
    # What its request needs besides, such as a cell under the name by which the prompt calls it.
    extra: dict[str, Any]
    # That of its answer in the reuse index, if the answer may be reused.
    key: str | None = None
    # The code and the message of why it needs no call.
    fault: Sequence[str] | None = None
    # In its piece, once it has been read from there.
    size: int = 0


def save_piece(bucket: Bucket, run: Run, folder: str, number: int, rows: Iterable[bytes]) -> None:
    bucket.put(f"{run.folder}{folder}/{number}.jsonl", b"\n".join(rows))


def _read_piece(bucket: Bucket, run: Run, number: int) -> list[bytes]:
    folder = run.reading.folders[max(first for first in run.reading.folders if first <= number)]
    return read_object(bucket, f"{run.folder}{folder}/{number}.jsonl").split(b"\n")


def dump_row(row: Row) -> bytes:
    return jsontext.dump_repaired(row[:-1])


def read_object(bucket: Bucket, key: str) -> bytes:
    if (content := bucket.get(key)) is None:
        raise ObjectMissing
    return content


@dataclass(frozen=True)
class Index:
    """Rows are known by their place in the source, and children by their number."""

    # The first row of each piece.
    starts: "array[int]"
    # For the first of equal rows, how many they are. For each of the others, the complement of the first one's place.
    # A row that needs no call has 0.
    links: "array[int]"
    # The row of each child.
    bought: "array[int]"

    def piece_of(self, row: int) -> int:
        return bisect_right(self.starts, row) - 1

    def rows_of(self, piece: int) -> range:
        return range(self.starts[piece], self.starts[piece + 1] if piece + 1 < len(self.starts) else len(self.links))

    def first_of(self, row: int) -> int:
        return ~link if (link := self.links[row]) < 0 else row

    def child_of(self, first: int) -> int | None:
        number = bisect_left(self.bought, first)
        return number if number < len(self.bought) and self.bought[number] == first else None

    def weight_of(self, child: int) -> int:
        """How many rows it stands for."""
        return self.links[self.bought[child]]


def save_index(bucket: Bucket, run: Run, starts: "array[int]", links: "array[int]") -> None:
    bucket.put(f"{run.folder}index", zlib.compress((starts + links).tobytes(), 1))


def save_bought(bucket: Bucket, run: Run, rows: Iterable[int]) -> str:
    """Under a new name, as a duplicate of this move may have found other answers to reuse."""
    flags, name = bytearray(run.reading.rows), f"bought-{new_token()}"
    for row in rows:
        flags[row] = 1
    bucket.put(f"{run.folder}{name}", zlib.compress(flags, 1))
    return name


def read_index(service: Service, run: Run) -> Index:
    read = service.shared(_remembered)
    starts, links = read(f"{run.folder}index", run.reading.pieces)
    return Index(starts, links, read(f"{run.folder}{run.bought}", None)[0] if run.bought else array("i"))


def _remembered(service: Service) -> Callable[[str, int | None], tuple["array[int]", ...]]:
    """These hold only numbers, so an erasure need not reach them."""

    @lru_cache(_REMEMBERED_OBJECTS)
    def read(key: str, pieces: int | None) -> tuple["array[int]", ...]:
        content = zlib.decompress(read_object(service.bucket, key))
        if pieces is None:
            return (array("i", compress(range(len(content)), content)),)
        numbers = array("i", content)
        return numbers[:pieces], numbers[pieces:]

    return read


def rows_at(bucket: Bucket, run: Run, index: Index, places: Iterable[int]) -> Iterator[tuple[int, Row]]:
    """`places` must rise. Only the pieces that hold them are read."""
    span, lines = range(0), list[bytes]()
    for place in places:
        if place not in span:
            piece = index.piece_of(place)
            span, lines = index.rows_of(piece), _read_piece(bucket, run, piece)
        line = lines[place - span.start]
        yield place, Row._make([*json.loads(line), len(line)])


def within_reach(index: Index, places: Iterable[int]) -> Iterator[int]:
    """The first of `places`, for as long as they lie in no more pieces than a move should read."""
    by_piece = groupby(places, index.piece_of)
    return (place for _, some in islice(by_piece, _MOVE_PIECES) for place in some)


def rows_of_children(bucket: Bucket, run: Run, index: Index) -> Iterator[tuple[int, int, Row]]:
    """From the run's cursor on: each child's number, and the place of its row, and that row."""
    places = within_reach(index, (index.bought[number] for number in range(run.cursor, run.children)))
    return ((number, *found) for number, found in enumerate(rows_at(bucket, run, index, places), run.cursor))
