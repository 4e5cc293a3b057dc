"""Whatever a provider says about a batch, what was paid for is kept, and an admin can read what it said."""

import json

import pytest

from llmjobs.limits import HOUR, MINUTE
from llmjobs.protocols.batch_format import BatchState
from llmjobs.protocols.refusals import RemoteError, Trouble
from llmjobs.provider_batches import importing
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.batches import BatchApi, Cursor, Result
from llmjobs.providers.http_batches import HttpBatches
from llmjobs.providers.replies import Reply as ProviderReply
from tests.support.batches import Batches, lines
from tests.support.economy import OVER_HTTP, PROTOCOLS, deletable, priced_simulator, submit_all, until_sent, wait, ways
from tests.support.servers import Parts, Reply, chat, error
from tests.support.world import PROVIDER_KEY

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def listed(world):
    """Oldest first."""
    return world.api.get("/v1/provider_batches").json()["data"][::-1]


def said(world):
    return " ".join(each["message"] or "" for batch in listed(world) for each in batch["errors"])


def assert_bought_once_at_half_price(world, simulator, ids, protocol="openai"):
    assert {world.row(each).status for each in ids} == {"completed"}
    assert simulator.bought() == simulator.bought("batch")
    assert (list(simulator.bought().values()), deletable(simulator, protocol)) == ([1] * len(ids), [])


def test_a_batch_that_the_provider_denies_for_many_minutes_is_lost_and_its_jobs_run_live(world):
    simulator = priced_simulator(world)
    simulator.tell(not_found="get_batch:99")

    job = world.finish(priority="economy", max_attempts=1)

    assert (ways(job)[-1], job["usage"]["incomplete"]) == (("live", "completed"), True)
    assert 10 * MINUTE < job["ended_at"] - job["started_at"] < 15 * MINUTE
    assert "could not be had" in job["notes"][0]


def changed(**fields):
    return lambda reply: Reply(json.loads(reply.body) | fields)


@pytest.mark.parametrize(
    ("operation", "spoil", "words"),
    [
        ("get_batch", changed(status="paused", completed_at=None), "'paused'"),
        ("get_batch", changed(output_file_id=None), "counts 3 answers, and 0"),
        ("read_results", lambda reply: Reply(b"<html>Sign in</html>"), "counts 3 answers, and 0"),
        ("read_results", lambda reply: Reply(reply.body[:-30]), "counts 3 answers, and 2"),
    ],
)
def test_after_a_reply_that_makes_no_sense_the_provider_is_asked_again(world, operation, spoil, words):
    simulator, spoilers = priced_simulator(world), [spoil] * 2
    simulator.around = lambda name, perform: spoilers.pop()(perform()) if name == operation and spoilers else perform()
    ids = submit_all(world, 3)

    world.settle()

    assert_bought_once_at_half_price(world, simulator, ids)
    assert (words in said(world), listed(world)[0]["imported"]) == (True, 3)


def test_a_line_that_was_counted_but_has_no_answer_runs_live_and_its_cost_is_marked(world):
    priced_simulator(world).tell(blank_lines="line 1")
    ids = submit_all(world, 2, max_attempts=1)

    world.settle()

    jobs = [world.get(each) for each in ids]
    assert [(ways(job)[-1][0], job["usage"]["incomplete"]) for job in jobs] == [
        ("provider_batch", False),
        ("live", True),
    ]


@pytest.mark.parametrize(("denial", "azure"), [("forbidden", False), ("not_found", False), ("not_found", True)])
def test_lines_that_are_denied_only_in_batches_run_live_and_so_do_the_next(world, denial, azure):
    simulator = priced_simulator(world)
    simulator.tell(deny_lines=denial, azure=azure)

    first, second = (world.finish(model="smart", priority="economy", max_attempts=1) for _ in range(2))

    assert (ways(first)[-1], ways(second)) == (("live", "completed"), [("live", "completed")])
    assert ("`m-batch`" in first["notes"][0], "`m-batch`" in said(world)) == (True, True)
    assert (simulator.counts.batches, world.backup.requests) == (1, [])


def test_the_words_about_a_line_go_when_its_job_does(world):
    priced_simulator(world).tell(invalid_lines="bad")
    [job_id] = submit_all(world, 1, "bad")
    world.settle()
    assert "this line is invalid" in said(world)

    world.api.delete(f"/v1/jobs/{job_id}")

    assert "this line is invalid" not in json.dumps(world.aws.items())
    assert said(world) == ""


