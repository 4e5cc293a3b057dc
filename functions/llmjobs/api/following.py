"""When a reply that follows a running job looks at it again, and when it stops."""

from collections.abc import Iterator

from llmjobs.api.router import ApiCall
from llmjobs.jobs.state.chunks import FLUSH_SECONDS
from llmjobs.ordinary.calls import LOOK_SECONDS, Lookout

_LONGEST_PAUSE = 0.5
_KEEP_ALIVE_SECONDS = 10


class Looks:
    """Iterate to look at once, and then after each pause. It ends at `until`, or when the caller has gone."""

    def __init__(self, call: ApiCall, until: float) -> None:
        self._call, self._clock = call, call.service.clock
        self._until = min(until, call.answer_by)
        self._news_at = self._spoke_at = self._clock.now()
        self._has_news = False

    def __iter__(self) -> Iterator[None]:
        lookout = self._call.service.shared(Lookout)
        with lookout.counted():
            yield
            while self._clock.now() < self._until and not self._call.has_gone():
                # Reads are a tenth of a stream's cost, and the next chunk is a worker's whole tick away.
                pause = FLUSH_SECONDS - LOOK_SECONDS if self._has_news else min(_LONGEST_PAUSE, self.silence / 10)
                self._has_news = False
                lookout.rest(pause, self._until)
                self._call.keep_seat()
                yield

    @property
    def silence(self) -> float:
        return self._clock.now() - self._news_at

    def note_news(self) -> None:
        self._has_news = True
        self._news_at = self._spoke_at = self._clock.now()

    def needs_keep_alive(self) -> bool:
        """True once in a while during a silence, which gateways and clients would take for a dead connection."""
        if is_due := self._clock.now() >= self._spoke_at + _KEEP_ALIVE_SECONDS:
            self._spoke_at = self._clock.now()
        return is_due
