"""Rate limits, an outage, killed workers and a dead receiver."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.benchmarks.report import at_least, at_most, show
from tests.benchmarks.surroundings import Receiver, question, wait_until
from tests.benchmarks.systems import ColdLlmjobs, Llmjobs

_JOBS = 300
_REQUESTS = {"requests_per_minute": 600}
_TOKENS = {"tokens_per_minute": 300_000}


def _cold(systems):
    return [ColdLlmjobs if kind is Llmjobs else kind for kind in systems]


def limit_configured(systems):
    """300 jobs; the provider allows 600 a minute, enforced each second, and the system is told so."""
    _under_limit(systems, _REQUESTS, told=True)


def limit_learned(systems):
    """The same with nothing configured; the provider sends rate-limit headers."""
    _under_limit(systems, _REQUESTS, told=False)


def limit_guessed(systems):
    """The same with nothing configured, and neither headers nor Retry-After. The median of three rounds."""
    _under_limit(systems, _REQUESTS, told=False, rounds=3, limit_headers=False, retry_after=False)


def tokens_configured(_):
    """300 jobs of 100 to 900 tokens; the provider allows 300,000 a minute, and llmjobs is told so."""
    _under_limit([Llmjobs], _TOKENS, told=True)


def tokens_learned(_):
    """The same with nothing configured."""
    _under_limit([Llmjobs], _TOKENS, told=False)


def _under_limit(systems, limit, *, told, rounds=1, **behaviour):
    for kind in _cold(systems):
        runs = [_work_off(kind, limit, told, behaviour) for _ in range(rounds if kind is ColdLlmjobs else 1)]
        failed = sum(run[0] for run in runs)
        _, refused, used, waited, messages = map(median, zip(*runs, strict=True))
        if kind is not ColdLlmjobs:
            figures = f"{failed} failed, {refused:.1f}% 429s, {used:.0f}% used, another tenant in {waited:.1f} s"
            show(kind.name, figures)
            continue
        strict = told and limit is not _TOKENS
        at_most("llmjobs: failed", failed, 0)
        at_most("  calls that got a 429", refused, 3 if strict else 15, "%")
        at_least("  of the limit used", used, 85 if strict else 75, "%")
        at_most("  another tenant's job behind the backlog", waited, 5, " s")
        if strict:
            at_most("  messages a job", messages, 4)
        else:
            show("  messages a job", f"{messages:.1f}")
        if rounds > 1:
            show("  each", "; ".join(f"{run[1]:.0f}%, {run[2]:.0f}%, {run[3]:.1f} s" for run in runs))


def _work_off(kind, limit, told, behaviour):
    by_tokens = limit is _TOKENS
    payloads = [question(number, size=(400 + number * 733 % 3200) * by_tokens) for number in range(_JOBS)]
    with kind(**limit if told else {}) as system:
        system.provider.script(latency=0.5, **limit, **behaviour)
        newcomer, started = system.other_tenant(), time.time()
        ids = system.submit(payloads)
        time.sleep(max(0, started + 8 - time.time()))
        came = time.time()
        late = system.submit([question("of another tenant")], key=newcomer)
        failed, ended = system.finish(ids + late, 180)
        waited, counts = system.finish(late, 0)[1] - came, system.provider.counts()
        messages = system.messages(ids) / _JOBS if kind is ColdLlmjobs else 0
    allowed = sum(limit.values()) * (ended - started) / 60
    used = 100 * counts["tokens" if by_tokens else "answered"] / allowed
    return failed, 100 * counts["rate_limited"] / counts["calls"], used, waited, messages


def urgent(_):
    """1,000 jobs wait under a limit of 600 a minute. Their tenant then submits five urgent ones, 2 s apart."""
    with Llmjobs(**_REQUESTS) as system:
        system.provider.script(latency=0.5, **_REQUESTS)
        backlog = system.submit(map(question, range(1000)))
        waits = []
        for number in range(5):
            came = time.time()
            ids = system.submit([question(f"urgent {number}")], priority="urgent")
            # The call's own half second is no part of the wait, but storing its answer is counted.
            waits.append(system.finish(ids, 120)[1] - came - 0.5)
            time.sleep(max(0, came + 2 - time.time()))
        waiting, counts = system.finish(backlog, 0)[0], system.provider.counts()
    at_most("llmjobs: the longest that an urgent job took to start", max(waits), 2, " s")
    show("  each", ", ".join(f"{wait:.1f}" for wait in waits))
    show("  jobs still waiting after the last", waiting)
    at_most("  calls that got a 429", 100 * counts["rate_limited"] / counts["calls"], 3, "%")


def _together(systems, scenario, **settings):
    """These scenarios mostly wait, so the systems go through them at the same time."""

    def run(kind):
        with kind(**settings) as system:
            return kind, scenario(system)

    with ThreadPoolExecutor(len(systems)) as pool:
        return list(pool.map(run, systems))


def outage(systems):
    """503 for 40 s; 100 jobs, with `max_attempts` 2 for llmjobs and 20 retries for the peer."""

    def scenario(system):
        system.provider.script(latency=0.5, down=40)
        back_at = time.time() + 40
        failed, ended = system.finish(system.submit(map(question, range(100)), max_attempts=2), 160)
        return failed, system.provider.counts()["into_outage"], system.provider.bought_twice(), ended - back_at

    for kind, (failed, calls, twice, after) in _together(_cold(systems), scenario):
        if kind is ColdLlmjobs:
            at_most("llmjobs: failed", failed, 0)
            at_most("  calls into the outage", calls, 50)
            at_most("  answers bought twice", twice, 0)
            show("  all done after the provider is back", f"{after:.0f} s")
        else:
            show(kind.name, f"{failed} failed, {calls} calls into it, {twice} bought twice, done {after:.0f} s after")


def kill(systems):
    """40 calls of 3 s with a 10 s time-out. The workers get SIGKILL during the first calls, and are replaced."""

    def scenario(system):
        system.provider.script(latency=3)
        ids = system.submit(map(question, range(40)))
        time.sleep(1)
        cut, killed_at = system.provider.counts()["in_flight"], time.time()
        system.kill_workers()
        failed, ended = system.finish(ids, 120)
        return failed, f"{cut} calls cut, {system.provider.bought_twice()} made again", ended - killed_at

    for kind, (failed, calls, after) in _together(systems, scenario, call_seconds=10):
        if kind is Llmjobs:
            at_most("llmjobs: not completed", failed, 0)
        show(kind.name, f"{calls}, " + (f"{failed} not back in 120 s" if failed else f"all done after {after:.0f} s"))


def dead_receiver(systems):
    """150 jobs whose receiver stalls for 30 s, then 20 of another tenant whose receiver is well."""

    def scenario(system):
        system.provider.script(latency=0.1)
        other = system.other_tenant()
        with Receiver() as dead:
            dead.stalled_until = time.time() + 30
            stalled = system.submit(map(question, range(150)), webhook_url=dead.url)
            wait_until(lambda: system.provider.counts()["answered"] == 150, 8)
            time.sleep(2)
            started = time.time()
            well = system.submit(map(question, range(150, 170)), key=other, webhook_url=system.receiver.url)
            others = system.receiver.last_arrival(well, 90) - started
            after = dead.last_arrival(stalled, 90) - dead.stalled_until
            return len(stalled) - len(dead.arrivals), system.provider.bought_twice(), others, after

    for kind, (lost, twice, others, after) in _together(systems, scenario):
        if kind is Llmjobs:
            at_most("llmjobs: events lost, and answers bought twice", lost + twice, 0)
        figures = f"other tenant in {others:.1f} s, all delivered {after:.0f} s after the stall"
        show(kind.name, f"{lost} lost, {twice} bought twice, {figures}")