def test_azures_file_is_waited_for_its_capital_ends_the_batch_and_its_nested_error_is_read(world):
    simulator = priced_simulator(world)
    simulator.tell(azure=True, file_seconds=20 * MINUTE, reject="bad")
    good, [bad] = submit_all(world, 2), submit_all(world, 1, "bad")

    world.settle()

    assert_bought_once_at_half_price(world, simulator, good)
    assert world.get(bad)["error"]["message"] == "Simulated: this request is invalid."
    assert (simulator.operations.count("upload_file"), "completed file import" in said(world)) == (1, True)


def test_a_batch_whose_jobs_are_cancelled_while_its_file_is_pending_is_never_made(world):
    simulator = priced_simulator(world)
    simulator.tell(file_seconds=HOUR)
    [job_id] = submit_all(world, 1)
    wait(world, MINUTE)

    world.api.post(f"/v1/jobs/{job_id}/cancel")
    world.settle()

    assert ("upload_file" in simulator.operations, simulator.counts.batches, simulator.held) == (True, 0, [])


@pytest.mark.parametrize(("protocol", "when"), [("openai", "later"), *((each, "at_once") for each in OVER_HTTP)])
def test_a_batch_that_is_too_large_is_sent_in_parts(world, protocol, when):
    simulator = priced_simulator(world, protocol)
    simulator.tell(batch_bytes=2600, queue_refusal=when)
    ids = submit_all(world, 4, "word " * 200, max_attempts=1)

    world.settle()

    assert {ways(world.get(each))[-1] for each in ids} == {("provider_batch", "completed")}
    assert [(each["lines"], each["refusal"]) for each in listed(world)] == [(4, "too_large"), (2, None), (2, None)]
    assert "maximum" in said(world)


def test_one_line_that_is_too_large_runs_live_and_costs_the_next_no_discount(world):
    priced_simulator(world).tell(batch_bytes=500)

    large, small = (world.finish(prompt, priority="economy") for prompt in ("word " * 200, "Hi"))

    assert (ways(large)[-1][0], ways(small)[-1][0], len(large["notes"])) == ("live", "provider_batch", 1)


@pytest.mark.parametrize(("times", "via"), [(2, "provider_batch"), (99, "live")])
def test_a_refusal_that_is_not_known_is_believed_only_when_it_lasts(world, times, via):
    simulator = priced_simulator(world)
    simulator.before("create_batch", error(400, "Something new."), times)

    job = world.finish(priority="economy", max_attempts=1)

    assert (ways(job)[-1], said(world), simulator.held) == ((via, "completed"), "Something new.", [])


@pytest.mark.parametrize("protocol", OVER_HTTP)
def test_a_redirected_download_is_followed_without_the_key(world, protocol):
    simulator = priced_simulator(world, protocol, headers={"x-gateway-token": "a-secret"})
    simulator.tell(redirect=True)
    ids = submit_all(world, 2)

    world.settle()

    assert_bought_once_at_half_price(world, simulator, ids, protocol)
    [followed] = [str(each.headers) for each in simulator.requests if "/links/" in each.path]
    assert (PROVIDER_KEY in followed, "a-secret" in followed) == (False, False)


def test_each_move_makes_progress_however_long_it_takes_to_reach_the_cursor(world, monkeypatch):
    def slowly(*arguments):
        for result in results(*arguments):
            world.clock.advance(40)
            yield result

    simulator, results = priced_simulator(world), HttpBatches.results
    simulator.tell(ranges=False)
    monkeypatch.setattr(HttpBatches, "results", slowly)
    monkeypatch.setattr(importing, "_PAGE_LINES", 2)
    ids = submit_all(world, 6)

    world.settle()

    assert_bought_once_at_half_price(world, simulator, ids)
    assert simulator.operations.count("read_results") == 3


def test_a_download_that_always_breaks_off_still_makes_progress(world):
    def one_line(operation, perform):
        reply = perform()
        if operation != "read_results" or reply.body.strip().count(b"\n") == 0:
            return reply
        return Parts([reply.body[: reply.body.index(b"\n", 1) + 9]], "text/plain", cut=True, status=reply.status)

    simulator = priced_simulator(world)
    simulator.around = one_line
    ids = submit_all(world, 3)

    world.settle()

    assert_bought_once_at_half_price(world, simulator, ids)


