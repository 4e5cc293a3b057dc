"""Putting a form's fields, and what else lies on top of a page, among the page's lines."""

from collections.abc import Sequence

from llmjobs.documents.pdf.annotations import Entry
from llmjobs.documents.pdf.geometry import ByHeight
from llmjobs.documents.pdf.lines import LABEL, Line
from llmjobs.documents.pdf.spans import TextSpan

_ENTRY_POINTS = 10


def with_entries(lines: list[Line], entries: Sequence[Entry]) -> list[Line]:
    """Each entry joins the nearest text in its row. With none, it follows the text above it, under its own name."""
    rows: ByHeight[Line] = ByHeight()
    upright = [line for line in lines if not line.spans[0].askew]
    for line in upright:
        if not line.spans[0].is_table:
            rows.add(line.box, line)
    below: dict[Line | None, list[Line]] = {}
    for entry in sorted(entries, key=lambda entry: (-round(entry.box.top), entry.box.left)):
        box = entry.box
        first_row = box._replace(bottom=max(box.bottom, box.top - 3 * _ENTRY_POINTS))
        nearby = dict.fromkeys(line for y in (first_row.bottom, first_row.middle[1], box.top) for line in rows.near(y))
        row = [line for line in nearby if first_row.bottom - 1 <= line.box.middle[1] <= box.top + 1]
        beside = min(row, key=lambda line: _distance(line, entry), default=None)
        above = None
        if beside is None or beside.box.gap_to(box) > 2 * _ENTRY_POINTS:
            higher = (line for line in upright if line.baseline > box.top - 2)
            above = min(higher, key=lambda line: line.baseline + 2 * max(0, line.box.gap_to(box)), default=None)
            if beside and above and _is_caption(above, entry) and not LABEL.search(beside.text):
                beside = None
        has_label = beside is not None and beside.spans[0].start is not None
        text = _spelt(entry, beside.text if beside and has_label else None, above.text if above else "")
        baseline = beside.baseline if beside else first_row.middle[1] - 0.3 * _ENTRY_POINTS
        span = TextSpan(text, first_row, baseline, beside.size if beside else _ENTRY_POINTS)
        if beside:
            beside.add(span)
        else:
            below.setdefault(above, []).append(added := Line.of(span))
            rows.add(first_row, added)
    return [*below.get(None, ()), *(each for line in lines for each in (line, *below.get(line, ())))]


def _distance(line: Line, entry: Entry) -> float:
    """A label mostly stands before its field, but after its tick box."""
    follows = line.box.left > entry.box.left
    return max(0, line.box.gap_to(entry.box)) + (1000 if follows and not entry.is_tick_box else 0)


def _is_caption(line: Line, entry: Entry) -> bool:
    is_close = line.baseline - entry.box.top < line.size and abs(line.box.left - entry.box.left) < line.size
    return is_close and all(span.start is not None for span in line.spans)


def _spelt(entry: Entry, beside: str | None, above: str) -> str:
    if not entry.is_field:
        return entry.value
    name = entry.tooltip or (entry.name if beside is None else "")
    if name.lower().strip(" :") in (above if beside is None else beside).lower():
        name = ""
    if entry.is_tick_box and not name:
        return entry.value
    return f"[{name.rstrip(':') + ': ' if name else ''}{entry.value or 'blank'}]"
