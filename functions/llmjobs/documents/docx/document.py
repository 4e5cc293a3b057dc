"""A whole document: its body, with the footnotes that it cites and the headers and footers that it shows."""

import re
import zlib
from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element, ParseError
from zipfile import BadZipFile

from llmjobs.documents import marks
from llmjobs.documents.docx.body import BodyReader, Findings
from llmjobs.documents.docx.numbering import Numbering
from llmjobs.documents.docx.package import Package
from llmjobs.documents.docx.styles import Styles
from llmjobs.documents.docx.xml import attribute, children, is_on
from llmjobs.documents.unreadable import NO_TEXT, Unreadable

_MARGINS = ("header", "footer")
# A page's colour, or a shape that text may stand on.
_BACKDROP = re.compile(rb"[:<](?:background|anchor|framePr)[ >]|position:absolute")
_PAGE_SQUARE_INCHES = 54
# With less text than this for each page of pictures, the text is only their captions.
_CAPTION_CHARS = 250
_AS_PDF = 'Save it as a PDF, and use a provider with documents = "native".'


def read_docx(content: bytes) -> tuple[str, list[str]]:
    """The text, and notes on how it differs from the file."""
    try:
        return _Document(Package(content)).read()
    except (BadZipFile, zlib.error, EOFError, ParseError, KeyError, ValueError, NotImplementedError, RecursionError):
        raise Unreadable("is a damaged DOCX file, or was cut short. Save it again from Word.") from None


class _Document:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._main = next(iter(package.related("", "officeDocument").values()), "")
        if not self._main or self._main.startswith(("xl/", "ppt/", "visio/")):
            raise Unreadable("is a spreadsheet, presentation or archive, not a DOCX file.", "document_unsupported")
        styles = self._tree("styles")
        numbering = Numbering(self._tree("numbering"), styles)
        self._found = Findings(package, Styles(styles), numbering, cache(self._has_backdrop), self._on_section)
        self._even_pages_differ = is_on(self._tree("settings"), "evenAndOddHeaders")
        # The link to each header and footer, by the pages that it is for. A section inherits those that it lacks.
        self._margin_links: dict[tuple[str, str], str | None] = {}
        self._has_sections = False
        self._shown: set[str | None] = set()

    def read(self) -> tuple[str, list[str]]:
        blocks = self._blocks(self._main)
        pages_left_out = self._found.square_inches_left_out / _PAGE_SQUARE_INCHES
        blocks += self._footnotes()
        if not self._found.characters:
            raise Unreadable("has no text; it may hold only pictures.", NO_TEXT)
        if pages_left_out > 0.5 and self._found.characters < pages_left_out * _CAPTION_CHARS:
            raise Unreadable(f"is mostly pictures or embedded objects, with little text. {_AS_PDF}", NO_TEXT)
        text = "\n\n".join([*self._margins("header"), *blocks, *self._margins("footer")])
        if (unknown := text.count(marks.UNKNOWN)) * 2 > self._found.characters:
            raise Unreadable(f"is mostly in a font whose characters cannot be read. {_AS_PDF}", NO_TEXT)
        return text, [*self._found.notes, *([marks.UNKNOWN_NOTE] if unknown else [])]

    def _parts(self, kind: str) -> dict[str, str]:
        return {link: part for link, part in self._package.related(self._main, kind).items() if self._package.has(part)}

    def _tree(self, kind: str) -> Element | None:
        return next(map(self._package.tree, self._parts(kind).values()), None)

    def _blocks(self, part: str) -> list[str]:
        body = BodyReader(self._found, part)
        return list(body.blocks(body.stream.root))

    def _footnotes(self) -> Iterator[str]:
        texts = {}
        for kind in ("footnote", "endnote"):
            for part in self._parts(f"{kind}s").values():
                body = BodyReader(self._found, part)
                for _, each in body.stream.children(body.stream.root):
                    if number := self._found.cited.get((kind, attribute(each, "id"))):
                        texts[number] = " ".join(body.blocks(each))
        return (f"[^{number}]: {texts.get(number, '')}" for number in self._found.cited.values())

    def _on_section(self, section: Element) -> None:
        for kind in _MARGINS:
            for each in children(section, f"{kind}Reference"):
                self._margin_links[kind, attribute(each, "type") or "default"] = attribute(each, "id")
        is_used = {"first": is_on(section, "titlePg"), "even": self._even_pages_differ}
        self._shown |= {link for (_, pages), link in self._margin_links.items() if is_used.get(pages, True)}
        self._has_sections = True

    def _margins(self, kind: str) -> list[str]:
        parts = (part for link, part in self._parts(kind).items() if link in self._shown or not self._has_sections)
        texts = dict.fromkeys("\n".join(self._blocks(part)) for part in dict.fromkeys(parts))
        return [f"[{kind.title()}] {text}" for text in texts if text]

    def _has_backdrop(self) -> bool:
        parts = {self._main, *(part for kind in _MARGINS for part in self._parts(kind).values())}
        return any(self._package.mentions(part, _BACKDROP) for part in parts)
