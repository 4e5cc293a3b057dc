"""Files and uploads as clients send and see them."""

from typing import Annotated, Literal

from pydantic import Field

from llmjobs import limits
from llmjobs.shapes import Identifier, Input, Output
from llmjobs.wording import worded

FILE_ID = r"file_[0-9a-f]{28}"
Purpose = Literal["user_data", "batch", "assistants", "vision"]


class ExpiresAfter(Input):
    anchor: Literal["created_at"] = "created_at"
    seconds: Annotated[int, Field(ge=limits.HOUR, le=limits.RETENTION_DAYS * limits.DAY)]


class FileDetails(Input):
    filename: Annotated[
        str,
        Field(min_length=1, max_length=limits.FILENAME_CHARS, pattern=r"^[^\x00-\x1f\x7f]+$"),
        worded(f"must have 1 to {limits.FILENAME_CHARS} characters, with no tab, line break or control character"),
    ]
    purpose: Purpose
    expires_after: ExpiresAfter = ExpiresAfter(seconds=limits.FILE_SECONDS)


class UploadRequest(FileDetails):
    bytes: Annotated[int, Field(ge=1)]
    mime_type: Annotated[str, Field(max_length=200, description="Not used: a file's content tells its type.")] = ""


class Completion(Input):
    part_ids: Annotated[list[Identifier], Field(min_length=1, max_length=limits.UPLOAD_PARTS)]
    md5: (
        Annotated[
            str,
            Field(pattern=r"^[0-9A-Fa-f]{32}$", description="Of the whole file, in hex."),
            worded("must be 32 hex digits"),
        ]
        | None
    ) = None


class FileView(Output):
    id: str
    object: Literal["file"] = "file"
    bytes: int
    filename: str
    purpose: str
    status: Literal["processed"] = "processed"
    created_at: int
    expires_at: int


class FileText(Output):
    """The text that a model would get. While `status` is `reading` there is none yet, so ask again."""

    object: Literal["file.text"] = "file.text"
    file_id: str
    status: Literal["reading", "completed"]
    text: str | None = None
    notes: Annotated[list[str], Field(description="How the text differs from the file.")] = []
    characters: Annotated[int | None, Field(description="In the whole text.")] = None
    next_offset: Annotated[int | None, Field(description="The `offset` of the rest, if there is more.")] = None


class UploadView(Output):
    id: str
    object: Literal["upload"] = "upload"
    status: Literal["pending", "completed", "cancelled", "expired"]
    bytes: int
    filename: str
    purpose: str
    file: FileView | None
    created_at: int
    expires_at: int


class PartView(Output):
    id: str
    object: Literal["upload.part"] = "upload.part"
    upload_id: str
    created_at: int


class FileLink(Output):
    """It needs no key, so a browser can save a file of any size from it."""

    object: Literal["file.link"] = "file.link"
    url: str
    expires_at: int


class UploadLink(Output):
    """PUT the whole file to `url`, without your key, and then complete the upload with `part_id` alone."""

    object: Literal["upload.link"] = "upload.link"
    url: str
    part_id: str
    expires_at: int
