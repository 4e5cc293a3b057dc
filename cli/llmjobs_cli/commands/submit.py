"""`llmjobs submit`"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

from llmjobs_cli.commands.jobs import Stream, Timeout, Wait, follow, show_job
from llmjobs_cli.commands.options import (
    AsJson,
    PriorityOption,
    ReferenceOption,
    ReuseOption,
    TagsOption,
    connect,
    tags_in,
)
from llmjobs_cli.errors import CommandError
from llmjobs_cli.terminal import note, say

if TYPE_CHECKING:
    from llmjobs.protocols import Endpoint

STDIN = Path("-")
_FOR_A_DOCUMENT = ", or for a document use --attach"


def submit(
    prompt: Annotated[str | None, Argument(help="By default, read from standard input.")] = None,
    model: Annotated[str | None, Option("--model", "-m", help="A provider's model, or a route.")] = None,
    file: Annotated[Path | None, Option("--file", "-f", help="UTF-8 text to put after the prompt; - is stdin.")] = None,
    attach: Annotated[
        list[str] | None,
        Option("--attach", "-a", metavar="PATH", help="A PDF, DOCX, text or image file, or a file's id. Repeatable."),
    ] = None,
    payload: Annotated[
        Path | None, Option(help="A provider request as JSON, in place of a prompt; - is stdin.")
    ] = None,
    endpoint: Annotated[str | None, Option(help="By default chat completions.")] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="The longest answer to a prompt.")] = None,
    wait: Wait = False,
    stream: Stream = False,
    timeout: Timeout = None,
    priority: PriorityOption = None,
    reuse: ReuseOption = None,
    reference: ReferenceOption = None,
    tags: TagsOption = None,
    webhook_url: Annotated[str | None, Option(help="Gets a signed event when the job ends.")] = None,
    idempotency_key: Annotated[str | None, Option(help="Submitting again with it gives the same job.")] = None,
    metadata: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Kept with the job. Repeatable.")] = None,
    fallback_model: Annotated[list[str] | None, Option(help="Tried if the model cannot answer. Repeatable.")] = None,
    call_timeout: Annotated[int | None, Option(help="Seconds allowed for each call to the provider.")] = None,
    max_attempts: Annotated[int | None, Option(help="Calls to make before giving up.")] = None,
    expires_in: Annotated[int | None, Option(help="Seconds after which an unfinished job fails.")] = None,
    as_json: AsJson = False,
) -> None:
    """Submit a job and print its id, or with --wait or --stream its answer."""
    if payload and (prompt or file or attach or max_tokens):
        raise CommandError(
            "--payload is the whole request, so leave out the prompt, --file, --attach and --max-tokens."
        )
    if not payload and not model:
        raise CommandError("Name a model or a route with --model.")
    with connect() as client:
        job = client.jobs.submit(
            payload=_payload(payload, model) if payload else None,
            model=None if payload else model,
            prompt=None if payload else _prompt(prompt, file),
            attach=attach or (),
            max_tokens=max_tokens,
            endpoint=cast("Endpoint | None", endpoint),
            stream=stream,
            priority=priority,
            reuse=reuse,
            reference=reference,
            tags=tags_in(tags),
            webhook_url=webhook_url,
            idempotency_key=idempotency_key,
            metadata=dict(map(_pair, metadata or ())),
            fallback_models=fallback_model,
            timeout_seconds=call_timeout,
            max_attempts=max_attempts,
            expires_in_seconds=expires_in,
        )
        if wait or stream or timeout is not None:
            note(job.id)
            follow(client, job.id, stream=stream, timeout=timeout, as_json=as_json)
        elif as_json:
            show_job(job, as_json)
        else:
            say(job.id)


def _prompt(prompt: str | None, file: Path | None) -> str:
    if prompt == "-" or (prompt is None and file is None and not sys.stdin.isatty()):
        prompt = read_text(STDIN, _FOR_A_DOCUMENT)
    text = "\n\n".join(part for part in (prompt, file and read_text(file, _FOR_A_DOCUMENT)) if part)
    if not text:
        raise CommandError("Give a prompt: as an argument, with --file, or on standard input.")
    return text


def _payload(file: Path, model: str | None) -> dict[str, Any]:
    from llmjobs.errors import RequestError
    from llmjobs.jsontext import parse_strict

    try:
        payload = parse_strict(read_text(file), str(file))
    except RequestError as error:
        raise CommandError(error.message) from None
    if not isinstance(payload, dict):
        raise CommandError(f"{file} must hold one JSON object.")
    return payload | {"model": model} if model else payload


def read_text(file: Path, other_way: str = "") -> str:
    name = "Standard input" if file == STDIN else file
    try:
        content = sys.stdin.buffer.read() if file == STDIN else file.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except OSError as error:
        raise CommandError(f"{name} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise CommandError(f"{name} is not UTF-8 text. Save it as plain text in UTF-8{other_way}.")
    if not text.strip():
        raise CommandError(f"{name} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip("\n")


def _pair(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals:
        raise CommandError(f"--metadata {word}: write it as NAME=VALUE.")
    return name, value
