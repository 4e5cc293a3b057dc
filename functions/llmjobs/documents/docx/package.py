"""The zip file that holds a DOCX file's parts, and the links between them."""

import posixpath
import re
from io import BytesIO
from typing import IO
from xml.etree.ElementTree import Element, parse
from zipfile import ZipFile

from llmjobs import limits
from llmjobs.documents.docx.xml import XmlStream, children
from llmjobs.documents.unreadable import Unreadable


class Package:
    def __init__(self, content: bytes) -> None:
        self._archive = ZipFile(BytesIO(content))
        self._entries = {entry.filename.replace("\\", "/").lower(): entry for entry in self._archive.infolist()}
        self._unpacked: set[str] = set()
        self._unpacked_bytes = 0
        self._links: dict[tuple[str, str], dict[str, str]] = {}

    def related(self, part: str, kind: str) -> dict[str, str]:
        """The parts of one kind that `part` links to, by the link's id. The package's own links are those of ""."""
        if (part, kind) not in self._links:
            folder, name = posixpath.split(part)
            links = children(self.tree(posixpath.join(folder, "_rels", f"{name}.rels")), "Relationship")
            self._links[part, kind] = {
                link.get("Id", ""): posixpath.normpath(posixpath.join("/", folder, link.get("Target", ""))).lstrip("/")
                for link in links
                if link.get("Type", "").endswith(f"/{kind}")
            }
        return self._links[part, kind]

    def has(self, part: str) -> bool:
        return part.lower() in self._entries

    def tree(self, part: str) -> Element | None:
        return parse(self._open(part)).getroot() if self.has(part) else None

    def stream(self, part: str) -> XmlStream:
        return XmlStream(self._open(part))

    def mentions(self, part: str, pattern: re.Pattern[bytes]) -> bool:
        """Whether a short pattern occurs anywhere in the part's XML."""
        source, tail = self._open(part), b""
        while chunk := source.read(limits.MB):
            if pattern.search(tail + chunk):
                return True
            tail = chunk[-100:]
        return False

    def _open(self, part: str) -> IO[bytes]:
        entry = self._entries[part.lower()]
        # zipfile never gives more than an entry declares, so this stops a zip bomb before it is unpacked.
        if entry.filename not in self._unpacked:
            self._unpacked.add(entry.filename)
            self._unpacked_bytes += entry.file_size
        if self._unpacked_bytes > limits.DOCX_XML_BYTES:
            most = limits.DOCX_XML_BYTES // limits.MB
            raise Unreadable(f"unpacks to over {most} MB of XML. Split it.", "document_too_large")
        if entry.flag_bits & 1:
            raise Unreadable("is protected by a password. Save a copy without one.", "document_encrypted")
        return self._archive.open(entry)
