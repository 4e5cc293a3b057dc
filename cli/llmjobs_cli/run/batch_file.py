"""A batch file as a run's inputs."""

import codecs
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

from llmjobs import limits
from llmjobs.batches.lines import Line, LineRequest, UnreadableFile, lines_in, repeated_id
from llmjobs.errors import InvalidField, RequestError
from llmjobs.protocols import CHAT, Endpoint, format_of
from llmjobs_cli.client import Client
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.inputs import Input, fingerprint
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.run.schema import Shape, shape_of

_ENDPOINTS: dict[str, Endpoint] = {endpoint: endpoint for endpoint in get_args(Endpoint)}
_FAULTS_SHOWN = 20
_LINES_NAMED = 5


class BatchFile:
    """Reads the whole file, and raises if its form is wrong. The service checks the requests themselves."""

    def __init__(self, path: Path, model: str | None = None) -> None:
        self._path, self._override = path, {"model": model} if model else {}
        self.endpoint: Endpoint = CHAT
        self.headings: Sequence[str] = ()
        self.settings: Mapping[str, str] = {"model": model or ""}
        self.items: Sequence[Input] = self._read()

    def requests(self, items: Sequence[Input], client: Client, journal: Journal) -> Iterator[dict[str, Any]]:
        keys = {item.line: item.key for item in items}
        for line in self._lines():
            if line.number in keys:
                try:
                    request = line.request()
                except RequestError:
                    break
                if self._key(request) != keys[line.number]:
                    break
                del keys[line.number]
                yield {"custom_id": request.custom_id, "body": request.body | self._override}
        if keys:
            raise CommandError(f"{self._path} changed while it was being read. Run the command again.")

    def place_of(self, line: int) -> str:
        return f"{self._path}, line {line}"

    def _places(self, lines: Sequence[int]) -> str:
        if len(lines) == 1:
            return self.place_of(lines[0])
        more = f" and {len(lines) - _LINES_NAMED:,} more" if len(lines) > _LINES_NAMED else ""
        return f"{self._path}, lines {', '.join(map(str, lines[:_LINES_NAMED]))}{more}"

    def _read(self) -> list[Input]:
        items: dict[str, Input] = {}
        lines_by_fault: dict[str, list[int]] = {}
        for line in self._lines():
            try:
                item = self._item(line, items)
                items[item.name] = item
            except RequestError as error:
                lines_by_fault.setdefault(error.message, []).append(line.number)
                if isinstance(error, UnreadableFile) or len(lines_by_fault) == _FAULTS_SHOWN:
                    break
        if lines_by_fault:
            faults = (f"{self._places(lines)}: {message}" for message, lines in lines_by_fault.items())
            raise CommandError("\n".join(["The batch file was not sent.", *faults]))
        if not items:
            raise CommandError(f"{self._path} holds no requests.")
        return list(items.values())

    def _item(self, line: Line, earlier: Mapping[str, Input]) -> Input:
        if len(earlier) == limits.BATCH_REQUESTS:
            raise UnreadableFile(f"A batch holds {limits.BATCH_REQUESTS:,} requests at most. Split the file.")
        request = line.request()
        if request.url is not None and request.url not in _ENDPOINTS:
            raise InvalidField("url", f"must be one of {', '.join(_ENDPOINTS)}")
        if request.url and not earlier:
            self.endpoint = _ENDPOINTS[request.url]
        if request.url not in (None, self.endpoint):
            raise InvalidField("url", f"must be the same as on the lines before, {self.endpoint}")
        if request.custom_id in earlier:
            raise repeated_id(request.custom_id, earlier[request.custom_id].line)
        wanted = format_of(self.endpoint).wanted_json(request.body)
        shape = _shared_shape(json.dumps(wanted.schema)) if wanted else None
        return Input(request.custom_id, line.number, self._key(request), shape)

    def _key(self, request: LineRequest) -> str:
        return fingerprint(request.custom_id, self.endpoint, json.dumps(request.body | self._override, sort_keys=True))

    def _lines(self) -> Iterator[Line]:
        try:
            if (size := self._path.stat().st_size) > limits.BATCH_BYTES:
                raise CommandError(f"{self._path} has {size:,} bytes; a batch holds {limits.BATCH_BYTES:,} at most.")
            with self._path.open("rb") as file:
                pieces: Iterator[bytes] = iter(partial(file.read, limits.MB), b"")
                # Windows PowerShell writes UTF-16.
                if not (encoding := json.detect_encoding(file.peek(4)[:4])).startswith("utf-8"):
                    pieces = (text.encode() for text in codecs.iterdecode(pieces, encoding))
                yield from lines_in(pieces)
        except UnicodeError:
            raise CommandError(f"{self._path} is not Unicode text. Save it as UTF-8.") from None
        except OSError as error:
            raise CommandError(f"{self._path} cannot be read: {error.strerror}.") from None


@cache
def _shared_shape(schema: str) -> Shape:
    return shape_of(json.loads(schema))
