"""A folder of documents, and one question about each, as a run's inputs."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.protocols import CHAT, Endpoint
from llmjobs_cli.client import ApiError, Client
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.inputs import Input, fingerprint
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.run.progress import Bar
from llmjobs_cli.run.question import Question
from llmjobs_cli.run.schema import Shape
from llmjobs_cli.terminal import note

READABLE = (".pdf", ".docx", ".txt", ".text", ".md", ".markdown", ".png", ".jpg", ".jpeg", ".gif", ".webp")
# Plainly documents, so each gets a failed row rather than going unnoticed.
TO_CONVERT = (".doc", ".docm", ".dot", ".dotx", ".rtf", ".odt", ".pages", ".wpd", ".tif", ".tiff", ".heic")
# Hidden files, Word's and LibreOffice's lock files, and what Windows and macOS leave in folders.
_CLUTTER = (".", "~$", "__macosx", "thumbs.db", "desktop.ini")
_UPLOADS_AT_ONCE = 4


class Folder:
    """`settings` are what else could change an answer."""

    def __init__(
        self, source: Path, settings: Mapping[str, str], *, shape: Shape | None = None, leave_out: Sequence[Path] = ()
    ) -> None:
        self.settings, self._shape = settings, shape
        self._paths = _documents_in(source, leave_out) if source.is_dir() else [source]
        self._versions: dict[int, str] = {}
        folder = source if source.is_dir() else source.parent
        self.items: Sequence[Input] = [self._item(line, path, folder) for line, path in enumerate(self._paths, 1)]

    def file_ids(self, items: Sequence[Input], client: Client, journal: Journal) -> Iterator[str]:
        """Uploads those that the service does not have."""
        known = journal.uploads()

        def upload(item: Input) -> str:
            if file_id := known.get(self._versions[item.line]):
                # It may have been deleted since, or be about to expire.
                with suppress(ApiError):
                    if client.files.get(file_id).expires_at > time.time() + limits.DAY:
                        return file_id
            path = self._paths[item.line - 1]
            filename = "".join(filter(str.isprintable, path.name))
            return client.files.upload(path, filename=filename).id

        pool = ThreadPoolExecutor(_UPLOADS_AT_ONCE)
        try:
            with Bar("Uploading") as bar:
                for done, (item, file_id) in enumerate(zip(items, pool.map(upload, items), strict=True), 1):
                    journal.note_upload(self._versions[item.line], file_id)
                    bar.show(done, len(items))
                    yield file_id
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def place_of(self, line: int) -> str:
        return str(self._paths[line - 1])

    def _item(self, line: int, path: Path, folder: Path) -> Input:
        relative, content = path.relative_to(folder).as_posix(), ""
        try:
            if not (fault := _fault_of(path)):
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            fault = f"The file cannot be read: {error.strerror}."
        version = self._versions[line] = fingerprint(relative, content)
        return Input(jsontext.repair(relative), line, fingerprint(version, self.settings), self._shape, fault)


class Documents(Folder):
    def __init__(self, source: Path, question: Question, *, leave_out: Sequence[Path] = ()) -> None:
        super().__init__(source, question.settings(), shape=question.shape(), leave_out=leave_out)
        self._question = question
        self.endpoint: Endpoint = CHAT
        self.headings: Sequence[str] = ()

    def requests(self, items: Sequence[Input], client: Client, journal: Journal) -> Iterator[dict[str, Any]]:
        for item, file_id in zip(items, self.file_ids(items, client, journal), strict=True):
            # The number keeps apart two names that are alike once cut short or made valid.
            custom_id = f"{item.line}:{item.name}"[: limits.CUSTOM_ID_CHARS]
            yield {"custom_id": custom_id, "body": self._question.about(file_id)}


def how_to_convert(path: Path) -> str:
    return f"A {path.suffix.lower()} file cannot be read. Save it as PDF or DOCX."


def _fault_of(path: Path) -> str | None:
    size = path.stat().st_size
    if path.suffix.lower() in TO_CONVERT:
        return how_to_convert(path)
    if size > limits.ATTACHED_BYTES:
        return f"The file has {size:,} bytes; a document may have {limits.ATTACHED_BYTES:,} at most."
    return None if size else "The file is empty."


def _documents_in(folder: Path, leave_out: Sequence[Path]) -> list[Path]:
    ours = {path.resolve() for path in leave_out}
    documents, others = list[Path](), list[Path]()
    for path in _files_in(folder):
        if path.resolve() not in ours:
            (documents if path.suffix.lower() in READABLE + TO_CONVERT else others).append(path)
    if others:
        names = ", ".join(str(path.relative_to(folder)) for path in others[:10]) + (", ..." * (len(others) > 10))
        note(f"Left out {len(others):,} that are not documents: {names}")
    if not documents:
        raise CommandError(f"{folder} holds no documents. These kinds are read: {' '.join(READABLE)}")
    if len(documents) > limits.BATCH_REQUESTS:
        raise CommandError(f"{folder} holds {len(documents):,} documents; a run takes {limits.BATCH_REQUESTS:,}.")
    return documents


def _files_in(folder: Path) -> list[Path]:
    """Those of subfolders too, by name. A link to a folder is not followed, but is returned to be reported."""

    def refuse(error: OSError) -> None:
        raise CommandError(f"{error.filename} cannot be read: {error.strerror}.")

    found = list[Path]()
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.lower().startswith(_CLUTTER)]
        found += (Path(parent, name) for name in names if not name.lower().startswith(_CLUTTER))
        found += (path for name in folders if (path := Path(parent, name)).is_symlink())
    return sorted(found, key=lambda path: ([part.casefold() for part in path.parts], path))
