"""The parser's CPU time for long documents, under a quarter of the memory that a worker allows it. Linux only.

.venv/bin/python -m tests.benchmarks.parsing
"""

import os

from llmjobs.documents.reading import read_document
from llmjobs.limits import MB
from tests.support.documents import docx, paragraph, pdf, row, run, table

PAGE = "The Supplier shall deliver the Goods within thirty days of the Order, at its own cost and risk.\n" * 45


def price_list(rows):
    def cell(text):
        words = paragraph(run(text, '<w:sz w:val="18"/>'))
        return f'<w:tcPr><w:tcW w:w="1080" w:type="dxa"/></w:tcPr>{words}'

    return docx(table(*(row(*(cell(f"{number}.{column}") for column in range(8))) for number in range(rows))))


def measure(label, content):
    before = os.times()
    found = read_document(content, "a", "text", memory_bytes=48 * MB)
    after = os.times()
    assert found.text, found.fault
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{label}: {seconds:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    for pages in (100, 400):
        measure(f"PDF of {pages} pages", pdf(*[PAGE] * pages))
    for rows in (12_000, 60_000):
        measure(f"DOCX table of {rows:,} rows", price_list(rows))
