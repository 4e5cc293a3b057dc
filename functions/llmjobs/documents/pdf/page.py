"""One page: its text, what the text lacks, and whether the text is the page at all."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import pypdfium2
from pypdfium2 import raw

from llmjobs.documents import marks
from llmjobs.documents.pdf.annotations import Entry, read_annotations
from llmjobs.documents.pdf.entries import with_entries
from llmjobs.documents.pdf.fractions import may_show_fraction
from llmjobs.documents.pdf.geometry import Box, Matrix
from llmjobs.documents.pdf.graphics import Graphics
from llmjobs.documents.pdf.grids import with_tables
from llmjobs.documents.pdf.lines import Line, gather
from llmjobs.documents.pdf.redlines import may_show_insertions
from llmjobs.documents.pdf.spans import TextLayer, TextSpan
from llmjobs.documents.pdf.strikes import with_strikes
from llmjobs.documents.pdf.tick_boxes import drawn_tick_boxes
from llmjobs.documents.pdf.visibility import Visibility
from llmjobs.documents.pdf.writing import page_text

SCANNED = "its text lacks the pages that are pictures"
GARBLED = "its text lacks the pages whose fonts do not say which letters they draw"
PICTURES = "pictures or drawings were left out"
RECOGNISED = "some pages are scans, whose text comes from OCR and may have mistakes"
FILES = "the files attached to it were left out"
UNEVEN_ROWS = "a table without ruled lines may have empty cells, so its text may not show which column a value is in"
FRACTIONS = "a stacked fraction may read as two lines"
_NOTICES = {
    SCANNED: "[This page is a picture, whose text could not be read.]",
    GARBLED: "[This page's text could not be read.]",
}

# A scan often carries some real text: a page number, or the stamp of a court or a signing service.
_STAMP_CHARS = 120
_STAMP_LINES = 5
# These are shares of the page.
_STAMP_AREA = 0.06
_MARGIN = 0.12
_NOTED_PICTURES = 0.004
_MARKED_PICTURE = 0.04
_DRAWING_SEGMENTS = 500
# As much ink as a few words make, and as a paragraph does. See `Rendering.strokes`.
_WORDS_OF_INK, _PARAGRAPH_OF_INK = 100, 2500


@dataclass
class Page:
    text: str = ""
    # SCANNED or GARBLED, if the text is not the page.
    lost: str | None = None
    lacks: list[str] = field(default_factory=list)
    has_fields: bool = False


def read_page(document: pypdfium2.PdfDocument, index: int) -> Page:
    page = document[index]
    layer = TextLayer(page)
    graphics, annotations = Graphics(page, layer.turn), read_annotations(page, layer.turn)
    for box in annotations.covers:
        graphics.cover(box)
    visibility = Visibility(page, layer, graphics)
    spans = [part for span in layer.spans() for part in visibility.seen(span)]
    lines = gather(spans)
    pictured = sum(box.shared_area(visibility.area) for box in graphics.pictures) / max(1, visibility.area.area)
    is_recognised = pictured > 0.1 and sum(len(span.text) * (-1 if span.painted else 1) for span in spans) > 0

    found = Page(has_fields=any(entry.is_field for entry in annotations.entries))
    is_filled_in = any(entry.value for entry in annotations.entries)
    if _is_garbled(spans):
        found.lost, spans = GARBLED, []
    elif not is_recognised and _is_picture(lines, pictured, visibility, is_filled_in):
        found.lost = SCANNED
    fields = [entry.box for entry in annotations.entries if entry.is_field]
    entries = annotations.entries + drawn_tick_boxes(spans, fields, graphics, visibility)
    entries += [] if found.lost else _picture_marks(graphics.pictures, spans, visibility.area)
    _read_appearances(document, index, entries, layer.turn)

    written: list[TextSpan] = []

    def write(spans: list[TextSpan], entries: Sequence[Entry] = ()) -> str:
        lines = gather(spans)
        for line in lines:
            line.spans = with_strikes(line.spans, layer, graphics.rules, annotations.strikes)
            written.extend(line.spans)
        return page_text(with_entries(lines, entries), layer)

    shown = [entry for entry in entries if entry.value or entry.is_field]
    inputs = [entry.box for entry in shown if entry.is_field or entry.is_tick_box]
    text = write(with_tables(spans, graphics, inputs, layer, write), shown)
    may_be_redline = may_show_insertions(page, written, graphics, visibility)
    page.close()

    found.text = f"{_NOTICES[found.lost]}\n{text}".strip() if found.lost else text
    is_drawn_on = annotations.has_drawings or any(not (entry.value or entry.is_field) for entry in entries)
    has_pictures = is_drawn_on or pictured > _NOTED_PICTURES or graphics.curve_segments > _DRAWING_SEGMENTS
    lacks = {
        RECOGNISED: is_recognised,
        PICTURES: has_pictures and not (found.lost or is_recognised),
        FILES: annotations.has_files,
        marks.COMMENTS_NOTE: annotations.has_comments,
        marks.HIDDEN_NOTE: visibility.found_hidden,
        marks.MAYBE_HIDDEN_NOTE: not is_recognised and (visibility.kept_suspect or not all(s.painted for s in spans)),
        marks.REDLINE_NOTE: may_be_redline,
        UNEVEN_ROWS: _has_uneven_rows(text),
        FRACTIONS: may_show_fraction(written, graphics.rules),
        marks.UNKNOWN_NOTE: marks.UNKNOWN in text,
    }
    found.lacks = [found.lost] if found.lost else []
    found.lacks += [note for note, holds in lacks.items() if holds]
    return found


def _has_uneven_rows(text: str) -> bool:
    """Whether two lines in a row are both in columns, but not in as many."""
    gaps = (line.count("\t") for line in text.splitlines() if line)
    return any(above and below and above != below for above, below in pairwise(gaps))


def _is_garbled(spans: list[TextSpan]) -> bool:
    letters = "".join(span.text for span in spans).replace(" ", "")
    return letters.count(marks.UNKNOWN) * 2 > len(letters)


def _is_picture(lines: list[Line], pictured: float, visibility: Visibility, is_filled_in: bool) -> bool:
    """Whether the page's content is a scan, or letters drawn as shapes, and its text no more than a stamp."""
    area = visibility.area
    inner = Box(area.left, area.bottom + _MARGIN * area.height, area.right, area.top - _MARGIN * area.height)
    body = [line for line in lines if not line.spans[0].askew and inner.holds(*line.box.middle)]
    characters = sum(len(line.text) for line in lines)
    covered = sum(len(line.text) * line.size**2 / 2 for line in body)
    if characters >= _STAMP_CHARS and (len(body) > _STAMP_LINES or covered > _STAMP_AREA * area.area):
        return False
    if pictured > (0.5 if body else 0.25 if lines else 0.02):
        return True
    if is_filled_in or not visibility.can_render:
        return False
    own_ink = sum(len(line.text) * line.size * 1.5 for line in lines)
    return visibility.rendering.strokes() > own_ink + (_PARAGRAPH_OF_INK if lines else _WORDS_OF_INK)


