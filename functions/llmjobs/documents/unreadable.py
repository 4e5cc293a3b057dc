from llmjobs import limits

NO_TEXT = "document_has_no_text"


class Unreadable(Exception):
    """`reason` goes on from the document's name, as in "is empty"."""

    def __init__(self, reason: str, code: str = "document_unreadable") -> None:
        super().__init__(code)
        self.reason, self.code = reason, code


def check_length(size: int) -> None:
    if size > limits.DOCUMENT_TEXT_BYTES:
        most = limits.DOCUMENT_TEXT_BYTES // limits.MB
        raise Unreadable(f"holds over {most} MB of text. Split it.", "document_too_large")
