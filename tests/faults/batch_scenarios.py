"""A batch's life, told so that each step holds whatever fault strikes it."""

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.jobs.state.model import Job
from tests.support.batches import CHAT, echo, line, parsed, prompt_of, small_moves
from tests.support.servers import error


def started(world, content):
    body = {"files": {"file": ("in.jsonl", content)}, "data": {"purpose": "batch"}}
    file_id = world.ask("POST", "/v1/files", **body, headers={"idempotency-key": "file"}).json()["id"]
    # A feeder keeps looking until a dead worker's lease ends, so the lease is kept short.
    request = {"input_file_id": file_id, "endpoint": CHAT, "webhook_url": world.hook, "timeout_seconds": 10}
    return world.ask("POST", "/v1/batches", request, headers={"idempotency-key": "batch"}).json()["id"]


def ended(world, batch_id):
    """The status, and the custom_ids in the output file and in the error file. The counts and usage must agree."""
    world.rest()
    batch = world.ask("GET", f"/v1/batches/{batch_id}").json()
    output, errors = (_custom_ids(world, batch[name]) for name in ("output_file_id", "error_file_id"))
    assert batch["request_counts"] == {"total": len(output + errors), "completed": len(output), "failed": len(errors)}
    jobs = [Job.from_item(item) for item in world.aws.items() if item.get("kind") == {"S": Job.kind}]
    assert (batch["usage"] or {}).get("input_tokens", 0) == sum(job.usage.input for job in jobs) == 100 * len(output)
    assert {event["sequence"] for event in world.acknowledged} == set(range(1, batch["run"] + 1))
    return batch["status"], output, errors


def _custom_ids(world, file_id):
    if file_id is None:
        return []
    link = world.ask("GET", f"/v1/files/{file_id}/link").json()["url"]
    return [each["custom_id"] for each in parsed(world.client().get(link).content)]


def batch_with_a_retry(world):
    world.configure(batches={"window": 1}, workers={"refill": False})
    world.provider.default = lambda request: error(400) if prompt_of(request) == "b" else echo(request)
    batch_id = started(world, line("a", "x" * 20_000) + line("b"))
    assert ended(world, batch_id) == ("completed", ["a"], ["b"])
    world.provider.default = echo
    world.ask("POST", f"/v1/batches/{batch_id}/retry")
    assert ended(world, batch_id) == ("completed", ["a", "b"], [])


def cancelled_batch(world):
    world.configure(batches={"window": 1}, workers={"refill": False})
    world.provider.default = error(429, headers={"retry-after": 30})
    batch_id = started(world, line("a") + line("b"))
    world.drain()
    world.ask("POST", f"/v1/batches/{batch_id}/cancel")
    assert ended(world, batch_id) == ("cancelled", [], ["a", "b"])


def large_output_and_lost_messages(world):
    world.configure(workers={"refill": False})
    with small_moves():
        batch_id = started(world, line("a") + line("b") + line("c"))
        world.move_to_dead_letters(layout.JOBS)
        world.sweep()
        world.lose_messages(layout.JOBS)
        assert ended(world, batch_id) == ("completed", ["a", "b", "c"], [])
    assert len(world.ask("GET", f"/v1/batches/{batch_id}/results").json()["data"]) == 3
    assert [batch["id"] for batch in world.ask("GET", "/v1/batches").json()["data"]] == [batch_id]


def refused_batch_and_retention(world):
    batch_id = started(world, line("a") + line("a"))
    assert ended(world, batch_id) == ("failed", [], [])
    world.clock.advance(31 * limits.DAY)
    world.rest()
    # The copy made for a request that failed belongs to no batch, and is left to the bucket's lifecycle.
    assert not [key for key in world.aws.objects() if batch_id in key or not key.startswith("batches/")]


def message_batch(world):
    path, bad = "/v1/messages/batches", {"requests": [{"custom_id": "a", "params": {"model": "m"}}]}
    batch_id = world.ask("POST", path, bad, headers={"idempotency-key": "batch"}).json()["id"]
    world.rest()
    assert [each["id"] for each in world.ask("GET", path).json()["data"]] == [batch_id]
    assert world.ask("POST", f"{path}/{batch_id}/cancel").json()["request_counts"]["errored"] == 1
    link = world.ask("GET", world.ask("GET", f"{path}/{batch_id}").json()["results_url"]).headers["location"]
    assert [each["result"]["type"] for each in parsed(world.client().get(link).content)] == ["errored"]
    world.ask("DELETE", f"{path}/{batch_id}")
    world.rest()


ALL = [refused_batch_and_retention, large_output_and_lost_messages, batch_with_a_retry, cancelled_batch, message_batch]
