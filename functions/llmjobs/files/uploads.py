"""Uploads: a file that arrives in parts, or through a link to S3.

What arrives is kept under `uploads/`. Completing copies it to a file, which no link can reach and so none can replace.
"""

from typing import ClassVar, Literal

from llmjobs import limits
from llmjobs.aws.bucket import LINK_SECONDS, Bucket
from llmjobs.aws.records import Key, Listing, Record
from llmjobs.aws.table import Table
from llmjobs.clock import Clock
from llmjobs.errors import Conflict, InvalidField, NotFound, TooLarge
from llmjobs.files.actions import BINARY, file_view, reserve_new, visible_file
from llmjobs.files.joining import Piece, join_objects, list_objects
from llmjobs.files.schemas import Completion, PartView, UploadLink, UploadRequest, UploadView
from llmjobs.files.store import delete_file
from llmjobs.idempotency import Receipt, blank_receipt, filled, once
from llmjobs.ids import new_id
from llmjobs.service import Service
from llmjobs.telemetry import tolerated

_LINKED_PART = "part_whole"


class Upload(Record):
    kind: ClassVar[str] = "upload"

    id: str
    tenant: str
    filename: str
    size: int
    purpose: str
    file_seconds: int
    created_at: float
    state: Literal["pending", "completed", "cancelled"] = "pending"
    file_id: str | None = None
    # When the last of its links expires.
    link_until: float = 0
    swept: bool = False

    @property
    def key(self) -> Key:
        return Key(self.id, self.kind)

    @property
    def folder(self) -> str:
        return f"uploads/{self.id}/"

    @property
    def expires_at(self) -> float:
        return self.created_at + limits.UPLOAD_SECONDS

    @property
    def overdue_at(self) -> float | None:
        """Once no link can write to its folder any more."""
        return None if self.swept else self.expires_at + LINK_SECONDS

    @property
    def gone_at(self) -> float:
        """As long as its file may live, since an idempotency key leads to the file through this row."""
        return self.expires_at + self.file_seconds

    @property
    def listing(self) -> Listing | None:
        return None if self.swept else Listing(self.id, self.tenant)

    def status(self, now: float) -> Literal["pending", "completed", "cancelled", "expired"]:
        return "expired" if self.state == "pending" and now >= self.expires_at else self.state


def create_upload(table: Table, tenant: str, request: UploadRequest, key: str | None) -> Upload:
    if request.bytes > limits.FILE_BYTES:
        raise TooLarge(f"The file is {request.bytes:,} bytes; the limit is {limits.FILE_BYTES:,}.", param="bytes")

    def make(receipt: Receipt | None) -> Upload:
        now = table.clock.now()
        upload = Upload(
            id=new_id(Upload.kind, now),
            tenant=tenant,
            filename=request.filename,
            size=request.bytes,
            purpose=request.purpose,
            file_seconds=request.expires_after.seconds,
            created_at=now,
        )
        return table.commit(upload, *filled(receipt, upload.id, upload.gone_at))

    def find(upload_id: str) -> Upload | None:
        upload = table.get(Upload, Key(upload_id, Upload.kind))
        if upload and upload.file_id:
            return upload if visible_file(table, upload.file_id) else None
        return upload if upload and upload.status(table.clock.now()) == "pending" else None

    return once(table, blank_receipt(f"{tenant}/uploads", key, request.model_dump()), make=make, find=find)


def find_upload(table: Table, tenant: str, upload_id: str) -> Upload:
    upload = table.get(Upload, Key(upload_id, Upload.kind))
    if not upload or upload.tenant != tenant:
        raise NotFound(f"There is no upload {upload_id}.", param="upload_id")
    return upload


def upload_view(table: Table, upload: Upload) -> UploadView:
    file = visible_file(table, upload.file_id) if upload.file_id else None
    return UploadView(
        id=upload.id,
        status=upload.status(table.clock.now()),
        bytes=upload.size,
        filename=file.filename if file else upload.filename,
        purpose=upload.purpose,
        file=file_view(file) if file else None,
        created_at=int(upload.created_at),
        expires_at=int(upload.expires_at),
    )


