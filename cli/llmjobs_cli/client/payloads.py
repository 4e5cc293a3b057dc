"""Submissions that the client rewrites: those with documents or a limit, and those too large for one request."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from llmjobs import limits
from llmjobs.files.schemas import FILE_ID
from llmjobs.jobs.schemas import JobView
from llmjobs.protocols.endpoints import CHAT, MESSAGES, RESPONSES
from llmjobs.protocols.format import Format
from llmjobs.protocols.openai.answer_limits import chat_limit_field
from llmjobs.protocols.registry import FORMATS
from llmjobs_cli.client.files import Files, Source
from llmjobs_cli.client.transport import encoded
from llmjobs_cli.errors import ApiError, CommandError

Body = dict[str, Any]


def with_documents(files: Files, body: Body, documents: Sequence[Source], reuse_key: str | None) -> Body:
    shapes = _format_in(body).parts
    if "model" not in body or "prompt" not in body or shapes is None:
        raise CommandError("Documents go with a model and a prompt, in a chat, Responses or Messages call.")
    ids = [
        each if isinstance(each, str) and re.fullmatch(FILE_ID, each) else files.upload(each, reuse_key=reuse_key).id
        for each in documents
    ]
    return _in_long_form(body, [*map(shapes.file, ids), shapes.text(body["prompt"])])


def answer_limit(body: Body, max_tokens: int) -> Body:
    """The payload's field that limits the answer, under the name that the endpoint and the model know."""
    if "model" not in body or "prompt" not in body or "payload" in body:
        raise CommandError("max_tokens goes with a model and a prompt. A payload has its own limit.")
    if max_tokens < 1:
        raise CommandError("max_tokens must be 1 or more.")
    names: dict[str, str] = {
        CHAT: chat_limit_field(body["model"]),
        RESPONSES: "max_output_tokens",
        MESSAGES: "max_tokens",
    }
    if not (name := names.get(_format_in(body).endpoint)):
        raise CommandError("max_tokens is for a chat, Responses or Messages call.")
    return {name: max_tokens}


def with_settings(body: Body, settings: Body) -> Body:
    whole = body if "payload" in body else _in_long_form(body, body["prompt"])
    return whole | {"payload": whole["payload"] | settings}


def submit_through_file(files: Files, body: Body, send: Callable[[Body], JobView]) -> JobView:
    """With a file in the payload's place, which is then deleted, since the job has its own copy."""
    if "payload" not in body and "model" in body and "prompt" in body:
        body = _in_long_form(body, body["prompt"])
    if "payload" not in body:
        return send(body)  # Something else is too large, and the service says so.
    content = encoded(body["payload"])
    if len(content) > limits.PAYLOAD_FILE_BYTES:
        raise CommandError(
            f"The payload is {len(content):,} bytes; the limit is {limits.PAYLOAD_FILE_BYTES:,}. "
            "Attach large documents as files."
        )
    rest = {name: value for name, value in body.items() if name != "payload"}
    file = files.upload(content, filename="payload.json", expires_in_seconds=limits.HOUR)
    try:
        return send(rest | {"payload_file_id": file.id})
    except ApiError as error:
        if error.code != "idempotency_key_reused":
            raise
    finally:
        _discard(files, file.id)
    # A job that release 0.2 accepted is known only by the id of its file, which was kept under the job's key.
    file = files.upload(content, filename="payload.json", reuse_key=body["idempotency_key"])
    try:
        return send(rest | {"payload_file_id": file.id})
    except CommandError:
        _discard(files, file.id)
        raise


def _discard(files: Files, file_id: str) -> None:
    with suppress(CommandError):
        files.delete(file_id)


def _format_in(body: Body) -> Format:
    if (shape := FORMATS.get(body.get("endpoint") or CHAT)) is None:
        raise CommandError(f"endpoint must be one of {', '.join(FORMATS)}.")
    return shape


def _in_long_form(body: Body, content: str | list[Body]) -> Body:
    payload = _format_in(body).payload_for(body["model"], content)
    return {name: value for name, value in body.items() if name not in ("model", "prompt")} | {"payload": payload}
