"""A provider that only some tenants may use, and usage by provider."""

import pytest

from llmjobs.tally import Tally
from llmjobs.tenants.usage import DailyUsage
from tests.support.servers import error

ONLY_ACME = {"tenants": ["acme"]}


def test_a_route_passes_over_a_provider_that_is_anothers(world):
    world.configure(ONLY_ACME)

    ours, theirs = (world.finish(model="smart", client=world.member(name)) for name in ("acme", "other"))

    assert [[each["provider"] for each in job["attempts"]] for job in (ours, theirs)] == [["main"], ["backup"]]


@pytest.mark.parametrize("fields", [{"model": "m"}, {"model": "smart", "fallback_models": ["m"]}])
def test_a_model_that_leads_only_there_is_refused_even_to_an_admin(world, fields):
    world.configure(ONLY_ACME)

    refused = world.api.post("/v1/jobs", json={"prompt": "Hi"} | fields)

    assert (refused.status_code, refused.json()["error"]["code"]) == (403, "model_not_allowed")


def test_a_failure_never_falls_back_to_it_even_for_a_job_accepted_earlier(world):
    job_id = world.submit(model="smart", client=world.member("other"))
    world.configure(ONLY_ACME)
    world.backup.default = error(404)

    world.settle()

    assert (world.get(job_id)["status"], world.provider.requests) == ("failed", [])


def test_usage_is_by_provider_and_still_has_the_rows_that_name_none(world):
    world.configure(routes={"both": [{"provider": name, "model": "m"} for name in ("main", "backup")]})
    earlier = DailyUsage(tenant="default", day="2026-06-10", model="m", shard=0, tally=Tally(jobs=7, calls=7))
    world.service().table.put(earlier)
    world.finish(model="both")
    world.provider.play(error(404))
    world.finish(model="both")
    world.sweep()

    rows = world.api.get("/v1/usage?by_provider=true").json()["data"]

    assert {row["provider"]: row["calls"] for row in rows} == {None: 7, "main": 1, "backup": 1}
    assert [row["calls"] for row in world.api.get("/v1/usage").json()["data"]] == [9]
