"""What keeps a job cheap. `make bench` has the figures."""

import json

import pytest

from llmjobs.config import Config, Target
from llmjobs.jobs.children.window import window_after
from llmjobs.jobs.state import transitions
from llmjobs.jobs.worker.start import Watch
from llmjobs.limits import HOUR, KB, MINUTE
from tests.benchmarks.meter import item_bytes
from tests.support.aws import TABLE
from tests.support.servers import chat, error

# For a job's tags and its traceparent.
SPARE_BYTES = 60
REQUEST_ID = {"x-request-id": "req_" + "0123456789abcdef" * 2}


@pytest.mark.parametrize(
    "reply", [chat(headers=REQUEST_ID), error(400, "Invalid value for 'temperature'.", REQUEST_ID, type="invalid")]
)
def test_an_ended_jobs_row_is_one_write_unit(world, reply):
    world.configure(main={"models": {"gpt-4o-mini": {"prices": {"input": 150, "output": 600}}}})
    world.provider.play(lambda request: world.clock.advance(4.321) or reply)
    world.clock.advance(0.123)
    job_id = world.submit(model="gpt-4o-mini")
    world.clock.advance(1.234)
    world.settle()

    row = world.row(job_id)

    assert (row.needs_counting, len(row.waits), bool(row.attempts[0].outcome.request_id)) == (True, 1, True)
    assert item_bytes(row.to_item()) <= KB - SPARE_BYTES


def test_a_worker_reads_a_job_and_its_request_together(world):
    world.finish()
    job_id = world.submit()
    world.aws.calls.clear()

    world.drain()

    about_it = [call.operation for call in world.aws.calls if job_id.encode() in (call.request.body or b"")]
    assert about_it == ["BatchGetItem", "PutItem", "PutItem", "PutItem"]


def test_the_watch_for_cancels_reads_at_half_price_and_believes_no_old_copy(world):
    service, rows = world.service(), [world.row(world.submit()) for _ in range(2)]
    watch, target = Watch(service), Target(provider="main", model="m")
    world.aws.rough(stale_reads=1, conflicts=0, unprocessed=0)

    def claim(row):
        claimed = transitions.claim(row, seq=row.seq, owner=row.id, target=target, start_at=world.clock.now())
        return service.table.commit(claimed)

    def look(job):
        world.aws.calls.clear()
        is_unwanted = watch.is_unwanted(job)
        asked = (json.loads(call.request.body)["RequestItems"][TABLE] for call in world.aws.calls)
        return is_unwanted, [(len(each["Keys"]), each["ConsistentRead"]) for each in asked]

    with watch.over(claim(rows[0])):
        world.clock.advance(3)
        with watch.over(late := claim(rows[1])):
            assert look(late) == (False, [(2, False), (1, True)])
            world.clock.advance(3)
            assert look(late) == (False, [(2, False)])
            world.api.post(f"/v1/jobs/{late.id}/cancel")
            world.clock.advance(3)
            assert look(late) == (True, [(2, False), (1, True)])


def test_the_batch_window_starts_within_the_resting_slots_and_grows_unless_it_is_set():
    ages = (0, 5 * MINUTE, 100 * HOUR)

    assert [window_after(Config(), age) for age in ages] == [180, 360, 600]
    assert {window_after(Config(batches={"window": 50}), age) for age in ages} == {50}
    assert window_after(Config(workers={"peak_concurrency": 6}), HOUR) == 180
