"""The circuit breaker's rules. It opens for a tenant on its own failures, and for all only on several tenants'."""

from llmjobs.aws.records import Stored

_JOBS_TO_OPEN = 5
_OTHER_TENANTS_JOBS_TO_OPEN = 3
_STREAK_SECONDS = 60
_PROBE_SECONDS = (2, 30)
# Until then, the backoff of a job that was refused is a few seconds.
_OUTAGE_SECONDS = 10
# Longer than any backoff, so a provider counts as failing for as long as jobs go on trying.
_FAILING_SECONDS = 11 * 60


class Circuit(Stored):
    # By tenant, the jobs that have failed since the last success.
    suspects: dict[str, list[str]] = {}
    failing_since: float = 0
    failed_at: float = 0
    # Of the last failure. Its message is not kept, as it may quote a tenant's request.
    code: str | None = None
    status_code: int | None = None
    opened_at: float = 0
    probe_at: float = 0
    prober: str | None = None

    @property
    def is_open_for_all(self) -> bool:
        return sum(sorted(map(len, self.suspects.values()))[:-1]) >= _OTHER_TENANTS_JOBS_TO_OPEN

    @property
    def is_outage(self) -> bool:
        """Whether it has opened, or the few jobs that there are have gone on failing."""
        return bool(self.opened_at) or self.failed_at - self.failing_since >= _OUTAGE_SECONDS

    def is_open_for(self, tenant: str) -> bool:
        return self.is_open_for_all or len(self.suspects.get(tenant, ())) >= _JOBS_TO_OPEN

    def is_failing(self, now: float) -> bool:
        """Whether calls have failed of late, and none has been answered since."""
        return bool(self.suspects) and now - self.failed_at < _FAILING_SECONDS

    def after_success(self) -> "Circuit":
        return Circuit() if self.suspects else self

    def after_failure(self, tenant: str, job_id: str, owner: str, now: float) -> "Circuit":
        if self.is_open_for(tenant):
            return self.but(prober=None, failed_at=now) if self.prober == owner else self
        streak = self.suspects if self.opened_at or now - self.failed_at < _STREAK_SECONDS else {}
        jobs = list(dict.fromkeys([*streak.get(tenant, ()), job_id]))
        since = (self.failing_since or self.failed_at) if self.opened_at or self.is_failing(now) else now
        circuit = self.but(suspects=streak | {tenant: jobs}, failing_since=since, failed_at=now)
        if circuit.is_open_for(tenant) and not self.opened_at:
            return circuit.but(opened_at=now, probe_at=now + _PROBE_SECONDS[0])
        return circuit

    def is_tested_by(self, tenant: str, owner: str) -> bool:
        """Whether a failure of this call is news, rather than one more from before the circuit opened."""
        return self.prober == owner or not self.is_open_for(tenant)

    def with_probe(self, owner: str, now: float) -> "Circuit":
        """Give the next probe to `owner`, if it is time for one."""
        if not self.opened_at or now < self.probe_at:
            return self
        shortest, longest = _PROBE_SECONDS
        return self.but(prober=owner, probe_at=now + min(longest, max(shortest, (now - self.opened_at) / 4)))