def add_part(service: Service, upload: Upload, content: bytes) -> PartView:
    now = _while_pending(service.clock, upload)
    if len(content) > upload.size:
        raise InvalidField("data", f"is {len(content):,} bytes, more than the upload's {upload.size:,}")
    part_id = new_id("part", now)
    service.bucket.put(upload.folder + part_id, content, BINARY)
    return PartView(id=part_id, upload_id=upload.id, created_at=int(now))


def make_link(service: Service, upload: Upload) -> UploadLink:
    """The length is signed, so S3 refuses a body of any other."""
    now = _while_pending(service.clock, upload)
    _, upload = service.table.change(upload, lambda row: row.but(link_until=now + LINK_SECONDS))
    _while_pending(service.clock, upload)
    request = {"Bucket": service.bucket.name, "Key": upload.folder + _LINKED_PART, "ContentLength": upload.size}
    url = service.bucket.client.generate_presigned_url("put_object", request, LINK_SECONDS)
    return UploadLink(url=url, part_id=_LINKED_PART, expires_at=int(now) + LINK_SECONDS)


def complete(service: Service, upload: Upload, completion: Completion) -> Upload:
    """It may be repeated. Each try writes a file of its own, and the first to commit wins."""
    if upload.state == "completed":
        return upload
    _while_pending(service.clock, upload)
    parts = _parts_named(service.bucket, upload, completion.part_ids)
    file = reserve_new(service.table, upload.tenant, upload.filename, upload.size, upload.purpose, upload.file_seconds)
    md5 = join_objects(service.bucket, parts, file.object_key)
    if completion.md5 and completion.md5.lower() != md5:
        delete_file(service, file)
        raise InvalidField("md5", f"the parts, in this order, have the checksum {md5}", code="checksum_mismatch")

    def finish(row: Upload) -> Upload:
        return row.but(state="completed", file_id=file.id, filename="") if row.state == "pending" else row

    _, upload = service.table.change(upload, finish, lambda before, after: [file])
    if upload.state != "completed":
        raise _closed(upload, upload.state)
    _erase_parts(service.bucket, upload)
    return upload


def cancel(service: Service, upload: Upload) -> Upload:
    _, upload = service.table.change(upload, lambda row: row.but(state="cancelled") if row.state == "pending" else row)
    if upload.state == "completed":
        raise Conflict(f"Upload {upload.id} is completed. Delete its file instead.", code="upload_closed")
    _erase_parts(service.bucket, upload)
    return upload


def sweep_upload(service: Service, upload: Upload) -> None:
    service.bucket.erase(upload.folder)
    service.table.commit(upload.but(swept=True, filename=""))


def _parts_named(bucket: Bucket, upload: Upload, part_ids: list[str]) -> list[Piece]:
    stored = list_objects(bucket, upload.folder)
    for part_id in part_ids:
        if upload.folder + part_id not in stored:
            raise InvalidField("part_ids", f"{part_id} has not been sent to this upload")
    if len(set(part_ids)) < len(part_ids):
        raise InvalidField("part_ids", "names a part twice")
    parts = [stored[upload.folder + part_id] for part_id in part_ids]
    if (total := sum(part.size for part in parts)) != upload.size:
        reason = f"these parts hold {total:,} bytes, and the upload was made for {upload.size:,}"
        raise InvalidField("part_ids", reason, code="size_mismatch")
    return parts


def _erase_parts(bucket: Bucket, upload: Upload) -> None:
    with tolerated("erase parts", id=upload.id):  # The sweeper erases them too.
        bucket.erase(upload.folder)


def _while_pending(clock: Clock, upload: Upload) -> float:
    now = clock.now()
    if (status := upload.status(now)) != "pending":
        raise _closed(upload, status)
    return now


def _closed(upload: Upload, status: str) -> Conflict:
    return Conflict(f"Upload {upload.id} is {status}. Start a new one.", code="upload_closed")
