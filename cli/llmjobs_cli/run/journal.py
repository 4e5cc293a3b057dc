"""What a run has done so far, kept beside its output. Each step is noted before the service can bill for it."""

import json
import sqlite3
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from llmjobs.batches.schemas import LineResult
from llmjobs.protocols import Endpoint
from llmjobs_cli.errors import CommandError

CANCELLED = ("batch_cancelled", "job_cancelled")
CAP_REACHED = "cost_cap_reached"
_FORMAT = 1
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS uploads (version TEXT PRIMARY KEY, file_id TEXT);
    CREATE TABLE IF NOT EXISTS submissions (
        token TEXT PRIMARY KEY, file_id TEXT, endpoint TEXT, options TEXT, is_retry INT, batch_id TEXT, collected INT);
    CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, token TEXT, line INT, failed INT, result TEXT);
    CREATE INDEX IF NOT EXISTS rows_by_line ON rows (token, line);
    CREATE TABLE IF NOT EXISTS workflows (key TEXT PRIMARY KEY, token TEXT, request TEXT, id TEXT, outcome TEXT);
    PRAGMA user_version = {_FORMAT};
"""


class Submission(NamedTuple):
    """All that is needed to ask for the same batch again. `token` is its idempotency key."""

    token: str
    file_id: str
    endpoint: Endpoint
    options: str
    is_retry: bool
    batch_id: str | None = None
    collected: bool = False


class WorkflowEntry(NamedTuple):
    """All that is needed to ask for the same workflow again. `token` is its idempotency key."""

    key: str
    token: str
    request: str
    workflow_id: str | None = None
    has_outcome: bool = False


class Journal:
    """Outputs that differ only in their extension share one, so another format of the same results is free."""

    def __init__(self, out: Path) -> None:
        self.path = out.with_name(f".{out.stem}.llmjobs")

    def __enter__(self) -> Self:
        try:
            # It holds the answers, so only its owner may read it.
            self.path.touch(0o600)
            self._db = sqlite3.connect(self.path, timeout=0)
            # The lock that the first write takes is then held until this process ends.
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if self._db.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
                raise CommandError(f"{self.path} was written by a newer llmjobs. Upgrade, or choose another --out.")
            self._db.executescript(_TABLES)
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise CommandError("Another `llmjobs run` is working on the same --out.") from None
            raise CommandError(f"{self.path}, which holds the run's progress, cannot be used: {error}") from None
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.Error):
            raise CommandError(f"{self.path}, which holds the run's progress, cannot be written: {error}") from None

    def facts(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT name, value FROM facts"))

    def note_facts(self, facts: Mapping[str, str]) -> None:
        with self._db:
            self._db.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())

    def uploads(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT version, file_id FROM uploads"))

    def note_upload(self, version: str, file_id: str) -> None:
        with self._db:
            self._db.execute("REPLACE INTO uploads VALUES (?, ?)", (version, file_id))

    def submissions(self) -> list[Submission]:
        return [Submission(*row) for row in self._db.execute("SELECT * FROM submissions ORDER BY rowid")]

    def uncollected(self) -> list[Submission]:
        return [submission for submission in self.submissions() if not submission.collected]

    def note_submission(
        self, file_id: str, endpoint: Endpoint, options: str, lines: Mapping[str, int], *, is_retry: bool
    ) -> Submission:
        """`lines` gives each row's line, by its key. A row that is run again keeps its result until it has another."""
        submission = Submission(uuid.uuid4().hex, file_id, endpoint, options, is_retry)
        with self._db:
            self._db.execute("INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?)", submission)
            self._db.executemany(
                "INSERT INTO rows (key, token, line) VALUES (?, ?, ?)"
                " ON CONFLICT (key) DO UPDATE SET token = excluded.token, line = excluded.line",
                ((key, submission.token, line) for key, line in lines.items()),
            )
        return submission

    def note_batch(self, submission: Submission, batch_id: str) -> None:
        with self._db:
            self._db.execute("UPDATE submissions SET batch_id = ? WHERE token = ?", (batch_id, submission.token))

    def withdraw(self, submission: Submission) -> None:
        """For one that cost nothing: its rows are as they were before it."""
        with self._db:
            self._db.execute("DELETE FROM rows WHERE token = ? AND result IS NULL", (submission.token,))
            self._db.execute("DELETE FROM submissions WHERE token = ?", (submission.token,))

    def keys_of(self, submission: Submission) -> dict[int, str]:
        return dict(self._db.execute("SELECT line, key FROM rows WHERE token = ?", (submission.token,)))

    def note_cancel(self, submission: Submission) -> None:
        """The run itself is about to cancel some of its rows, which therefore have not failed."""
        self.note_facts({f"cancelled {submission.token}": "yes"})

    def collect(self, submission: Submission, results: Iterable[LineResult], *, unwanted: Iterable[int]) -> None:
        """All or nothing. Rows that the run cancelled or capped, and failed `unwanted` lines, count as unsent."""
        token = submission.token
        with self._db:
            cancelled_by_us = self._db.execute("DELETE FROM facts WHERE name = ?", (f"cancelled {token}",)).rowcount
            for each in results:
                if each.error and (
                    each.error.code == CAP_REACHED or (cancelled_by_us and each.error.code in CANCELLED)
                ):
                    self._db.execute("DELETE FROM rows WHERE token = ? AND line = ?", (token, each.line))
                else:
                    self._db.execute(
                        "UPDATE rows SET failed = ?, result = ? WHERE token = ? AND line = ?",
                        (each.error is not None, each.model_dump_json(), token, each.line),
                    )
            self._db.execute("UPDATE rows SET failed = 1 WHERE token = ? AND result IS NULL", (token,))
            self._db.executemany(
                "DELETE FROM rows WHERE token = ? AND line = ? AND failed", ((token, line) for line in unwanted)
            )
            self._db.execute("UPDATE submissions SET collected = 1 WHERE token = ?", (token,))

    def outcomes(self) -> dict[str, bool]:
        """By the key of each row that has been submitted, whether it is known to have failed."""
        return {key: bool(failed) for key, failed in self._db.execute("SELECT key, failed FROM rows")}

    def result(self, key: str) -> LineResult | None:
        found = self._db.execute("SELECT result FROM rows WHERE key = ? AND result IS NOT NULL", (key,)).fetchone()
        return LineResult.model_validate(json.loads(found[0])) if found else None

    def workflows(self) -> dict[str, WorkflowEntry]:
        rows = self._db.execute("SELECT key, token, request, id, outcome IS NOT NULL FROM workflows ORDER BY rowid")
        return {row[0]: WorkflowEntry(*row) for row in rows}

    def note_workflow(self, key: str, request: str) -> WorkflowEntry:
        entry = WorkflowEntry(key, uuid.uuid4().hex, request)
        with self._db:
            self._db.execute("REPLACE INTO workflows (key, token, request) VALUES (?, ?, ?)", entry[:3])
        return entry

    def note_workflow_id(self, key: str, workflow_id: str) -> None:
        with self._db:
            self._db.execute("UPDATE workflows SET id = ?, request = '' WHERE key = ?", (workflow_id, key))

    def note_workflow_outcome(self, key: str, outcome: str | None) -> None:
        with self._db:
            self._db.execute("UPDATE workflows SET outcome = ? WHERE key = ?", (outcome, key))

    def workflow_outcome(self, key: str) -> str | None:
        found = self._db.execute("SELECT outcome FROM workflows WHERE key = ?", (key,)).fetchone()
        return found[0] if found else None

    def forget_workflow(self, key: str) -> None:
        with self._db:
            self._db.execute("DELETE FROM workflows WHERE key = ?", (key,))

    def start_over(self) -> None:
        with self._db:
            self._db.execute("DELETE FROM rows")
            self._db.execute("DELETE FROM submissions")
            self._db.execute("DELETE FROM workflows")
            self._db.execute("REPLACE INTO facts VALUES ('starting over', 'yes')")

    def is_starting_over(self) -> bool:
        """Whether a run with --fresh has begun, and has not reached its end."""
        return "starting over" in self.facts()

    def note_end(self) -> None:
        with self._db:
            self._db.execute("DELETE FROM facts WHERE name = 'starting over'")
