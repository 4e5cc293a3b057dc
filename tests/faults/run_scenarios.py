"""A run's life, told so that each step holds whatever fault strikes it."""

from llmjobs.tenants.usage import DailyUsage
from tests.support.runs import ASK, BUCKETS, OUT, Runs, counts, echo, standing, table
from tests.support.workflows import ask, prompts

# A run keeps looking until a dead worker's lease ends, so the lease is kept short.
_SHORT = {"timeout_seconds": 10}
_TAGS = {"feature": "sorting"}


def begin(world):
    world.configure(buckets=BUCKETS, workers={"refill": False})
    world.provider.default = echo
    return Runs(world)


def started(world, name, source, **fields):
    request = {"input": source, "webhook_url": world.hook, "reference": name} | fields
    return f"/v1/runs/{world.ask('POST', '/v1/runs', request, headers={'idempotency-key': name}).json()['id']}"


def ended(world, path):
    world.rest()
    return world.ask("GET", path).json()


def a_table_on_two_nights(world):
    runs = begin(world)
    for night, texts in (("first", "aa"), ("second", "ab")):
        path = started(world, night, runs.put("rows.csv", table(*texts)), request=ASK | _SHORT, output=OUT, tags=_TAGS)
        run = ended(world, path)
        assert standing(runs.written(run)) == [f"Of Sort {text}" for text in texts]
        assert run["counts"] == counts(2, completed=2, reused=1)
    assert standing(world.ask("GET", f"{path}/results").json()["data"]) == ["Of Sort a", "Of Sort b"]
    assert world.ask("GET", f"{path}/estimate").json()["requests"] == 1
    assert len(world.ask("GET", "/v1/runs").json()["data"]) == 2
    totals = [DailyUsage.from_item(item) for item in world.aws.items() if item.get("kind") == {"S": DailyUsage.kind}]
    assert sum(each.tally.reused for each in totals) == 2
    assert {row["tag"] for row in world.ask("GET", "/v1/usage?by_tag=feature").json()["data"]} == {"sorting"}
    assert world.ask("GET", "/v1/usage/tags").json()["data"] == [{"name": "feature"}]
    assert world.had_losses or prompts(world) == ["Sort a", "Sort b"]


def a_workflow_on_a_document_cancelled_retried_and_deleted(world):
    runs = begin(world)
    runs.put("in/a.txt", b"Text.")
    steps = {"read": ask("Read {{ input.row.name }}") | _SHORT}
    path = started(world, "documents", {"s3": "s3://data/in/"}, workflow={"steps": steps})
    world.ask("POST", f"{path}/cancel")
    assert ended(world, path)["status"] == "cancelled"
    world.ask("POST", f"{path}/retry", refusals=[409])
    assert ended(world, path)["counts"] == counts(1, completed=1)
    world.ask("DELETE", path)
    world.rest()
    assert not [key for key in world.aws.objects() if key.startswith(("runs/", "files/"))]


ALL = [a_table_on_two_nights, a_workflow_on_a_document_cancelled_retried_and_deleted]