def start(world, kind):
    if kind == "batches":
        return Batches(world).start(lines(2), extra_body={"priority": "economy"}).id
    request = {"steps": {"one": {"model": "m", "prompt": "Hi"}}, "priority": "economy"}
    return world.api.post("/v1/workflows", json=request).json()["id"]


def delete(world, path):
    erasure_id = world.api.delete(path).json()["erasure"]["id"]
    return lambda: world.api.get(f"/v1/erasures/{erasure_id}").json()


@pytest.mark.parametrize("kind", ["batches", "workflows"])
def test_an_erasure_waits_for_the_provider_batch_that_holds_its_prompts_and_for_no_other(world, kind):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=20 * HOUR, cancel_seconds=10 * MINUTE)
    submit_all(world, 1)
    submit_all(world, 1, client=world.member("other"))
    until_sent(world, simulator, 2)
    others, subject = simulator.held, start(world, kind)
    until_sent(world, simulator, 3)
    erasure = delete(world, f"/v1/{kind}/{subject}")

    world.run(8 * MINUTE, sweep_every=4 * MINUTE)
    assert "provider_batches" in erasure()["waiting_for"]
    world.run(20 * MINUTE, sweep_every=7 * MINUTE)

    assert (erasure()["status"], erasure()["not_deleted"], simulator.held) == ("completed", [], others)


@pytest.mark.parametrize("subject", ["batch", "tenant"])
def test_an_erasure_names_what_the_provider_would_not_delete(world, subject):
    simulator, batches = priced_simulator(world), Batches(world)
    simulator.before("delete_file", error(403, "This key may not delete files."), times=99)
    batch = batches.finish(lines(2), extra_body={"priority": "economy"})
    unrelated = delete(world, f"/v1/batches/{batches.finish(lines(1)).id}")
    assert (listed(world)[0]["not_deleted"], "may not delete" in said(world)) == (sorted(simulator.held), True)

    world.api = world.client(world.key("operators", "admin"))
    erasure = delete(world, f"/v1/batches/{batch.id}" if subject == "batch" else "/v1/tenants/default")
    world.run(8 * MINUTE, sweep_every=2 * MINUTE)

    assert (erasure()["status"], len(simulator.held)) == ("completed", 2)
    assert erasure()["not_deleted"] == [f"main/{each}" for each in sorted(simulator.held)]
    assert (unrelated()["not_deleted"], len(listed(world))) == ([], subject == "batch")


def test_a_batch_that_never_ends_is_named_as_not_deleted(world):
    simulator = priced_simulator(world)
    simulator.tell(stall_at=0, cancel_seconds=100 * HOUR, expire_seconds=100 * HOUR)
    submit_all(world, 1)
    until_sent(world, simulator)
    world.clock.advance(49 * HOUR)

    world.settle()

    [batch] = listed(world)
    assert batch["not_deleted"] == [batch["provider_batch_id"]]


class InMemory(BatchApi):
    """It has no HTTP, takes no batch of one line, and cannot delete its results."""

    def __init__(self):
        self.batches = {}

    def submit(self, submission, lines, keep):
        if len(ids := [line_id for line_id, _ in lines]) < 2:
            raise RemoteError(Trouble.TOO_SMALL, RemoteError.unknown("too_few", "Send two lines at least.").outcome)
        self.batches[submission.id] = ids
        return submission.id

    def poll(self, batch_id):
        return BatchState(id=batch_id, ended=True)

    def results(self, state, cursor=None):
        for number, line_id in enumerate(self.batches[state.id], 1):
            yield Result(
                line_id, ProviderReply(200, content=bytearray(json.dumps(chat().body).encode())), Cursor(0, number)
            )

    def clean_up(self, submission, state=None):
        never = RemoteError(Trouble.UNSUPPORTED, RemoteError.unknown("kept", "Results cannot be deleted.").outcome)
        return {"results": never} if state else {}

    find = cancel = check = None


def test_another_kind_of_batch_api_needs_only_the_verbs(world, monkeypatch):
    priced_simulator(world)
    monkeypatch.setattr(ProviderAccount, "batches", InMemory())
    alone = world.finish(priority="economy")
    ids = submit_all(world, 2)

    world.settle()

    assert (ways(alone)[-1][0], "Fewer jobs" in alone["notes"][0]) == ("live", True)
    assert [ways(world.get(each)) for each in ids] == [[("provider_batch", "completed")]] * 2
    assert [(each["stage"], each["not_deleted"]) for each in listed(world)] == [("ended", []), ("ended", ["results"])]
