"""`llmjobs files`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from llmjobs import limits
from llmjobs_cli.commands.options import AsJson, Limit, TenantOption, connect, group
from llmjobs_cli.errors import CommandError
from llmjobs_cli.terminal import moment, note, say, say_json, say_records

if TYPE_CHECKING:
    from llmjobs.files.schemas import FileView

app = group("Documents, large payloads, and the files of batches.")

FileId = Annotated[str, Argument(help="The file's id.")]
Purpose = Literal["user_data", "batch", "assistants", "vision"]


@app.command()
def upload(
    paths: Annotated[list[Path], Argument(help="Files of up to 200 MB each.")],
    purpose: Annotated[Purpose, Option(help="A batch's input needs `batch`.")] = "user_data",
    days: Annotated[int, Option(min=1, max=limits.RETENTION_DAYS, help="How long to keep it.")] = (
        limits.FILE_SECONDS // limits.DAY
    ),
    as_json: AsJson = False,
) -> None:
    """Upload files and print their ids."""
    with connect() as client:
        for path in paths:
            file = client.files.upload(path, purpose=purpose, expires_in_seconds=days * limits.DAY)
            if as_json:
                say_json(file)
            else:
                say(file.id)


@app.command("list")
def list_files(
    purpose: Annotated[str | None, Option(help="Such as user_data, batch or batch_output.")] = None,
    tenant: TenantOption = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List files, newest first."""
    with connect() as client:
        say_records(client.files.list(purpose=purpose, tenant=tenant, limit=limit or None), as_json, _row)


@app.command()
def download(
    file_id: FileId,
    out: Annotated[Path | None, Option("--out", "-o", help="By default the file's own name, in this folder.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a file that is there.")] = False,
) -> None:
    """Save a file's content."""
    with connect() as client:
        file = client.files.get(file_id)
        target = out if out and not out.is_dir() else (out or Path()) / _local_name(file)
        if target.exists() and not (force and target.is_file()):
            raise CommandError(f"{target} exists. Name another with --out, or replace it with --force.")
        client.files.download(file_id, target)
    note(f"Saved {target} ({file.bytes:,} bytes).")


@app.command()
def text(
    file: Annotated[str, Argument(help="A file's id, or a path, which is uploaded and deleted again.")],
    as_json: AsJson = False,
) -> None:
    """Show the text that a model would get of a document."""
    with connect() as client:
        if file.startswith("file_") and not Path(file).exists():
            found = client.files.text(file)
        else:
            uploaded = client.files.upload(file, expires_in_seconds=limits.HOUR)
            try:
                found = client.files.text(uploaded.id)
            finally:
                client.files.delete(uploaded.id)
    if as_json:
        say_json(found)
        return
    say(found.text or "")
    for each in found.notes:
        note(f"Note: {each}")


@app.command()
def delete(file_ids: Annotated[list[str], Argument(help="The files' ids.")]) -> None:
    """Erase files. A job that still needs one fails."""
    with connect() as client:
        for file_id in file_ids:
            note(f"Deleted {client.files.delete(file_id).id}.")


def _local_name(file: "FileView") -> str:
    """Whoever uploaded it chose the name, so it may not lead out of the folder, or be a hidden file's."""
    name = re.sub(r'[<>:"|?*]', "_", re.split(r"[/\\]", file.filename)[-1])
    name = "".join(filter(str.isprintable, name)).strip(". ")
    return name if 0 < len(name.encode()) <= 255 else file.id


def _row(file: "FileView") -> dict[str, object]:
    times = {"created": moment(file.created_at), "expires": moment(file.expires_at)}
    return {"id": file.id, "purpose": file.purpose, "bytes": file.bytes, **times, "name": file.filename}
