"""What lies on top of a page: form fields, typed-in text, stamps, strike-outs and comments."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pypdfium2
from pypdfium2 import raw

from llmjobs.documents.marks import TICKED, UNTICKED
from llmjobs.documents.pdf.geometry import Box, Matrix

_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICK_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_LETTERED = (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_WATERMARK)
_COMMENTS = (raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_CARET, raw.FPDF_ANNOT_REDACT)
_DRAWN = (
    raw.FPDF_ANNOT_INK,
    raw.FPDF_ANNOT_LINE,
    raw.FPDF_ANNOT_CIRCLE,
    raw.FPDF_ANNOT_POLYGON,
    raw.FPDF_ANNOT_POLYLINE,
)
_PASSWORD = 1 << 13
_LABEL_CHARS = 120


@dataclass
class Entry:
    """A field, or text that was put on the page."""

    box: Box
    value: str
    is_field: bool = True
    is_tick_box: bool = False
    # What it draws says more than its value: a formatted number, a stamp or a signature.
    go_by_appearance: bool = False
    tooltip: str = ""
    name: str = ""


@dataclass
class Annotations:
    entries: list[Entry] = field(default_factory=list)
    strikes: list[Box] = field(default_factory=list)
    covers: list[Box] = field(default_factory=list)
    has_comments: bool = False
    has_drawings: bool = False
    has_files: bool = False


def read_annotations(page: pypdfium2.PdfPage, turn: Matrix) -> Annotations:
    found = Annotations()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        if annotation := raw.FPDFPage_GetAnnot(page, index):
            if not raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
                _add(found, annotation, page.formenv, turn)
            raw.FPDFPage_CloseAnnot(annotation)
    return found


def _add(found: Annotations, annotation: Any, form: Any, turn: Matrix) -> None:
    kind, place = raw.FPDFAnnot_GetSubtype(annotation), raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, place)
    box = turn.box(place.left, place.bottom, place.right, place.top)
    if kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
        return
    contents = _text(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if kind == raw.FPDF_ANNOT_WIDGET:
        if box.area and (entry := _field(annotation, form, box)):
            found.entries.append(entry)
        return
    if kind in _LETTERED:
        is_typed = kind == raw.FPDF_ANNOT_FREETEXT and bool(contents)
        found.entries.append(Entry(box, contents if is_typed else "", is_field=False, go_by_appearance=not is_typed))
    elif kind == raw.FPDF_ANNOT_STRIKEOUT:
        found.strikes += list(_marked_boxes(annotation, turn)) or [box]
    elif kind == raw.FPDF_ANNOT_SQUARE:
        found.covers.append(box)
    found.has_drawings |= kind in _DRAWN
    found.has_files |= kind == raw.FPDF_ANNOT_FILEATTACHMENT
    found.has_comments |= kind in _COMMENTS or (bool(contents) and kind not in _LETTERED)


def _marked_boxes(annotation: Any, turn: Matrix) -> Iterator[Box]:
    quad = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
        corners = [(quad.x1, quad.y1), (quad.x2, quad.y2), (quad.x3, quad.y3), (quad.x4, quad.y4)]
        yield Box.around(turn.point(*corner) for corner in corners)


def _field(widget: Any, form: Any, box: Box) -> Entry | None:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget) if form else -1
    if kind == raw.FPDF_FORMFIELD_PUSHBUTTON:
        return None
    state = _text(raw.FPDFAnnot_GetStringValue, widget, b"AS")
    if kind < 0:
        # Tools that merge files often drop the form and keep its widgets, which still show what was filled in.
        if state:
            return Entry(box, UNTICKED if state == "Off" else TICKED, is_tick_box=True)
        return Entry(box, _text(raw.FPDFAnnot_GetStringValue, widget, b"V"), go_by_appearance=True)
    entry = Entry(box, _text(raw.FPDFAnnot_GetFormFieldValue, form, widget))
    entry.tooltip = _text(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)[:_LABEL_CHARS]
    entry.name = _text(raw.FPDFAnnot_GetFormFieldName, form, widget)[-_LABEL_CHARS:]
    if kind in _TICK_BOXES:
        state = state or _text(raw.FPDFAnnot_GetStringValue, widget, b"V") or "Off"
        entry.value, entry.is_tick_box = UNTICKED if state == "Off" else TICKED, True
    elif kind == raw.FPDF_FORMFIELD_SIGNATURE:
        entry.value, entry.go_by_appearance = "signed" if raw.FPDFAnnot_HasKey(widget, b"V") else "", True
    elif kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        options = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        chosen = (index for index in options if raw.FPDFAnnot_IsOptionSelected(form, widget, index))
        entry.value = ", ".join(_text(raw.FPDFAnnot_GetOptionLabel, form, widget, n) for n in chosen) or entry.value
    elif raw.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD:
        entry.value = "*" * len(entry.value)
    else:
        script = _text(raw.FPDFAnnot_GetFormAdditionalActionJavaScript, form, widget, raw.FPDF_ANNOT_AACTION_FORMAT)
        entry.go_by_appearance = bool(script) or not entry.value
    return entry


def _text(function: Callable[..., int], *arguments: Any) -> str:
    size = function(*arguments, None, 0)
    buffer = (raw.FPDF_WCHAR * (size // 2))()
    function(*arguments, buffer, ctypes.sizeof(buffer))
    return " ".join(bytes(buffer).decode("utf-16-le", "replace").replace("\0", "").split())
