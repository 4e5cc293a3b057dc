from contextlib import closing

from llmjobs_cli.doctor import account_checks
from llmjobs_infra import outputs
from tests.support.collector import Collector
from tests.support.doctor import Clinic
from tests.support.servers import Reply


def test_a_table_as_a_restore_leaves_it_is_a_problem(world):
    world.configure(stack={"table": "restored"})
    clinic = Clinic(world)
    assert clinic.check(account_checks.table).status == "ok"
    clinic.account.protected, clinic.account.expiry = False, "DISABLED"

    found = clinic.check(account_checks.table)

    assert (found.detail, found.fix) == ("Table table lacks deletion protection, expiry.", "Run `llmjobs adopt`.")


def test_a_bus_that_does_not_exist_is_a_problem(world):
    clinic = Clinic(world)
    clinic.account.outputs[outputs.EVENT_BUS] = "orders"

    assert clinic.check(account_checks.event_bus).status == "problem"
    clinic.account.buses.add("orders")
    assert clinic.check(account_checks.event_bus).status == "ok"


def test_a_collector_that_refuses_the_tracers_span_is_a_problem(world):
    with closing(Collector(world.clock)) as collector:
        world.configure(traces={"otlp_endpoint": collector.url})
        clinic = Clinic(world)
        collector.play(Reply(status=401))

        refused, taken = clinic.check(account_checks.traces), clinic.check(account_checks.traces)

    assert (refused.status, refused.detail) == ("problem", "The collector answered 401.")
    assert (taken.status, collector.spans[0].trace in taken.detail) == ("ok", True)
