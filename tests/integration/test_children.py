"""What batches and workflows do alike with their jobs. Most tests run once for each."""

import json
from collections import Counter

import pytest

from llmjobs.aws import layout
from llmjobs.jobs.children.tracking import CANCEL_GRACE
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import apply
from llmjobs.limits import DAY, HOUR, MINUTE
from llmjobs.outcome import Outcome, Verdict
from llmjobs.tally import Tally
from tests.support.batches import Batches, lines
from tests.support.economy import priced_simulator, until_sent, wait
from tests.support.servers import chat, error
from tests.support.workflows import Workflows, ask

EMBEDDINGS = "/v1/embeddings"


class ABatch:
    def __init__(self, world, count, key=None, embed_with=None, **fields):
        self.world, self.batches = world, Batches(world, key)
        if embed_with:
            requests = ({"custom_id": f"r{n}", "body": {"model": embed_with, "input": f"r{n}"}} for n in range(count))
            content = "\n".join(map(json.dumps, requests)).encode()
            self.id = self.batches.start(content, endpoint=EMBEDDINGS, extra_body=fields).id
        else:
            self.id = self.batches.start(lines(count, max_tokens=50), extra_body=fields).id
        self.path = f"/v1/batches/{self.id}"

    @property
    def view(self):
        return self.world.api.get(self.path).json()

    @property
    def completed(self):
        return self.view["request_counts"]["completed"]

    @property
    def answers(self):
        return list(self.batches.outcomes(self)[0].values())


class AWorkflow(ABatch):
    def __init__(self, world, count, key=None, embed_with=None, **fields):
        self.world, self.workflows = world, Workflows(world, key and world.client(key))
        payload = {"model": "m", "messages": [{"role": "user", "content": "r{{ item }}"}], "max_tokens": 50}
        step = ask("r{{ item }}", model=embed_with, endpoint=EMBEDDINGS) if embed_with else {"payload": payload}
        steps = {"each": step | {"for_each": "input.all"}}
        self.id = self.workflows.start(steps, input={"all": list(range(count))}, **fields)
        self.path = f"/v1/workflows/{self.id}"

    @property
    def completed(self):
        return self.view["steps"]["each"]["counts"]["completed"]

    @property
    def answers(self):
        return [each["output_text"] for each in self.workflows.items({"id": self.id}, "each") if each["output_text"]]


@pytest.fixture(params=[ABatch, AWorkflow], ids=["batch", "workflow"])
def start(request, world):
    return lambda *arguments, **fields: request.param(world, *arguments, **fields)


def jobs_in(world):
    return [Job.from_item(item) for item in world.aws.items() if item.get("kind") == {"S": "job"}]


def in_workers_hands(world):
    return [job for job in jobs_in(world) if job.move_at is not None]


def only_feed(world, rounds):
    """Let each parent make a move in each round, and leave their jobs as if each call were slow."""

    def moves():
        messages = world.aws.messages(layout.JOBS)
        messages[:] = [each for each in messages if json.loads(each.body)["kind"] in ("batch", "workflow")]
        return messages

    for _ in range(rounds):
        for _ in range(len(moves())):
            moves()
            world.deliver(layout.JOBS, 1)
        world.clock.advance(1)
    moves()


def end_all(world, jobs):
    for job in jobs:
        apply(world.service(), job, lambda job: transitions.cancel(job, world.clock.now()))


# Counts and cancels


def test_counts_and_cost_follow_jobs_that_end_in_no_order(world, start):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=20 * HOUR)
    parent = start(20, priority="economy")
    until_sent(world, simulator)
    jobs, now = sorted(jobs_in(world), key=lambda job: job.id), world.clock.now()
    answered = Outcome(verdict=Verdict.COMPLETED, tally=Tally(calls=1, metered=1, priced=1, nanos=10**7))

    for ended, places in ((10, [0, 1, 3, 4, 7, 8, 12, 13, 15, 17]), (11, [2])):
        for place in places:
            apply(world.service(), jobs[place], lambda job: transitions.settle(job, 1, answered, [], now=now, jitter=0))
        wait(world, MINUTE)

        assert (parent.completed, parent.view["usage"]["cost_usd"]) == (ended, ended / 100)


