"""Each request to a provider's batch API or background mode fails, loses its reply, or is its worker's last."""

from functools import partial

import pytest

from tests.faults.economy_scenarios import background_calls, economy_batch, pooled_job_is_refused_and_then_cancelled
from tests.faults.faulty_world import FaultyWorld
from tests.support.servers import HANG_UP
from tests.support.simulated import simulate

CANCELLED = pooled_job_is_refused_and_then_cancelled
PLAYS = {
    "openai": (economy_batch, ["upload_file", "create_batch", "get_batch", "read_results", "delete_file"]),
    "anthropic": (
        partial(economy_batch, protocol="anthropic"),
        ["create_batch", "get_batch", "read_results", "delete_batch"],
    ),
    "cancel": (CANCELLED, ["cancel_batch"]),
    "background": (background_calls, ["create_background", "get_background", "cancel_background"]),
}


@pytest.mark.parametrize("fault", ["fails", "loses its reply", "is followed by a death"])
@pytest.mark.parametrize("play", PLAYS)
def test_the_audit_is_clean_when_each_request_to_a_provider(play, fault):
    scenario, operations = PLAYS[play]
    with FaultyWorld() as world:
        simulator = simulate(world)
        for operation in operations:
            if fault == "fails":
                simulator.before(operation, HANG_UP)
            else:
                simulator.after(operation, HANG_UP if fault == "loses its reply" else lambda _: world.kill("worker"))

        scenario(world)

        assert simulator.all_hooks_ran
        world.audit()


@pytest.mark.parametrize("operation", ["list_files", "list_batches"])
def test_a_failed_search_for_what_a_lost_reply_made_is_repeated(operation):
    with FaultyWorld() as world:
        simulator = simulate(world)
        simulator.lose_reply({"list_files": "upload_file", "list_batches": "create_batch"}[operation])
        simulator.fail(operation)
        simulator.lose_reply(operation)
        simulator.after(operation, lambda _: world.kill("worker"))

        economy_batch(world)

        assert simulator.all_hooks_ran
        world.audit()
