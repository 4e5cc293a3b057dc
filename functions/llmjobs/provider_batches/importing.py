"""The fourth stage: conclude each result, as if a live call had just brought it.

Members are settled by their line's id, never by the batch's counts or state.
The counts show only whether to look again.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from functools import partial

from llmjobs import limits
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.ways import line_refused
from llmjobs.jobs.worker.conclude import Concluder
from llmjobs.jsontext import load_request
from llmjobs.outcome import Outcome
from llmjobs.protocols.refusals import RemoteError, Trouble, is_about_the_batch
from llmjobs.provider_batches.model import Member, ProviderBatch, Stage
from llmjobs.provider_batches.polling import FIRST_POLL, ask_again, wait_for_provider, with_error
from llmjobs.provider_batches.store import account_of, jobs_of, members_of, save
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.batches import Cursor, Result
from llmjobs.providers.judge import needs_check
from llmjobs.providers.replies import Reply
from llmjobs.service import Service
from llmjobs.setbacks import is_failure

# Well within the time after which the sweeper would take the move for lost.
_MOVE_SECONDS = 30
_LONGEST_MOVE = 2 * limits.MINUTE
_PAGE_LINES = 100
_PAGE_BYTES = 4 * limits.MB
_THREADS = 8


def import_results(service: Service, batch: ProviderBatch) -> None:
    assert batch.remote
    account, clock, stop_at = account_of(service, batch), service.clock, None
    members, started_at = {str(member.position): member for member in members_of(service.table, batch)}, clock.now()
    failures: list[Exception] = []
    try:
        with closing(account.batches.results(batch.remote, Cursor(*batch.cursor))) as results:
            for page in _pages(results):
                # Where ranges are ignored, reaching the cursor is slow. The time for work starts here, to match.
                stop_at = stop_at or clock.now() + min(max(_MOVE_SECONDS, clock.now() - started_at), _LONGEST_MOVE)
                replies = [
                    (members[each.line_id], each.reply) for each in page if each.reply and each.line_id in members
                ]
                is_done, denied = _conclude_all(service, account, replies, stop_at, failures)
                if failures:
                    # The cursor stays before a result that we fail at, but those behind it are paid for too.
                    if is_done:
                        continue
                    break
                for member, said in denied:
                    batch = batch.with_error("line", said, clock.now(), member)
                if not is_done:
                    save(service, batch, clock.now())
                    return
                batch = batch.but(
                    cursor=page[-1].cursor,
                    imported=batch.imported + len(replies),
                    answered=batch.answered + sum(reply.status == 200 for _, reply in replies),
                    is_lost=batch.is_lost or any(each.line_id not in members for each in page),
                )
    except RemoteError as error:
        batch = with_error(service, batch, "results", error)
        if error.trouble is Trouble.GONE:
            ask_again(service, batch, "results", if_so=batch.but(stage=Stage.CLOSING, is_lost=True))
        else:
            wait_for_provider(service, batch, FIRST_POLL if stop_at else None)
    else:
        if failures:
            raise failures[0]
        _finish(service, batch)


def _finish(service: Service, batch: ProviderBatch) -> None:
    """If answers that were paid for may be missing, the batch and its results are read again from the start."""
    remote = batch.remote
    assert remote
    if batch.imported < batch.submission.lines and (batch.is_lost or batch.answered < remote.answered):
        words = f"The provider counts {remote.answered} answers, and {batch.answered} could be read in its results."
        batch = with_error(service, batch, "results", RemoteError.unknown("results_missing", words))
        again = batch.but(stage=Stage.POLLING, cursor=(0, 0), imported=0, answered=0, is_lost=False)
        ask_again(service, again, "results", if_so=batch.but(stage=Stage.CLOSING, is_lost=True))
        return
    if not batch.answered and any(each.during == "line" and each.status_code in (403, 404) for each in batch.errors):
        remote = remote.but(refusal=Trouble.UNSUPPORTED)
    save(service, batch.but(stage=Stage.CLOSING, remote=remote, is_lost=False, doubt=None), service.clock.now())


def _pages(results: Iterator[Result]) -> Iterator[list[Result]]:
    """What came before a download broke off is a page too, so that one that always breaks makes progress."""
    page: list[Result] = []
    size = 0
    try:
        for result in results:
            page.append(result)
            size += result.reply.size if result.reply else 0
            if len(page) == _PAGE_LINES or size >= _PAGE_BYTES:
                yield page
                page, size = [], 0
    except RemoteError:
        if page:
            yield page
        raise
    if page:
        yield page


def _conclude_all(
    service: Service,
    account: ProviderAccount,
    replies: list[tuple[Member, Reply]],
    stop_at: float,
    failures: list[Exception],
) -> tuple[bool, list[tuple[Member, Outcome]]]:
    """Returns whether all had their turn, and the lines that were refused only as lines of a batch.

    Slow schemas can make time run out. The next move passes over what this one has concluded.
    What a line raises by a fault of ours is added to `failures`.
    """
    denied: list[tuple[Member, Outcome]] = []
    if service.clock.now() >= stop_at:
        return False, denied
    jobs = jobs_of(service.table, [member for member, _ in replies])
    requests, concluder = service.shared(Bodies).request_rows(list(jobs)), service.shared(Concluder.of)

    def reconsider(member: Member, found: Outcome) -> Outcome:
        if not is_about_the_batch(found):
            return found
        denied.append((member, found))
        # A live call either runs, or fails with the provider's own error and so leads to the fallbacks.
        return line_refused(found.message)

    def conclude(member: Member, reply: Reply) -> bool:
        if not ((job := jobs.get(member.job_id)) and (attempt := job.attempt(member.attempt)) and attempt.is_uncertain):
            return True
        if service.clock.now() >= stop_at:
            return False
        text = row.text if (row := requests.get(job.id)) else None
        must_check = text is None or job.has_documents or needs_check(job.spec.endpoint, load_request(text))
        request, judge = text.encode() if text else None, partial(reconsider, member)
        try:
            concluder.conclude(job, attempt, account, reply, request=request, needs_check=must_check, reconsider=judge)
        except Exception as error:
            if not is_failure(error):
                raise
            failures.append(error)
        return True

    with ThreadPoolExecutor(_THREADS) as pool:
        work = [pool.submit(copy_context().run, conclude, member, reply) for member, reply in replies]
    return all([each.result() for each in work]), denied  # noqa: C419 - every failure must be raised
