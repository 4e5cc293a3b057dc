"""/v1/files and /v1/uploads"""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from llmjobs import limits
from llmjobs.api.forms import read_form
from llmjobs.api.router import IDEMPOTENCY_KEY, ApiCall, Raw, Router
from llmjobs.aws.bucket import LINK_SECONDS
from llmjobs.aws.indexes import IndexQuery
from llmjobs.documents.file_text import file_text
from llmjobs.files import actions, store, uploads
from llmjobs.files.schemas import (
    Completion,
    FileDetails,
    FileLink,
    FileText,
    FileView,
    PartView,
    Purpose,
    UploadLink,
    UploadRequest,
    UploadView,
)
from llmjobs.files.store import File
from llmjobs.shapes import Deleted, Identifier, Page, Query, TenantName, page_of, validate

router = Router()

_PART_SIZE = f"part_size={limits.REQUEST_BYTES}"
_FOR_LARGER_FILES = (
    f"For up to {limits.FILE_BYTES // limits.MB} MB, use /v1/uploads: `llmjobs files upload`, "
    f"or in the OpenAI SDK `uploads.upload_file_chunked({_PART_SIZE})`."
)
_BINARY = {"type": "string", "format": "binary"}
_EXPIRY_FIELDS = {
    "expires_after[anchor]": {"const": "created_at"},
    "expires_after[seconds]": {"type": "integer", "minimum": limits.HOUR},
}


def _form(required: dict[str, Any], optional: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", "properties": required | optional, "required": list(required)}
    return {"required": True, "content": {"multipart/form-data": {"schema": schema}}}


class FileQuery(Query):
    after: Identifier | None = None
    limit: Annotated[int, Field(ge=1, le=10_000, description=f"A page holds {limits.FILE_PAGE_ITEMS} at most.")] = (
        limits.FILE_PAGE_ITEMS
    )
    order: Literal["asc", "desc"] = "desc"
    purpose: Identifier | None = None
    tenant: TenantName | None = None


class TextQuery(Query):
    offset: Annotated[int, Field(ge=0, le=limits.DOCUMENT_TEXT_BYTES, description="In characters.")] = 0
    limit: Annotated[int, Field(ge=1, le=limits.TEXT_PAGE_CHARS)] = limits.TEXT_PAGE_CHARS


@router.post(
    "/v1/files",
    parameters=[IDEMPOTENCY_KEY],
    requestBody=_form(
        {"file": _BINARY, "purpose": {"enum": list(get_args(Purpose))}},
        {"filename": {"type": "string", "description": "In place of the file's own."}, **_EXPIRY_FIELDS},
    ),
)
def create_file(call: ApiCall) -> FileView:
    """Store a file of up to 4 MB. A larger one goes through /v1/uploads."""
    form, content = read_form(call, "file", _FOR_LARGER_FILES)
    fields: dict[str, Any] = {"filename": form.filename or "upload"}
    expiry: dict[str, Any] = {}
    for name, value in form.fields.items():
        if name in _EXPIRY_FIELDS:
            number = value.isdecimal() and len(value) < 20
            expiry[name.removeprefix("expires_after[").removesuffix("]")] = int(value) if number else value
        else:
            fields[name] = value
    details = validate(FileDetails, fields | ({"expires_after": expiry} if expiry else {}))
    key = call.header("idempotency-key")
    return actions.file_view(actions.create_file(call.service, call.caller.tenant, details, content, key))


@router.get("/v1/files")
def list_files(call: ApiCall, query: FileQuery) -> Page[FileView]:
    """The files of the key's own tenant, newest first. An admin may name another."""
    owner, now = call.scope(query.tenant) or call.caller.tenant, call.service.clock.now()
    purposes = [query.purpose] if query.purpose else []
    index = IndexQuery(call.service.table, File, owner, purposes, oldest_first=query.order == "asc")
    files, has_more = index.page(query.after, min(query.limit, limits.FILE_PAGE_ITEMS), lambda f: f.is_visible(now))
    return page_of([actions.file_view(file) for file in files], has_more=has_more)


@router.get("/v1/files/{file_id}")
def get_file(call: ApiCall, file_id: str) -> FileView:
    """A file's name, size and expiry."""
    return actions.file_view(_find(call, file_id))


@router.get("/v1/files/{file_id}/content", status=302, responses={"302": {"description": "A short-lived link."}})
def get_file_content(call: ApiCall, file_id: str) -> Raw:
    """Redirects to the file's content."""
    call.reply_headers["location"] = actions.download_link(call.service.bucket, _find(call, file_id))
    return Raw()


@router.get("/v1/files/{file_id}/link")
def get_file_link(call: ApiCall, file_id: str) -> FileLink:
    """The link that `content` redirects to, for a client that cannot follow it with its key."""
    url = actions.download_link(call.service.bucket, _find(call, file_id))
    return FileLink(url=url, expires_at=int(call.service.clock.now()) + LINK_SECONDS)


@router.get("/v1/files/{file_id}/text")
def get_file_text(call: ApiCall, file_id: str, query: TextQuery) -> FileText:
    """The text that a model would get of a document, with notes on what it lacks."""
    return file_text(call.service, _find(call, file_id), query.offset, query.limit)


@router.delete("/v1/files/{file_id}")
def delete_file(call: ApiCall, file_id: str) -> Deleted:
    """Erase a file. A job that still needs it fails."""
    store.delete_file(call.service, _find(call, file_id))
    return Deleted(id=file_id, object="file")


@router.post("/v1/uploads", parameters=[IDEMPOTENCY_KEY])
def create_upload(call: ApiCall, body: UploadRequest) -> UploadView:
    """Begin a file of up to 200 MB. Within an hour, send it in parts or through a link, and complete it."""
    upload = uploads.create_upload(call.service.table, call.caller.tenant, body, call.header("idempotency-key"))
    return uploads.upload_view(call.service.table, upload)


@router.post("/v1/uploads/{upload_id}/parts", requestBody=_form({"data": _BINARY}, {}))
def add_upload_part(call: ApiCall, upload_id: str) -> PartView:
    """Add a part of up to 4 MB. Parts may be sent at once, and in any order."""
    upload = _find_upload(call, upload_id)
    _, content = read_form(call, "data", f"Send smaller parts: in the OpenAI SDK, {_PART_SIZE}.")
    return uploads.add_part(call.service, upload, content)


@router.post("/v1/uploads/{upload_id}/link")
def create_upload_link(call: ApiCall, upload_id: str) -> UploadLink:
    """A link that takes the whole file in one PUT, straight to S3."""
    return uploads.make_link(call.service, _find_upload(call, upload_id))


@router.post("/v1/uploads/{upload_id}/complete")
def complete_upload(call: ApiCall, upload_id: str, body: Completion) -> UploadView:
    """Join the parts, in the order given, into a file."""
    return uploads.upload_view(call.service.table, uploads.complete(call.service, _find_upload(call, upload_id), body))


@router.post("/v1/uploads/{upload_id}/cancel")
def cancel_upload(call: ApiCall, upload_id: str) -> UploadView:
    """Give up an upload, and erase its parts."""
    return uploads.upload_view(call.service.table, uploads.cancel(call.service, _find_upload(call, upload_id)))


def _find(call: ApiCall, file_id: str) -> File:
    return store.find_file(call.service.table, call.scope(None), file_id)


def _find_upload(call: ApiCall, upload_id: str) -> uploads.Upload:
    return uploads.find_upload(call.service.table, call.caller.tenant, upload_id)
