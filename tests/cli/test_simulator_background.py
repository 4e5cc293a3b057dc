import openai
import pytest

from tests.support.simulator_client import Simulator

HOUR = 3600


@pytest.fixture
def simulator():
    simulator = Simulator()
    simulator.tell(f"background_seconds={3 * HOUR}")
    return simulator


def create(simulator, **fields):
    return simulator.sdk.responses.create(model="m", input="Think.", background=True, **fields)


@pytest.mark.parametrize(("window", "tier"), [("soonest", "standard"), ("2h", "2h"), ("8h", "8h")])
def test_a_call_of_three_hours_shows_nothing_until_its_end_and_is_sold_once(simulator, window, tier):
    queued = create(simulator, background_options={"completion_window": window})
    simulator.now += 3 * HOUR - 1
    running = simulator.sdk.responses.retrieve(queued.id)
    simulator.now += 1
    ended = simulator.sdk.responses.retrieve(queued.id)

    assert [each.status for each in (queued, running, ended)] == ["queued", "in_progress", "completed"]
    assert (running.usage, running.output, running.service_tier) == (None, [], "auto")
    assert (ended.service_tier, ended.completed_at) == ("default", simulator.now)
    assert "Simulated" in ended.output_text
    assert simulator.sdk.responses.retrieve(queued.id) == ended
    assert simulator.counts["answers_by_tier"] == {tier: {"Think.": 1}}


def test_a_call_that_nobody_asks_after_is_sold_too(simulator):
    simulator.tell("lose_reply=create_background")
    with pytest.raises(openai.InternalServerError):
        create(simulator)
    simulator.now += 3 * HOUR

    assert simulator.counts["answered"] == 1


def test_a_cancel_can_be_repeated_but_cannot_come_after_the_end(simulator):
    first, second = create(simulator), create(simulator)

    assert [simulator.sdk.responses.cancel(first.id).status for _ in range(2)] == ["cancelled"] * 2
    simulator.now += 3 * HOUR
    with pytest.raises(openai.BadRequestError):
        simulator.sdk.responses.cancel(second.id)
    assert simulator.counts["answered"] == 1


def test_an_answer_that_is_not_stored_is_kept_ten_minutes(simulator):
    stored, unstored = create(simulator), create(simulator, store=False)
    simulator.now += 3 * HOUR + 599
    assert simulator.sdk.responses.retrieve(unstored.id).status == "completed"

    simulator.now += 1
    with pytest.raises(openai.NotFoundError):
        simulator.sdk.responses.retrieve(unstored.id)
    assert simulator.held["responses"] == [stored.id]
    simulator.sdk.responses.delete(stored.id)
    assert simulator.held["responses"] == []


def test_a_failure_is_a_200_that_says_failed(simulator):
    simulator.tell("flaky=1")
    queued = create(simulator)
    simulator.now += 3 * HOUR

    assert (queued.error, simulator.sdk.responses.retrieve(queued.id).error.code) == (None, "server_error")
    assert simulator.counts["answered"] == 0


@pytest.mark.parametrize(("setting", "status"), [("background=no", 400), ("windows=no", 400), ("queue_tokens=1", 429)])
def test_a_window_can_be_refused(simulator, setting, status):
    simulator.tell(setting)

    with pytest.raises(openai.APIStatusError) as refusal:
        create(simulator, background_options={"completion_window": "8h"})
    assert refusal.value.status_code == status