def _picture_marks(pictures: list[Box], spans: list[TextSpan], area: Box) -> list[Entry]:
    large = [box for box in pictures if box.shared_area(area) > _MARKED_PICTURE * area.area][:20]
    apart = (box for box in large if not any(box.holds(*span.box.middle) for span in spans))
    # With no height, it joins no row of text.
    return [Entry(box._replace(bottom=box.top), marks.PICTURE, is_field=False) for box in apart]


def _read_appearances(document: pypdfium2.PdfDocument, index: int, entries: list[Entry], turn: Matrix) -> None:
    """PDFium reads what annotations draw only once they are flattened, which can spoil the rest of the page."""
    wanted = [entry for entry in entries if entry.go_by_appearance]
    if not wanted:
        return
    page = document[index]
    flattened = raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS
    page.close()
    if not flattened:
        return
    page = document[index]
    layer, graphics = TextLayer(page, turn), Graphics(page, turn)
    added = {source for source, paint in graphics.paints.items() if paint.order > graphics.last_began_at}
    spans = [span for span in layer.spans() if span.source in added]
    for entry in wanted:
        text = " ".join(page_text(gather([span for span in spans if entry.box.holds(*span.box.middle)]), layer).split())
        if text and marks.UNKNOWN not in text:
            entry.value = text
    page.close()
