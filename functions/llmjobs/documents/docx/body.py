"""The paragraphs and tables of one part: the body, a header or the footnotes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from llmjobs.documents import marks
from llmjobs.documents.docx.drawings import Drawing, diagram_text
from llmjobs.documents.docx.equations import equation_text
from llmjobs.documents.docx.fields import Fields, form_value
from llmjobs.documents.docx.numbering import Numbering
from llmjobs.documents.docx.package import Package
from llmjobs.documents.docx.styles import Look, Styles, is_shaded
from llmjobs.documents.docx.xml import attribute, find, is_on, name_of, value
from llmjobs.documents.marks import Piece
from llmjobs.documents.symbols import as_drawn
from llmjobs.documents.tables import MOST_COLUMNS, Cell, Table
from llmjobs.documents.unreadable import Unreadable, check_length

TRACKED = "tracked changes were accepted."
_REMOVED = frozenset(("del", "moveFrom", "cellDel"))
_CHANGES = _REMOVED | {"ins", "moveTo", "cellIns"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_DRAWINGS = ("drawing", "pict", "object", "contentPart")
_REFERENCES = ("footnoteReference", "endnoteReference", "commentReference")
_WRITTEN = ("t", "sym", "fldChar", "instrText", *_CHARACTERS)
_IN_A_RUN = frozenset(("rPr", "ruby", "txbxContent", *_WRITTEN, *_DRAWINGS, *_REFERENCES))
_IN_A_PARAGRAPH = frozenset(("pPr", "r", "oMath"))
_BLOCKS = frozenset(("p", "tbl", "altChunk", "sectPr", "tcPr", "oMath"))


@dataclass
class Findings:
    """What the parts of a document share, and what reading them has turned up."""

    package: Package
    styles: Styles
    numbering: Numbering
    has_backdrop: Callable[[], bool]
    on_section: Callable[[Element], None]
    notes: dict[str, None] = field(default_factory=dict)
    # The number of each footnote and endnote, by its kind and id.
    cited: dict[tuple[str, str | None], int] = field(default_factory=dict)
    characters: int = 0
    square_inches_left_out: float = 0
    has_struck_text: bool = False
    has_coloured_or_underlined_text: bool = False


@dataclass
class _Paragraph:
    properties: Element | None = None
    style: str | None = None
    pieces: list[Piece] = field(default_factory=list)
    # The text of its text boxes, which follows it.
    boxes: list[str] = field(default_factory=list)
    fields: Fields = field(default_factory=Fields)


class BodyReader:
    def __init__(self, findings: Findings, part: str) -> None:
        self._found, self._part = findings, part
        self.stream = findings.package.stream(part)
        # The properties of each cell and text box that is open. Either may have a colour of its own.
        self._enclosures: list[list[Element]] = []
        self._open_links = 0

    def blocks(self, parent: Element, cell_properties: list[Element] | None = None) -> Iterator[str]:
        carried = ""
        for name, element in self._within(parent, _BLOCKS):
            found = []
            if name == "p":
                paragraph = self._paragraph(element)
                text, carried = self._ended(paragraph, carried)
                found = [text, *paragraph.boxes]
            elif name == "tbl":
                found, carried = [carried, "\n".join(self._rows(element))], ""
            elif name == "oMath":
                found = [self._equation(element)]
            elif name == "sectPr":
                self._found.on_section(self.stream.whole(element))
            elif name == "altChunk":
                raise Unreadable("holds imported content that Word has yet to convert. Open it in Word and save it.")
            elif cell_properties is not None:
                cell_properties.append(self.stream.whole(element))
            yield from (block for block in found if block.strip())
        if carried.strip():
            yield carried.strip()

    def _within(self, parent: Element, names: frozenset[str]) -> Iterator[tuple[str, Element]]:
        """Those with these names, through whatever wraps them: insertions, content controls, links and the like."""
        chosen = False
        for name, element in self.stream.children(parent):
            if name in names:
                yield name, element
                continue
            if name in _CHANGES:
                self._note(TRACKED)
            if not (chosen or name in _REMOVED or name.endswith("Pr")):
                self._open_links += name == "hyperlink"
                yield from self._within(element, names)
                self._open_links -= name == "hyperlink"
                # A choice's siblings hold the same content, for other versions of Word.
                chosen = name == "Choice"

    def _ended(self, paragraph: _Paragraph, carried: str) -> tuple[str, str]:
        """The paragraph's text, and what it carries on into the next."""
        properties, text = paragraph.properties, carried + marks.marked(paragraph.pieces)
        end = find(properties, "rPr")
        # A paragraph whose end was deleted runs on into the next, and takes no number.
        if self._is_removed(end):
            return "", text
        if (section := find(properties, "sectPr")) is not None:
            self._found.on_section(section)
        label, text = self._found.numbering.next_label(properties), text.strip()
        if label and (look := self._found.styles.look(paragraph.style, end)).vanish and not text:
            return "", ""
        if label and (look.strike or look.dstrike):
            label = marks.marked([Piece(label, struck=True)])
        return f"{label} {text}" if label else text, ""

    def _rows(self, element: Element) -> Iterator[str]:
        table, size = Table(), 0
        for _, row in self._within(element, frozenset(("tr",))):
            properties, cells = None, []
            for name, each in self._within(row, frozenset(("trPr", "tc"))):
                if name == "trPr":
                    properties = self.stream.whole(each)
                elif not self._is_removed(properties) and (cell := self._cell(each)):
                    cells.append(cell)
            if cells and not (is_on(properties, "hidden") and not any(cell.text for cell in cells)):
                line = table.line(cells, min(MOST_COLUMNS, int(value(properties, "gridBefore") or 0)))
                check_length(size := size + len(line))
                yield line

    def _cell(self, element: Element) -> Cell | None:
        found: list[Element] = []
        text = "\n".join(self._enclosed_blocks(element, found))
        if not found:
            return Cell(text)
        if self._is_removed(found[0]):
            return None
        columns = max(1, min(MOST_COLUMNS, int(value(found[0], "gridSpan") or 1)))
        down, across = find(found[0], "vMerge"), find(found[0], "hMerge")
        return Cell(text, columns, *(each is not None and value(each) != "restart" for each in (down, across)))

    def _enclosed_blocks(self, element: Element, cell_properties: list[Element] | None = None) -> list[str]:
        self._enclosures.append([] if cell_properties is None else cell_properties)
        blocks = list(self.blocks(element, cell_properties))
        self._enclosures.pop()
        return blocks

    def _is_removed(self, properties: Element | None) -> bool:
        changes = () if properties is None else _CHANGES.intersection(map(name_of, properties))
        if changes:
            self._note(TRACKED)
        return not _REMOVED.isdisjoint(changes)

    def _paragraph(self, element: Element) -> _Paragraph:
        paragraph = _Paragraph()
        for name, each in self._within(element, _IN_A_PARAGRAPH):
            if name == "r":
                self._run(each, paragraph)
            elif name == "pPr":
                paragraph.properties = self.stream.whole(each)
                paragraph.style = value(each, "pStyle")
            elif text := self._equation(each):
                # An equation must not run into a figure beside it, or into the one before.
                glued = paragraph.pieces and paragraph.pieces[-1].text[-1:].isalnum()
                paragraph.pieces += [Piece(" " if glued else ""), Piece(text)]
        return paragraph

    def _equation(self, element: Element) -> str:
        if not _CHANGES.isdisjoint(map(name_of, self.stream.whole(element).iter())):
            self._note(TRACKED)
        return self._counted(equation_text(element))

    def _run(self, run: Element, paragraph: _Paragraph) -> None:
        look = None
        for name, element in self._within(run, _IN_A_RUN):
            if name == "rPr":
                look = self._found.styles.look(paragraph.style, self.stream.whole(element))
                continue
            look = look or self._found.styles.look(paragraph.style, None)
            if name == "ruby":
                self._ruby(element, paragraph)
            elif name == "txbxContent":
                paragraph.boxes += self._enclosed_blocks(element)
            elif name in _DRAWINGS or name in _REFERENCES:
                if look.vanish:
                    self._note(marks.HIDDEN_NOTE)
                else:
                    mark = self._drawing(element, paragraph) if name in _DRAWINGS else self._reference(element)
                    paragraph.pieces.append(Piece(mark, look.strike or look.dstrike))
            elif text := self._characters(name, self.stream.whole(element), look, paragraph.fields):
                self._add(text, look, paragraph)

    def _characters(self, name: str, element: Element, look: Look, fields: Fields) -> str:
        if name == "fldChar":
            return form_value(element) + fields.passed(attribute(element, "fldCharType"))
        if name == "instrText" or fields.in_instruction:
            fields.instruct(element.text or "")
            return ""
        if name == "sym":
            code = int(attribute(element, "char") or "0", 16)
            is_character = 0x20 <= code < 0xD800 or 0xE000 <= code <= 0xFFFF
            return as_drawn(chr(code), attribute(element, "font") or "") if is_character else marks.UNKNOWN
        return as_drawn(element.text or "", look.font) if name == "t" else _CHARACTERS[name]

    def _add(self, text: str, look: Look, paragraph: _Paragraph) -> None:
        may_blend_in = look.white and not self._is_on_colour(look, paragraph)
        if text.strip() and (look.vanish or (may_blend_in and not (self._enclosures or self._found.has_backdrop()))):
            self._note(marks.HIDDEN_NOTE)
        elif not look.vanish:
            struck = look.strike or look.dstrike
            paragraph.pieces.append(Piece(self._counted(text), struck, look.aligned or look.moved))
            if text.strip():
                self._watch_for_redline(look)
                if may_blend_in:
                    self._note(marks.MAYBE_HIDDEN_NOTE)

    def _is_on_colour(self, look: Look, paragraph: _Paragraph) -> bool:
        cells = (properties for enclosure in self._enclosures for properties in enclosure)
        return look.shaded or is_shaded(paragraph.properties) or any(map(is_shaded, cells))

    def _watch_for_redline(self, look: Look) -> None:
        """Colour or underlining alone is common, and counts only in a document that also strikes text out."""
        found = self._found
        if look.strike or look.dstrike:
            found.has_struck_text = True
        elif not self._open_links:
            found.has_coloured_or_underlined_text |= look.coloured or look.underlined
            if look.coloured and look.underlined:
                self._note(marks.REDLINE_NOTE)
        if found.has_struck_text and found.has_coloured_or_underlined_text:
            self._note(marks.REDLINE_NOTE)

    def _ruby(self, element: Element, paragraph: _Paragraph) -> None:
        """A word with its pronunciation above it."""
        parts = {name: self._paragraph(each).pieces for name, each in self.stream.children(element)}
        paragraph.pieces += [*parts.get("rubyBase", ()), Piece("("), *parts.get("rt", ()), Piece(")")]

    def _reference(self, element: Element) -> str:
        kind, cited = name_of(element).removesuffix("Reference"), self._found.cited
        if kind == "comment":
            self._note(marks.COMMENTS_NOTE)
            return ""
        return f"[^{cited.setdefault((kind, attribute(element, 'id')), len(cited) + 1)}]"

    def _drawing(self, element: Element, paragraph: _Paragraph) -> str:
        drawing = Drawing(name_of(element))
        boxes = list(self._boxes(element, drawing))
        if drawing.hidden:
            self._note(marks.HIDDEN_NOTE)
            return ""
        for link in drawing.diagrams:
            part = self._found.package.related(self._part, "diagramData").get(link, "")
            boxes.append(self._counted(diagram_text(self._found.package.tree(part))))
        paragraph.boxes += [*map(self._counted, drawing.lettering), *boxes]
        if drawing.left_out is None:
            return ""
        self._note(drawing.left_out.note)
        self._found.square_inches_left_out += 0 if boxes else drawing.square_inches
        return drawing.left_out.mark

    def _boxes(self, parent: Element, drawing: Drawing) -> Iterator[str]:
        for name, element in self.stream.children(parent):
            if name == "txbxContent":
                yield from self._enclosed_blocks(element)
            elif name != "Fallback":
                drawing.see(name, element)
                yield from self._boxes(element, drawing)

    def _counted(self, text: str) -> str:
        self._found.characters += len(text.strip())
        check_length(self._found.characters)
        return text

    def _note(self, note: str) -> None:
        self._found.notes[note] = None
