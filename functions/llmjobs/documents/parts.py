"""The file parts that are ours to resolve: those that name one of our files, or hold a file themselves."""

from collections.abc import Iterator
from typing import Any

from llmjobs.files.store import is_file_id
from llmjobs.protocols import registry
from llmjobs.protocols.parts import FilePart as FilePart


def file_parts(payload: dict[str, Any]) -> Iterator[FilePart]:
    """Links and providers' ids are left as they are."""
    return (part for part in registry.file_parts(payload) if part.file_id is None or is_file_id(part.file_id))
