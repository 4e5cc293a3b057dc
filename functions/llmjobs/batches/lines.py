"""The input file's format. `llmjobs run` reads it with these too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from llmjobs import jsontext, limits
from llmjobs.errors import RequestError
from llmjobs.shapes import Input, validate


class UnreadableFile(RequestError):
    """A fault after which the following lines would tell nothing."""


class LineRequest(Input):
    custom_id: Annotated[str, Field(min_length=1, max_length=limits.CUSTOM_ID_CHARS)]
    method: Literal["POST"] = "POST"
    url: str | None = None
    body: dict[str, Any]


@dataclass(frozen=True)
class Line:
    number: int
    # Where the next line begins.
    end: int
    content: bytes

    def request(self) -> LineRequest:
        if self.number > limits.BATCH_PHYSICAL_LINES:
            message = f"The file has over {limits.BATCH_PHYSICAL_LINES:,} lines, counting blank ones."
            raise UnreadableFile(message, code="too_many_lines")
        if len(self.content) > limits.REQUEST_BYTES:
            message = f"The line is over {limits.REQUEST_BYTES // limits.MB} MB. Upload a large document as a file."
            raise UnreadableFile(message, code="line_too_large")
        try:
            text = self.content.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            message = "This is not UTF-8; UTF-16 or a Windows code page is the usual cause. Save the file as UTF-8."
            raise UnreadableFile(message, code="invalid_encoding")
        if not text.startswith("{") or text == "{":
            raise RequestError("Each line must hold one whole JSON object, with no array around.", code="invalid_json")
        try:
            return validate(LineRequest, jsontext.parse_strict(text, "The line"))
        except RequestError as error:
            # The parser counts from this line, not from the top of the file.
            message = error.message.replace(": line 1 column ", " at column ")
            raise RequestError(message, param=error.param, code=error.code) from None


def lines_in(pieces: Iterable[bytes], *, number: int = 0, offset: int = 0) -> Iterator[Line]:
    """The lines that are not blank. `pieces` may be cut anywhere, and begin at `offset`, after line `number`."""
    for content in _split(pieces):
        number, offset = number + 1, offset + len(content)
        past_a_limit = number > limits.BATCH_PHYSICAL_LINES or len(content) > limits.REQUEST_BYTES
        if past_a_limit or content.decode("utf-8-sig", "replace").strip():
            yield Line(number, offset, content)


def _split(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in filter(None, pieces):
        # The last is held back even if it has an end, as that may be the first half of CR LF.
        *whole, rest = (rest + piece).splitlines(keepends=True)
        yield from whole
        if len(rest) > limits.REQUEST_BYTES:
            break
    yield rest


def repeated_id(custom_id: str, first_line: int) -> RequestError:
    message = f"custom_id: {custom_id[:64]!r} is also on line {first_line}. Each line needs its own."
    return RequestError(message, param="custom_id", code="duplicate_custom_id")
