"""A run: submit the rows that have no answer yet, wait for them, and write every row out.

A row is known by a fingerprint of all that could change its answer, so only new and changed rows are ever paid for.
"""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from llmjobs import jsontext, limits
from llmjobs.batches.schemas import BatchView, LineResult
from llmjobs.estimates.schemas import Estimate
from llmjobs_cli.client import ApiError, Client
from llmjobs_cli.client.batches import BatchOptions
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.batch_watch import BatchWatch
from llmjobs_cli.run.inputs import Input, Inputs
from llmjobs_cli.run.journal import Journal, Submission
from llmjobs_cli.run.rows import Row, Summary, row_of, unsent_row
from llmjobs_cli.run.sheets import write_rows
from llmjobs_cli.terminal import note

_CAUSES_SHOWN = 20
_CAP_REACHED = "cost_cap_reached: the rows have cost ${spent:,.4f}, and --max-cost is ${cap:g}. Raise it to go on."


class Run:
    def __init__(self, client: Client, journal: Journal, inputs: Inputs, options: BatchOptions) -> None:
        self._client, self._journal, self._inputs, self._options = client, journal, inputs, options
        # By key, the item that is sent for all that have it.
        self._wanted: dict[str, Input] = {}
        for item in inputs.items:
            if not item.fault and not item.is_empty:
                self._wanted.setdefault(item.key, item)
        # Why the run ended with rows left to run, if it did.
        self.stopped: str | None = None

    def to(self, out: Path, *, retry_failed: bool = False, fresh: bool = False) -> Summary:
        fresh = self._begin(fresh)
        unfinished = self._journal.uncollected()
        for submission in unfinished:
            self._finish(submission, give_up=fresh)
        if fresh:
            self._journal.start_over()
        # A retry that was interrupted is the one that was asked for.
        retry_failed = retry_failed and not any(each.is_retry for each in unfinished)
        to_run = self.to_run(retry_failed=retry_failed)
        if kept := len(self._wanted) - len(to_run):
            why = "new, changed or failed" if retry_failed else "new or changed"
            note(f"Rows kept from before: {kept:,}. To run, being {why}: {len(to_run):,}.")
        while to_run and not self.stopped:
            if stopped := self._cap_reached():
                self.stopped = stopped
                break
            submission, count = self._submit(to_run, is_retry=retry_failed)
            self.stopped, to_run = self._finish(submission, is_new=True), to_run[count:]
        if not self.stopped and self.to_run():
            self.stopped = self._cap_reached() or "cost_cap_reached: the batch spent its max_cost_usd."
        write_rows(out, self.rows, self._inputs.headings)
        if not self.stopped:
            self._journal.note_end()
        return Summary.of(self.rows())

    def estimate(self, *, retry_failed: bool, fresh: bool, output_tokens: int | None) -> list[Estimate]:
        """Of the items that would be paid for now, an estimate for each batch that they would make."""
        items, estimates = list(self._wanted.values()) if fresh else self.to_run(retry_failed=retry_failed), []
        while items:
            file_id, lines = self._upload(items)
            try:
                endpoint = self._inputs.endpoint
                estimates.append(self._client.estimates.create(file_id, endpoint=endpoint, output_tokens=output_tokens))
            finally:
                self._client.files.delete(file_id)
            items = items[len(lines) :]
        return estimates

    def _spent(self) -> float:
        """On the rows of the output, over all commands so far."""
        return round(Summary.of(self.rows()).cost_usd or 0, 9)

    def _cap_reached(self) -> str | None:
        cap = self._options.get("max_cost_usd")
        return _CAP_REACHED.format(spent=spent, cap=cap) if cap and (spent := self._spent()) >= cap else None

    def to_run(self, *, retry_failed: bool = False) -> list[Input]:
        """The items that would be paid for now."""
        outcomes = self._journal.outcomes()
        return [item for key, item in self._wanted.items() if key not in outcomes or (retry_failed and outcomes[key])]

    def rows(self) -> Iterator[Row]:
        submitted = self._journal.outcomes()
        for item in self._inputs.items:
            if item.fault or item.is_empty or item.key not in submitted:
                yield unsent_row(item, self.stopped)
            else:
                row = row_of(item, self._inputs.endpoint, self._journal.result(item.key))
                yield row if self._wanted[item.key] is item else row.as_repeat()

    def _begin(self, fresh: bool) -> bool:
        """Whether to start over. If an interrupted command had done so already, this one goes on from there."""
        service = f"{self._client.url} (tenant {self._client.keys.own().tenant})"
        earlier = self._journal.facts()
        is_elsewhere = earlier.get("service", service) != service and not self._knows_the_run()
        if is_elsewhere and not fresh:
            raise CommandError(
                f"This --out belongs to a run on {earlier['service']}, which this service does not know. "
                "Go back to that one, choose another --out, or start over with --fresh."
            )
        if is_elsewhere:
            self._journal.start_over()
        fresh = fresh and not self._journal.is_starting_over()
        changed = [name for name, value in self._inputs.settings.items() if earlier.get(name, value) != value]
        if changed and not fresh:
            note(f"The {' and the '.join(changed)} changed since the last run.")
        self._journal.note_facts({"service": service, **self._inputs.settings})
        return fresh

    def _knows_the_run(self) -> bool:
        """An address can change. But another service's answers, a simulator's for one, must not pass for this one's."""
        for submission in self._journal.submissions()[-1:]:
            try:
                if submission.batch_id:
                    self._client.batches.get(submission.batch_id)
                else:
                    self._client.files.get(submission.file_id)
            except ApiError as error:
                if error.status != 404:
                    raise
                return False
        return True

    def _submit(self, items: Sequence[Input], *, is_retry: bool) -> tuple[Submission, int]:
        """As many of the first `items` as a batch holds, and their number."""
        (file_id, lines), options = self._upload(items), self._options.copy()
        if cap := options.get("max_cost_usd"):
            options["max_cost_usd"] = round(cap - self._spent(), 9)
        noted = self._journal.note_submission(
            file_id, self._inputs.endpoint, json.dumps(options), lines, is_retry=is_retry
        )
        return noted, len(lines)

    def _upload(self, items: Sequence[Input]) -> tuple[str, dict[str, int]]:
        """A batch file of as many of the first `items` as fit, and their lines in it by key."""
        with TemporaryDirectory(prefix="llmjobs-run-") as folder:
            path, lines, line = Path(folder, "run.jsonl"), dict[str, int](), 1
            with path.open("wb") as file:
                for item, request in zip(items, self._inputs.requests(items, self._client, self._journal), strict=True):
                    text = b"\n" * (item.line - line) + jsontext.dump(request)
                    if lines and file.tell() + len(text) > limits.BATCH_BYTES:
                        break
                    file.write(text)
                    lines[item.key] = line = item.line
            return self._client.files.upload(path, purpose="batch", expires_in_seconds=limits.DAY).id, lines

    def _finish(self, submission: Submission, *, give_up: bool = False, is_new: bool = False) -> str | None:
        """Returns why no more rows can run for now, if that is so."""
        try:
            batch_id = submission.batch_id or self._start(submission)
        except ApiError as error:
            is_over_budget = error.code == "monthly_budget_usd"
            # Only these show that there is no such batch.
            if not is_over_budget and (error.status not in (400, 404, 413) or not error.param):
                raise
            self._journal.withdraw(submission)
            if is_new and not is_over_budget:
                raise
            return error.message
        keys = self._journal.keys_of(submission)
        unwanted = [line for line, key in keys.items() if give_up or key not in self._wanted]
        watch = BatchWatch(self._client, batch_id, partial(self._journal.note_cancel, submission))
        try:
            if len(unwanted) == len(keys):
                note(f"Cancelling {batch_id}, whose rows are no longer wanted.")
                watch.cancel()
            elif not is_new:
                note(f"Picking up {batch_id}.")
            batch = watch.until_end(unwanted)
            if not batch.errors:
                self._journal.collect(submission, self._results(batch), unwanted=unwanted)
                return watch.dead_end
        except ApiError as error:
            if (error.status, error.code) != (404, "not_found"):
                raise
            note(f"The service no longer has the results of {batch_id}.")
            self._journal.collect(submission, [], unwanted=unwanted)
            return None
        self._journal.withdraw(submission)
        # An earlier command's lines may since have been corrected. If not, they are refused again.
        if is_new:
            raise CommandError(self._refusal(batch))
        return None

    def _start(self, submission: Submission) -> str:
        """If an earlier command got as far as making the batch, its idempotency key gives that same batch."""
        batch = self._client.batches.create(
            submission.file_id,
            endpoint=submission.endpoint,
            idempotency_key=submission.token,
            **json.loads(submission.options),
        )
        self._journal.note_batch(submission, batch.id)
        return batch.id

    def _results(self, batch: BatchView) -> Iterator[LineResult]:
        with TemporaryDirectory(prefix="llmjobs-run-") as folder:
            path = Path(folder, "results.jsonl")
            for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
                self._client.files.download(file_id, path)
                with path.open("rb") as lines:
                    yield from (LineResult.model_validate(json.loads(line)) for line in lines)

    def _refusal(self, batch: BatchView) -> str:
        places: dict[str, list[str]] = {}
        for fault in batch.errors.data if batch.errors else ():
            places.setdefault(fault.message, []).append(self._inputs.place_of(fault.line) if fault.line else "The file")
        causes = [f"{where[0]}{' and others' * (len(where) > 1)}: {message}" for message, where in places.items()]
        return "\n".join(["The service refused the batch, and nothing was paid for.", *causes[:_CAUSES_SHOWN]])
