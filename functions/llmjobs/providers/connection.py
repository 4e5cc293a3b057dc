"""Blocking requests to a provider, on the connections and the event loop that live calls use."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import closing, suppress
from typing import IO, Any, TypeVar

import httpx2

from llmjobs import event_loop, jsontext, limits
from llmjobs.clock import Clock
from llmjobs.outcome import KEY_REFUSED, CannotCall, Outcome, Verdict
from llmjobs.protocols.batch_format import Envelope, HttpCall
from llmjobs.protocols.failures import parsed_or_text
from llmjobs.protocols.interface import Protocol
from llmjobs.protocols.refusals import RemoteError, Trouble, trouble_in_following
from llmjobs.providers.client import Client, was_never_sent
from llmjobs.providers.keys import KeySource
from llmjobs.providers.replies import Reply
from llmjobs.providers.transport import read_error

Result = TypeVar("Result")
Classify = Callable[[Outcome], Trouble]

TOO_LARGE = "reply_too_large"
REQUEST_SECONDS = 30
UPLOAD_SECONDS = 180
_JSON = {"content-type": "application/json"}
_MOST_REDIRECTS = 5
_CHUNK_BYTES = 256 * limits.KB


class Connection:
    """Every method raises RemoteError. `classify` says what a refusal means for the request at hand."""

    def __init__(self, client: Client, protocol: Protocol, key: KeySource, clock: Clock) -> None:
        self._client, self._protocol, self._key_source, self._clock = client, protocol, key, clock

    def read(self, call: HttpCall, classify: Classify = trouble_in_following) -> bytes:
        content = None if call.body is None else jsontext.dump(call.body)
        return _whole(self._open(call, classify, lambda: {"content": content}, _JSON if call.method == "POST" else {}))

    def json(self, call: HttpCall, classify: Classify = trouble_in_following) -> Any:
        return parsed(self.read(call, classify))

    def send_file(self, envelope: Envelope, file: IO[bytes], classify: Classify) -> Any:
        """`file` is read a piece at a time, from its start to where it stands now."""
        size = file.tell()

        def content() -> dict[str, Any]:
            file.seek(0)
            if not envelope.file_name:
                return {"content": _pieces(file)}
            return {"data": envelope.form, "files": [("file", (envelope.file_name, file, "application/jsonl"))]}

        headers = {} if envelope.file_name else _JSON | {"content-length": str(size)}
        return parsed(_whole(self._open(HttpCall("POST", envelope.path), classify, content, headers, UPLOAD_SECONDS)))

    def link_from(self, call: HttpCall, headers: dict[str, str], name: str, classify: Classify) -> str:
        """The address that the reply has in the header of this name."""
        response = self._open(call, classify, lambda: {"content": jsontext.dump(call.body)}, _JSON | headers)
        _whole(response)
        if not (link := _link(response.url, response.headers.get(name, ""))):
            raise unreadable()
        return str(link)

    def send_file_to(self, link: str, file: IO[bytes], headers: dict[str, str], classify: Classify) -> Any:
        """As `send_file`, to a link that carries its own proof of access, and so gets no key."""
        headers = headers | {"content-length": str(file.tell())}
        file.seek(0)
        response = _wait(self._client.send_anonymously("POST", link, headers, content=_pieces(file)), UPLOAD_SECONDS)
        if response.status_code >= 300:
            outcome = self._judge(response, HttpCall("POST", ""), None)
            raise RemoteError(classify(outcome), outcome)
        return parsed(_whole(response))

    def download(self, path: str, start: int) -> Generator[bytes, None, None]:
        """The bytes from `start` on, whether or not the provider honours a range, and wherever it redirects to."""
        # From the byte before, since a range that starts at the very end is refused.
        headers = {"range": f"bytes={start - 1}-", "accept-encoding": "identity"} if start else {}
        response = self._open(
            HttpCall("GET", path), trouble_in_following, dict, headers | {"accept": "*/*"}, follow=True
        )
        skip = min(start, 1) if response.status_code == 206 else start
        with closing(_chunks(response)) as chunks:
            for chunk in chunks:
                if len(chunk) > skip:
                    yield chunk[skip:]
                skip = max(0, skip - len(chunk))

    def _open(
        self,
        call: HttpCall,
        classify: Classify,
        content: Callable[[], dict[str, Any]],
        headers: dict[str, str],
        seconds: float = REQUEST_SECONDS,
        *,
        follow: bool = False,
    ) -> httpx2.Response:
        key = self._key(classify)
        response = _wait(
            self._client.send(call.method, call.path, key, headers, params=call.query or None, **content()), seconds
        )
        if follow:
            response = self._followed(response, headers)
        if response.status_code < 300:
            return response
        outcome = self._judge(response, call, key)
        # The key may have been replaced since it was read. Gemini refuses one with a 400.
        is_bad_key = outcome.code == KEY_REFUSED and outcome.status_code != 403
        if is_bad_key and self._key(classify, since=self._clock.now()) != key:
            return self._open(call, classify, content, headers, seconds, follow=follow)
        raise RemoteError(classify(outcome), outcome)

    def _followed(self, response: httpx2.Response, headers: dict[str, str]) -> httpx2.Response:
        """A link carries its own proof of access. So it gets neither the key nor the headers from the settings."""
        for _ in range(_MOST_REDIRECTS):
            if not (response.has_redirect_location and (link := _link(response.url, response.headers["location"]))):
                break
            event_loop.start(response.aclose()).result()
            response = _wait(self._client.send_anonymously("GET", str(link), headers), REQUEST_SECONDS)
        return response

    def _key(self, classify: Classify, since: float = 0) -> str | None:
        try:
            return self._key_source.read(since=since)
        except CannotCall as error:
            raise RemoteError(classify(error.outcome), error.outcome) from None

    def _judge(self, response: httpx2.Response, call: HttpCall, key: str | None) -> Outcome:
        reply = Reply()
        with suppress(RemoteError):  # Without all of the body, the status still says most of it.
            _wait(read_error(response.aiter_bytes(), reply, key), REQUEST_SECONDS)
        event_loop.start(response.aclose()).result()
        body, now = parsed_or_text(reply.content), self._clock.now()
        return self._protocol.refusal(response.status_code, response.headers, body, endpoint=call.path, now=now)


async def _pieces(file: IO[bytes]) -> AsyncIterator[bytes]:
    while piece := file.read(_CHUNK_BYTES):
        yield piece


def parsed(content: bytes) -> Any:
    try:
        return jsontext.parse_lenient(content)
    except ValueError:
        raise unreadable() from None


def unreadable() -> RemoteError:
    return RemoteError.unknown("unreadable_reply", "The provider's reply was not what its protocol prescribes.")


def _link(url: httpx2.URL, location: str) -> httpx2.URL | None:
    """None if it is no address, or would take answers from an encrypted connection to a plain one."""
    with suppress(httpx2.InvalidURL, ValueError):
        if location and (link := url.join(location)).scheme in ("https", url.scheme):
            return link
    return None


def _whole(response: httpx2.Response) -> bytes:
    async def read() -> bytes:
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > limits.ANSWER_BYTES:
                message = f"The provider's reply has over {limits.ANSWER_BYTES // limits.MB} MB."
                outcome = Outcome(verdict=Verdict.UNUSABLE, code=TOO_LARGE, message=message)
                raise RemoteError(Trouble.UNKNOWN, outcome)
        return bytes(content)

    try:
        return _wait(read(), REQUEST_SECONDS)
    finally:
        event_loop.start(response.aclose()).result()


def _chunks(response: httpx2.Response) -> Generator[bytes, None, None]:
    chunks = response.aiter_bytes()

    # Started on the loop, which then closes it there if it is dropped.
    async def following() -> bytes | None:
        return await anext(chunks, None)

    try:
        while (chunk := _wait(following(), REQUEST_SECONDS)) is not None:
            yield chunk
    finally:
        # Not waited for: a generator that was dropped may be closed on any thread, the loop's own too.
        event_loop.start(response.aclose())


def _wait(work: Awaitable[Result], seconds: float) -> Result:
    async def bounded() -> Result:
        async with asyncio.timeout(seconds):
            return await work

    try:
        return event_loop.start(bounded()).result()
    except (httpx2.HTTPError, OSError) as error:
        if was_never_sent(error):
            outcome = Outcome(verdict=Verdict.BUSY, code="unreachable", message="The provider could not be reached.")
            raise RemoteError(Trouble.TRANSIENT, outcome) from None
        raise RemoteError.unknown("connection_cut", "The provider's reply did not arrive whole.") from None