def cancelled_half_done(world, start):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=2 * MINUTE, stall_at=0.5, cancel_seconds=5 * MINUTE)
    parent = start(12, priority="economy", webhook_url=world.hook)
    wait(world, 5 * MINUTE)
    world.api.post(f"{parent.path}/cancel").raise_for_status()
    wait(world, 2 * MINUTE)
    assert (parent.view["waiting_for"], world.events) == ("provider_batch", [])
    assert world.api.post(f"{parent.path}/retry").status_code == 409
    world.settle()
    return simulator, parent


def spent(world):
    return sum(job.usage.nanos for job in jobs_in(world)) / 10**9


def test_a_cancel_delivers_and_counts_what_the_provider_had_finished(world, start):
    simulator, parent = cancelled_half_done(world, start)

    usage = parent.view["usage"]
    assert (parent.view["status"], parent.completed, len(parent.answers)) == ("cancelled", 6, 6)
    assert (usage["cost_usd"], usage["incomplete"], simulator.bought().total()) == (spent(world), False, 6)
    assert [event["data"]["usage"] for event in world.events] == [usage]


def test_a_cap_that_a_retry_sets_counts_the_bill_that_came_after_the_cancel(world, start):
    simulator, parent = cancelled_half_done(world, start)
    simulator.tell(stall_at=1)
    half = spent(world)

    assert world.api.post(f"{parent.path}/retry", json={"max_cost_usd": half * 0.9}).status_code == 409
    world.api.post(f"{parent.path}/retry", json={"max_cost_usd": half * 1.12}).raise_for_status()
    world.run(20 * MINUTE, sweep_every=2 * MINUTE)

    dearest = max(job.usage.nanos for job in jobs_in(world)) / 10**9
    assert half < spent(world) <= half * 1.12 + dearest
    assert (parent.view["usage"]["cost_usd"], parent.view["usage"]["incomplete"]) == (spent(world), False)
    assert set(simulator.bought().values()) == {1}


def test_a_cancel_reaches_every_stretch_while_the_first_ones_wait_for_the_provider(world, start, monkeypatch):
    monkeypatch.setattr("llmjobs.jobs.children.tracking._STRETCH", 2)
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=20 * HOUR)
    parent = start(9, priority="economy")
    until_sent(world, simulator)

    world.api.post(f"{parent.path}/cancel")
    wait(world, 3 * MINUTE)

    assert (parent.view["status"], simulator.bought().total()) == ("cancelled", 0)


def test_a_cancel_lets_a_running_call_finish_but_not_for_long(world, start):
    world.configure(workers={"refill": False})
    parent = start(2)
    only_feed(world, 2)
    running, queued = jobs_in(world)
    claim = {"seq": running.seq, "owner": "a worker", "start_at": world.clock.now()}
    apply(world.service(), running, lambda job: transitions.claim(job, target=world.config.targets("m")[0], **claim))

    world.api.post(f"{parent.path}/cancel")
    world.run(CANCEL_GRACE - 2)
    assert [world.row(job.id).status for job in (running, queued)] == ["in_progress", "cancelled"]
    assert parent.view["status"] != "cancelled"
    world.run(5)

    assert (parent.view["status"], world.row(running.id).status) == ("cancelled", "cancelled")


def test_it_ends_as_soon_as_its_slowest_job_does(world, start):
    world.configure(workers={"refill": False})
    world.provider.play(error(429, headers={"retry-after": 200}))
    parent = start(3, webhook_url=world.hook)

    world.settle()

    assert parent.completed == 3
    assert world.receiver.requests[0].at - world.provider.requests[-1].at < 0.5


# The window


def test_parents_that_wait_for_a_provider_batch_take_no_part_of_the_window(world, start):
    world.configure({"batch_api": True}, batches={"window": 8}, workers={"refill": False})
    many = world.key("many")
    for _ in range(4):
        start(1, many, priority="economy")
    only_feed(world, 3)
    start(12, world.key("one"))
    for _ in range(6):
        start(12, many)
    only_feed(world, 2)

    end_all(world, in_workers_hands(world))
    only_feed(world, 3)

    assert Counter(job.tenant for job in in_workers_hands(world)) == {"many": 4, "one": 4}


