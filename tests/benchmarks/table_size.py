"""Peak memory and CPU time of `llmjobs run` on a large table: python -m tests.benchmarks.table_size

It measures the command alone. A stand-in for the service answers every line at once with 200 characters.
"""

import csv
import json
import os
import subprocess
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from llmjobs.batches.schemas import BatchStatus
from llmjobs.tally import Tally
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.run.question import Question
from llmjobs_cli.run.runs import Run
from llmjobs_cli.run.tables.table_rows import TableRows


class InstantService:
    url = "stand-in"

    def __init__(self, folder):
        self.keys = self.files = self.batches = self
        self._results = folder / "results"

    def own(self):
        return SimpleNamespace(tenant="default")

    def upload(self, path, **_):
        body = {"choices": [{"message": {"content": "word " * 40}, "finish_reason": "stop"}]}
        result = {"id": "job", "custom_id": "row", "error": None, "usage": Tally().figures(), "notes": []}
        result["response"] = {"status_code": 200, "request_id": "job", "body": body}
        with path.open() as lines, self._results.open("w") as results:
            results.writelines(json.dumps(result | {"line": line}) + "\n" for line, _ in enumerate(lines, 1))
        return SimpleNamespace(id="file")

    def create(self, *_, **__):
        return SimpleNamespace(id="batch")

    def watch(self, _):
        counts = SimpleNamespace(total=1, completed=1, failed=0)
        nothing = dict.fromkeys(["errors", "error_file_id", "waiting_for"])
        yield SimpleNamespace(status=BatchStatus.COMPLETED, request_counts=counts, output_file_id="file", **nothing)

    def download(self, _, path):
        self._results.rename(path)


def write_table(path, count):
    rows = ([f"{n:07}", date(2026, 1, 1), n * 1.25, f"Client {n}", f"Review {n} " + "word " * 40] for n in range(count))
    headings = ["Id", "Date", "Amount", "Client", "Review"]
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerow(headings)
            csv.writer(file).writerows(rows)
        return
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(headings)
    for row in rows:
        sheet.append(row)
    book.save(path)


def run(path):
    out, inputs = path.with_stem("out"), TableRows(path, Question("m", "{{ Client }}: {{ Review }}", None))
    with Journal(out) as journal:
        assert Run(InstantService(path.parent), journal, inputs, {}).to(out).completed == len(inputs.items)


def main():
    for kind in (".csv", ".xlsx"):
        for count in (1, 12_500, 50_000):
            with TemporaryDirectory() as folder:
                write_table(path := Path(folder, f"in{kind}"), count)
                _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", __spec__.name, path]).pid, 0)
            assert status == 0
            megabytes = usage.ru_maxrss / 1024 ** (2 if sys.platform == "darwin" else 1)
            print(f"{kind:5} {count:6,} rows: {megabytes:4.0f} MB, {usage.ru_utime + usage.ru_stime:4.1f} s of CPU")


if __name__ == "__main__":
    run(Path(sys.argv[1])) if sys.argv[1:] else main()
