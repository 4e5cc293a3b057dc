"""The last part of an attempt: price the reply, store its answer, judge it, and settle the job.

Every way of running a call ends here, so each has the same checks and retries.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeVar

from botocore.exceptions import BotoCoreError, ClientError

from llmjobs import limits
from llmjobs.aws.table import Contended
from llmjobs.clock import Clock
from llmjobs.config import Provider
from llmjobs.costs.bounds import USUAL_ANSWER_TOKENS, likely_cost
from llmjobs.costs.prices import priced
from llmjobs.jobs.reuse.keys import origin_of
from llmjobs.jobs.state.bodies import ROW_BYTES, Bodies, StoredAnswer
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.rounds import Attempt
from llmjobs.jobs.state.store import JobStore
from llmjobs.jsontext import load_request
from llmjobs.outcome import Outcome, Verdict
from llmjobs.protocols.answer_limits import stopped_by_limit
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.judge import check_answer
from llmjobs.providers.registry import Providers
from llmjobs.providers.replies import Reply
from llmjobs.service import Service
from llmjobs.telemetry import log_error, tolerated
from llmjobs.tokens import BYTES_PER_TOKEN

Result = TypeVar("Result")
_STORAGE_TRIES = 8
# Parsed, an answer takes several times its size.
_one_large_answer = threading.Lock()


@dataclass(frozen=True)
class Concluder:
    clock: Clock
    providers: Providers
    bodies: Bodies
    jobs: JobStore

    @classmethod
    def of(cls, service: Service) -> Self:
        return cls(service.clock, service.shared(Providers), service.shared(Bodies), service.shared(JobStore))

    def conclude(
        self,
        job: Job,
        attempt: Attempt,
        account: ProviderAccount,
        reply: Reply,
        *,
        request: bytes | None = None,
        needs_check: bool = True,
        reconsider: Callable[[Outcome], Outcome] = lambda outcome: outcome,
    ) -> Job:
        """`reconsider` may change the outcome by what is known beyond this reply, such as an outage.

        `request` is the job's stored request, if the caller still has it.
        """
        with _one_large_answer if reply.size > limits.MB else nullcontext():
            outcome, answer = self._keep(job, attempt, account, reply, needs_check=needs_check)
        outcome = reconsider(outcome).for_reply_of(outcome)
        if needs_check and outcome.verdict is Verdict.COMPLETED:
            outcome = self.insist(job, partial(self.check, job, attempt.number, outcome, request, answer))
        return self.settle(job, attempt.number, outcome)

    def _keep(
        self, job: Job, attempt: Attempt, account: ProviderAccount, reply: Reply, *, needs_check: bool
    ) -> tuple[Outcome, bytes | None]:
        """After this the answer is not bought again. A large one is let go, as it may wait long for its check."""
        streamed = reply.stream.size // BYTES_PER_TOKEN if reply.stream else 0
        provider = account.settings
        outcome, content = account.read(
            reply, job.spec.endpoint, lambda: load_request(self.bodies.read_request(job.id) or "{}")
        )
        with tolerated("price call", job=job.id):
            outcome = priced(outcome, provider, attempt.model, job.size.prompt.priced_as(attempt.way))
            # A stream that broke off has told its input at most.
            if outcome.tally.calls and streamed and content is None:
                outcome = self._estimated(job, attempt, provider, outcome, max(streamed, USUAL_ANSWER_TOKENS))
            elif content is not None and not (outcome.tally.metered or outcome.tally.priced):
                outcome = self._estimated(job, attempt, provider, outcome, len(content) // BYTES_PER_TOKEN)
        if attempt.limit and (stopped := stopped_by_limit(outcome, attempt.limit)):
            return stopped, None
        if content is not None and job.spec.reuse != "off":
            outcome = outcome.but(origin=origin_of(provider, attempt.model))
        if content is not None and not job.deleted_at:
            answer = StoredAnswer(content, outcome, needs_check and outcome.verdict is Verdict.COMPLETED)
            self.insist(job, partial(self.bodies.store_answer, job, attempt.number, answer))
        return outcome, content if content and len(content) <= ROW_BYTES else None

    def _estimated(
        self, job: Job, attempt: Attempt, provider: Provider, outcome: Outcome, answer_tokens: int
    ) -> Outcome:
        nanos = likely_cost(job.size.prompt, provider, attempt.model, attempt.way, answer_tokens)
        return outcome.but(tally=outcome.tally.but(priced=0, nanos=max(nanos, outcome.tally.nanos)))

    def check(
        self, job: Job, number: int, outcome: Outcome, request: bytes | None = None, answer: bytes | None = None
    ) -> Outcome:
        """Hold a stored answer against what its request asked for. That can take seconds."""
        request, answer = request or self.bodies.read_request(job.id), answer or self.bodies.read_answer(job.id, number)
        if request is None or answer is None:
            return outcome  # The job has been deleted.
        attempt = job.attempt(number)
        account = self.providers.find(None, attempt.provider) if attempt else None
        in_documents = job.size.text_tokens.get(account.settings.documents, 0) if account else 0
        payload = load_request(request)
        outcome, amended = check_answer(outcome, answer, job.spec.endpoint, payload, job.tenant, in_documents)
        if amended is None or job.deleted_at:
            return outcome
        # An answer that is in the bucket must stay there, to be written over and erased.
        amended = amended.ljust(ROW_BYTES + 1) if len(answer) > ROW_BYTES else amended
        outcome = outcome.but(answer_bytes=len(amended))
        self.bodies.store_answer(job, number, StoredAnswer(amended, outcome, unchecked=True))
        return outcome

    def settle(self, job: Job, number: int, outcome: Outcome) -> Job:
        job = self.insist(job, partial(self.jobs.record_outcome, job, number, outcome))
        if job.deleted_at:
            self.bodies.erase_all_but_the_row(job.id)
        return job

    def insist(self, job: Job, write: Callable[[], Result]) -> Result:
        """What the provider said may exist only in this process, so keep trying for as long as the job is ours."""
        tries = 0
        while True:
            try:
                return write()
            except (BotoCoreError, ClientError, Contended) as error:
                if (tries := tries + 1) >= _STORAGE_TRIES and self.clock.now() >= job.lease_until:
                    raise
                log_error("record attempt", error, job=job.id)
                self.clock.sleep(min(2, tries / 4))
