"""The child process: a document on standard input, and what was found in it as JSON on standard output."""

import json
import sys

from llmjobs.documents.unreadable import Unreadable, check_length


def _read(task: str, content: bytes, found: dict[str, object]) -> None:
    # A parser takes as long to import as a short document takes to read, so only the one that is needed is.
    if task == "docx":
        from llmjobs.documents.docx import read_docx

        text, notes = read_docx(content)
    else:
        from llmjobs.documents.pdf import count_pages, notes_if_sent_whole, read_pdf

        found["pages"] = count_pages(content)
        if task == "pages":
            found.update(media_type="application/pdf", notes=notes_if_sent_whole(content))
            return
        text, notes = read_pdf(content)
    check_length(len(text.encode()))
    found.update(text=text, notes=notes)


if __name__ == "__main__":
    found: dict[str, object] = {}
    try:
        _read(sys.argv[1], sys.stdin.buffer.read(), found)
    except Unreadable as fault:
        found.update(fault=fault.reason, code=fault.code)
    sys.stdout.buffer.write(json.dumps(found, ensure_ascii=False).encode())
