"""Probes, large calls and places in line, under faults."""

from llmjobs.protocols.probes import PROMPT
from tests.faults.job_scenarios import ended
from tests.support.servers import chat, error


def requests_that_break_the_provider(world):
    world.provider.default = lambda request: chat() if PROMPT.encode() in request.body else error(500)
    job_ids = [world.submit(idempotency_key=str(number), max_attempts=1) for number in range(5)]
    world.drain(most=1)
    assert {ended(world, job_id)[0] for job_id in job_ids} == {"failed"}


def large_calls_of_which_one_is_cancelled_in_line(world):
    world.configure(main={"tokens_per_minute": 1000})
    world.provider.default = chat(usage={"prompt_tokens": 420, "completion_tokens": 20})
    job_ids = [world.submit("word " * 400, idempotency_key=str(number)) for number in range(2)]
    world.drain(most=1)
    world.ask("POST", f"/v1/jobs/{job_ids[1]}/cancel")
    assert ended(world, job_ids[0]) == ("completed", "An answer.")


ALL = [requests_that_break_the_provider, large_calls_of_which_one_is_cancelled_in_line]