def test_a_burst_of_parents_keeps_to_the_window_while_the_indexes_lag(world, start):
    world.configure(batches={"window": 100}, workers={"refill": False})
    many, one = world.key("many"), world.key("one")
    world.aws.rough(lag=(60, 60), conflicts=0, empty_pages=0, short_pages=0, unprocessed=0, stale_reads=0)
    for _ in range(6):
        start(20, many)
    only_feed(world, 2)

    start(20, one)
    only_feed(world, 2)

    assert Counter(job.tenant for job in in_workers_hands(world)) == {"many": 99, "one": 1}


def test_of_two_tenants_that_take_room_at_the_same_moment_one_gives_way(world, start):
    world.configure(batches={"window": 4}, workers={"refill": False})
    start(4, world.key("first"))
    second, raced = world.key("second"), []

    def let_the_other_in_first(call, perform):
        if call.operation == "PutItem" and b"share#first" in call.request.body and not raced:
            raced.append(True)
            start(4, second)
            only_feed(world, 2)
        return perform()

    world.aws.intercept = let_the_other_in_first
    only_feed(world, 2)

    assert (raced, len(in_workers_hands(world))) == ([True], 4)


@pytest.mark.parametrize("how", ["deleted", "cancelled"])
def test_its_place_in_the_window_goes_with_it(world, start, how):
    world.configure(batches={"window": 3}, workers={"refill": False})
    first = start(6)
    only_feed(world, 2)
    if how == "deleted":
        world.api.delete(first.path)
    else:
        world.api.post(f"{first.path}/cancel")
    second = start(3, world.key("other"))

    world.run(10)

    assert second.completed == 3
    assert not [item for item in world.aws.items() if item["pk"] == {"S": "window"}]


# Embeddings


def test_embeddings_keep_to_one_model_when_their_route_changes(world, start):
    def lead_to(provider, model):
        routes = {"vectors": [{"provider": provider, "model": model}]}
        world.configure(routes=routes, batches={"window": 2}, workers={"refill": False})

    lead_to("main", "old")
    parent = start(5, embed_with="vectors")
    while not world.provider.requests:
        world.deliver(layout.JOBS, 1)

    lead_to("backup", "new")
    world.settle()
    later = start(1, embed_with="vectors")
    world.settle()

    assert (parent.completed, [each.json["model"] for each in world.provider.requests]) == (5, ["old"] * 5)
    assert (later.completed, [each.json["model"] for each in world.backup.requests]) == (1, ["new"])


# Retention


def test_a_late_retry_is_kept_whole_for_the_retention_after_its_end(world, start, monkeypatch):
    monkeypatch.setattr("llmjobs.jobs.children.keeping._JOBS_PER_TRANSACTION", 1)
    monkeypatch.setattr("llmjobs.workflows.keeping._MOVE_JOBS", 2)
    world.configure(workers={"refill": False})
    world.provider.play(chat("x" * 20_000), chat(), chat(), error(400))
    parent = start(4, reference="nightly")
    world.settle()
    world.clock.advance(28 * DAY)
    world.api.post(f"{parent.path}/retry").raise_for_status()
    world.settle()
    view, answers = parent.view, parent.answers

    world.clock.advance(30 * DAY - MINUTE)
    world.sweep()

    assert (view["status"], len(answers), len(world.provider.requests)) == ("completed", 4, 5)
    assert (parent.view, parent.answers) == (view, answers)
    assert [len(world.get(job.id)["output_text"]) for job in jobs_in(world)].count(20_000) == 1
    assert len(world.api.get(parent.path.rpartition("/")[0], params={"reference": "nightly"}).json()["data"]) == 1
    world.clock.advance(2 * HOUR)
    world.sweep()
    assert (world.api.get(parent.path).status_code, world.aws.objects()) == (404, [])
