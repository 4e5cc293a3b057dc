"""Where a job stands. Each phase holds the fields that mean something only then."""

from llmjobs.aws.records import Stored
from llmjobs.jobs.schemas import Status
from llmjobs.outcome import Outcome
from llmjobs.pacing.admission import Booking


class Ready(Stored):
    """It may start, now or at a near time. Its message moves it on."""

    not_before: float | None = None
    waiting_for: str | None = None
    # How often pacing has sent it back in line, and the start that it has been promised.
    refusals: int = 0
    booking: Booking | None = None
    # The id of a cause whose end starts it sooner. See `jobs/waiting/outages.py`.
    watches: str | None = None


class Parked(Stored):
    """It waits for a cause to end, with no message and no writes. Whoever ends the cause moves it on."""

    waiting_for: str
    # The id of the cause's row.
    cause: str


class Held(Stored):
    """A worker has its lease. That worker moves it on, or else the lease's end does."""

    owner: str
    lease_until: float


class Remote(Stored):
    """The provider has it, and no worker does. Its provider batch or background call moves it on."""

    # "provider_batch" or "background_call".
    remote_kind: str
    pull_back_at: float | None = None


class Ended(Stored):
    """Final, until a retry starts another round."""

    status: Status
    ended_at: float
    # The number of the attempt whose answer is shown.
    answer: int | None = None
    error: Outcome | None = None
    # Until then, a worker that was cut off may still be storing an answer.
    lease_until: float = 0


Phase = Ready | Parked | Held | Remote | Ended
