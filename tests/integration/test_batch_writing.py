"""Result files that take many moves to write."""

import json
from contextlib import suppress

import pytest

from llmjobs.aws import layout
from llmjobs.aws.table import Stale
from llmjobs.batches import validation
from llmjobs.batches.model import Batch, Stage, batch_key
from llmjobs.batches.moves import make_move
from tests.support.batches import Batches, lines, prompt_of, small_moves
from tests.support.erasure import erased
from tests.support.servers import chat, error

ANSWER_BYTES = 20_000


@pytest.fixture
def batches(world, monkeypatch):
    """A move takes two answers, and a part more than two."""
    monkeypatch.setattr(validation, "STRETCH_LINES", 7)
    world.configure(workers={"refill": False})
    world.provider.default = lambda each: error(400) if prompt_of(each) == "r4" else chat(answer(prompt_of(each)))
    with small_moves(move_bytes=1.5 * ANSWER_BYTES, part_bytes=int(2.5 * ANSWER_BYTES)):
        yield Batches(world)


def answer(prompt):
    return prompt.ljust(ANSWER_BYTES, ".")


def row_of(world, batch):
    return world.service().table.get(Batch, batch_key(batch.id))


def run_until(world, batch, condition):
    for _ in range(200):
        if condition(row := row_of(world, batch)):
            return row
        if not world.deliver(layout.JOBS, 1):
            world.clock.advance(1)
    raise AssertionError("the batch never came that far")


def open_uploads(world):
    """Those that hold data. A duplicate move may leave an empty one to the bucket's lifecycle."""
    s3, bucket = world.aws.client("s3"), world.service().bucket.name
    uploads = s3.list_multipart_uploads(Bucket=bucket).get("Uploads", [])
    parts = (s3.list_parts(Bucket=bucket, Key=each["Key"], UploadId=each["UploadId"]) for each in uploads)
    return [each["Key"] for each in parts if each.get("Parts")]


def assert_whole(world, batches, batch):
    answers, errors = batches.outcomes(batch)
    assert list(answers.items()) == [(f"r{n}", answer(f"r{n}")) for n in range(12) if n != 4]
    assert (errors, open_uploads(world)) == ({"r4": "provider_rejected"}, [])
    file_id = batches.get(batch).output_file_id
    assert batches.sdk.files.retrieve(file_id).bytes == len(batches.sdk.files.content(file_id).content)


def test_no_move_copies_more_than_a_few_answers(world, batches):
    batch, moved = batches.start(lines(12)), [0]
    run_until(world, batch, lambda row: row.stage is Stage.WRITING)

    def measure(call, perform):
        reply = perform()
        moved[-1] += int(reply.headers["content-length"]) if call.operation == "GetObject" else 0
        return reply

    world.aws.intercept = measure
    while row_of(world, batch).is_open:
        moved.append(0)
        assert world.deliver(layout.JOBS, 1)

    assert 2 * ANSWER_BYTES < max(moved) < 6.5 * ANSWER_BYTES
    assert_whole(world, batches, batch)


def test_each_move_may_be_made_again_at_any_later_time(world, batches):
    batch, earlier = batches.start(lines(12)), []
    row = run_until(world, batch, lambda row: row.stage is Stage.WRITING)

    while row.is_open:
        make_move(world.service(), row)
        earlier.append(row)
        row = row_of(world, batch)
        for each in earlier[-2:]:
            with suppress(Stale):
                make_move(world.service(), each)

    assert_whole(world, batches, batch)


def test_a_duplicate_that_completes_the_file_first_is_no_error(world, batches):
    batch, raced = batches.start(lines(12)), []

    def race(call, perform):
        if call.operation == "ListParts" and not raced:
            raced.append(call)
            make_move(world.service(), row_of(world, batch))
        return perform()

    world.aws.intercept = race
    world.settle()

    assert raced
    assert_whole(world, batches, batch)


def test_deleting_the_batch_midway_leaves_no_part_behind(world, batches):
    batch = batches.start(lines(12))
    run_until(world, batch, lambda row: row.writing.output.parts)
    assert open_uploads(world)

    erased(world, world.api.delete(f"/v1/batches/{batch.id}").json()["erasure"]["id"])

    assert open_uploads(world) == []


def test_files_that_an_earlier_release_had_begun_are_written_whole(world, batches):
    batch = batches.start(lines(12))
    table, item = world.service().table, run_until(world, batch, lambda row: row.stage is Stage.WRITING).to_item()
    document = json.loads(item["doc"]["S"]) | {"written": 1, "recount": {"completed": 6, "failed": 1}}
    table.client.put_item(TableName=table.name, Item=item | {"doc": {"S": json.dumps(document)}, "format": {"N": "1"}})

    world.settle()

    assert_whole(world, batches, batch)
