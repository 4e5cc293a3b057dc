"""The audit of workflows can fail: each story is clean as the code stands, and is caught once a guard is broken."""

from contextlib import nullcontext, suppress
from unittest import mock

import pytest

from llmjobs.aws import layout
from llmjobs.aws.table import Stale, Table
from llmjobs.erasure import erasers
from llmjobs.jobs.children.feeding import Feeder
from llmjobs.jobs.children.store import load_parent
from llmjobs.workflows.model import Workflow
from llmjobs.workflows.moves import make_move
from tests.faults.faulty_world import FaultyWorld
from tests.faults.workflow_scenarios import started
from tests.support.workflows import ask


def a_map(world):
    return started(world, {"each": ask("Say {{ item }}", for_each="input.all")}, input={"all": [1, 2]})


def its_message_is_lost(world):
    a_map(world)
    world.lose_messages(layout.JOBS)


def a_slow_worker_makes_the_first_move_again(world):
    stale = load_parent(world.service().table, Workflow, a_map(world).rpartition("/")[2])
    world.settle()
    with suppress(Stale):
        make_move(world.service(), stale)


def it_is_deleted(world):
    world.ask("DELETE", a_map(world))


def _without_its_last_job(feeder, workflow, whole=Feeder._write, **options):
    if feeder._unwritten:
        del feeder._unwritten[-1], feeder._requests[-1]
        workflow = workflow.but(near=[*workflow.near, 1])
    return whole(feeder, workflow, **options)


def _unconditional(table, read, new):
    return {"TableName": table.name, "Item": new.to_item()}


BREAKS = {
    "never ended": (its_message_is_lost, mock.patch.object(Workflow, "overdue_at", None)),
    "should have 2 jobs": (a_map, mock.patch.object(Feeder, "_write", _without_its_last_job)),
    "ended more than once": (
        a_slow_worker_makes_the_first_move_again,
        mock.patch.object(Table, "_put_if_unchanged", _unconditional),
    ),
    "not erased": (it_is_deleted, mock.patch.object(erasers, "erase_remains")),
}


def findings_after(story, guard):
    with FaultyWorld() as world, guard:
        world.configure(workers={"refill": False})
        story(world)
        world.run(300, sweep_every=100)
        world.sweep()
        return world.findings()


@pytest.mark.parametrize("finding", BREAKS)
def test_the_audit_catches_a_broken_guard_of_workflows(finding):
    story, broken_guard = BREAKS[finding]

    assert findings_after(story, nullcontext()) == []
    assert finding in " ".join(findings_after(story, broken_guard))
