"""A file's row and its object.

The row is always there first and goes last, so no crash leaves an object that the sweeper does not know of:
`reserve`, write to `file.object_key`, then `publish`. A row that is never published is erased with its object.
"""

import hashlib
import re
from contextlib import suppress
from typing import ClassVar, Literal

from llmjobs import limits
from llmjobs.aws.bucket import Bucket
from llmjobs.aws.records import ERASING, Key, Listing, Record
from llmjobs.aws.table import Stale, Table
from llmjobs.errors import NotFound
from llmjobs.files.schemas import FILE_ID
from llmjobs.ids import digest, id_floor
from llmjobs.service import Service

ID_PREFIX = "file"
_OUR_ID = re.compile(FILE_ID)
# Longer than an upload may stay open, and than any function may run after that.
_RESERVED_SECONDS = 2 * limits.HOUR


class File(Record):
    kind: ClassVar[str] = "file"

    id: str
    tenant: str
    filename: str
    bytes: int
    purpose: str
    created_at: float
    expires_at: float
    state: Literal["reserved", "ready", "deleted"] = "ready"
    # When the objects of a file that is not ready must be erased.
    erase_at: float | None = None

    @property
    def key(self) -> Key:
        return file_key(self.id)

    @property
    def folder(self) -> str:
        """Holds the content and whatever is derived from it."""
        return f"files/{self.id}/"

    @property
    def object_key(self) -> str:
        return f"{self.folder}content"

    @property
    def overdue_at(self) -> float | None:
        return self.expires_at if self.state == "ready" else self.erase_at

    @property
    def gone_at(self) -> float:
        """A deleted file's row stays, so that publishing it once more cannot bring it back."""
        return self.expires_at

    @property
    def listing(self) -> Listing | None:
        if self.state == "ready":
            return Listing(self.id, self.tenant, self.purpose)
        return Listing(self.id, self.tenant, ERASING, by_owner=False) if self.erase_at else None

    def is_visible(self, now: float) -> bool:
        return self.state == "ready" and now < self.expires_at


def file_key(file_id: str) -> Key:
    return Key(file_id, File.kind)


def is_file_id(value: object) -> bool:
    return isinstance(value, str) and _OUR_ID.fullmatch(value) is not None


def derived_file_id(moment: float, *source: str) -> str:
    """The same id for the same arguments, for a file that a repeated move must not make twice."""
    return id_floor(ID_PREFIX, moment) + digest(*source)[:16]


def find_file(table: Table, tenant: str | None, file_id: str, param: str = "file_id") -> File:
    """A file of `tenant`, or of anyone (None)."""
    file = table.get(File, file_key(file_id)) if is_file_id(file_id) else None
    if not file or tenant not in (None, file.tenant) or not file.is_visible(table.clock.now()):
        raise _missing(file_id, param)
    return file


def read_content(bucket: Bucket, file: File) -> bytes:
    content = bucket.get(file.object_key)
    if content is None:
        raise _missing(file.id, "file_id")
    return content


def sha256_of(bucket: Bucket, file: File) -> str:
    content = hashlib.sha256()
    for piece in bucket.pieces(file.object_key):
        content.update(piece)
    return content.hexdigest()


def reserve(table: Table, file: File) -> File:
    """Call before writing the object. It may be repeated, and each time the writer has two more hours."""
    erase_at = table.clock.now() + _RESERVED_SECONDS
    return _unless_published(table, file.but(state="reserved", erase_at=erase_at))


def publish(table: Table, file: File) -> File:
    """Show a file whose object is written. It may be repeated: the first one stands, even if deleted since.

    To publish in the transaction of another record instead, give it the `File` as a companion (or in `overwrite`).
    """
    return _unless_published(table, file)


def _unless_published(table: Table, file: File) -> File:
    while True:
        found = table.get(File, file.key)
        if found and found.state != "reserved":
            return found
        with suppress(Stale):
            return table.commit(file.but(revision=found.revision if found else "", due_at=None))


def delete_file(service: Service, file: File) -> None:
    """Hide it and erase it. The sweeper erases once more, in case this fails or a worker was saving its text."""
    erase_at = service.clock.now() + 15 * limits.MINUTE
    service.table.change(file, lambda row: row.but(state="deleted", filename="", erase_at=erase_at, due_at=None))
    service.bucket.erase(file.folder)


def erase_when_due(service: Service, file: File) -> None:
    """The sweeper's duty, for a file that has expired, was deleted or was never published."""
    if file.state == "ready":
        delete_file(service, file)
        return
    service.bucket.erase(file.folder)
    service.table.commit(file.but(filename="", erase_at=None))


def _missing(file_id: str, param: str) -> NotFound:
    return NotFound(f"There is no file {file_id[:100]}. It may have been deleted, or have expired.", param=param)
