"""The service logs an error and carries on, so a test would pass over a move that raises unless it looks here."""

import logging
import sys
import traceback
from dataclasses import dataclass

from llmjobs import telemetry


@dataclass(frozen=True)
class LoggedError:
    during: str
    type: str
    # None if it was logged after it had been handled.
    exception: BaseException | None

    def __str__(self):
        trace = traceback.format_exception(self.exception, limit=-8) if self.exception else []
        return f'{self.type} during "{self.during}"\n{"".join(trace)}'


class LoggedErrors(logging.Filter):
    def __init__(self):
        super().__init__()
        self.all = []
        # Functions that tell whether a `LoggedError` was to be expected.
        self.expected = []
        logging.getLogger(telemetry.NAMESPACE).addFilter(self)

    def close(self):
        logging.getLogger(telemetry.NAMESPACE).removeFilter(self)

    def filter(self, record):
        if record.levelno >= logging.ERROR:
            self.all.append(LoggedError(record.msg.get("during", ""), record.msg.get("error"), sys.exception()))
        return True

    def check(self):
        unexpected = {(each.type, each.during): each for each in self.all if not any(f(each) for f in self.expected)}
        assert not unexpected, "Logged, and not in `world.expect_errors`: " + "\n".join(map(str, unexpected.values()))
