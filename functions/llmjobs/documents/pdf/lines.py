"""Spans into lines, in the order in which they are read, with each value beside its label."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from itertools import groupby

from llmjobs.documents.pdf.geometry import Box, ByHeight
from llmjobs.documents.pdf.spans import TextSpan

LABEL = re.compile(r"[:\uff1a][ _.]*$|__$|\.{4}$")
_AMOUNT = re.compile(r"[^\w\s]{0,2} ?\d[\d.,' ]*[^\w\s]{0,2}")
_MARKER = re.compile(r"\(?(?:\d{1,3}(?:\.\d{1,3})*|[A-Za-z]|[ivxIVX]{1,5})[.)]|\d{1,3}(?:\.\d{1,3})+|[^\w\s]")
_MARKER_GAP = 5
_PROSE_CHARS = 30
# In font sizes, from one baseline to the next.
_PASSAGE_GAP = 3


@dataclass(eq=False)
class Line:
    spans: list[TextSpan]
    box: Box
    baseline: float
    size: float

    @classmethod
    def of(cls, span: TextSpan) -> "Line":
        return cls([span], span.box, span.baseline, span.size)

    @property
    def text(self) -> str:
        return "".join(" " * bool(span.before) + span.text for span in self.spans).strip()

    def take(self, other: "Line") -> None:
        first, second = sorted((self, other), key=lambda line: line.box.left)
        before = " " if _MARKER.fullmatch(first.text) and len(first.text) > 1 else "\n"
        self.spans = [*first.spans, replace(second.spans[0], before=before), *second.spans[1:]]
        self.box = self.box._replace(left=first.box.left, right=max(self.box.right, other.box.right))

    def add(self, span: TextSpan) -> None:
        self.spans.append(span)
        self.box = self.box._replace(left=min(self.box.left, span.box.left), right=max(self.box.right, span.box.right))
        if span.size > self.size and span.start is not None:
            self.baseline, self.size = span.baseline, span.size


def gather(spans: list[TextSpan]) -> list[Line]:
    lines: list[Line] = []
    for span in spans:
        if lines and _goes_on(lines[-1].spans[-1], span):
            lines[-1].add(span)
        else:
            lines.append(Line.of(span))
    upright = _with_values_moved([line for line in lines if not line.spans[0].askew])
    return _top_down(upright) + [line for line in lines if line.spans[0].askew]


def _top_down(lines: list[Line]) -> list[Line]:
    """Passages that stand side by side, as columns do, keep the order in which they are drawn. Others go downwards."""
    passages: list[list[Line]] = []
    for line in lines:
        if passages and 0 < passages[-1][-1].baseline - line.baseline < _PASSAGE_GAP * line.size:
            passages[-1].append(line)
        else:
            passages.append([line])
    bands: list[list[int]] = []
    bottom = math.inf
    for index, passage in sorted(enumerate(passages), key=lambda each: -each[1][0].box.top):
        if not bands or (passage[0].box.top <= bottom and not _goes_below(index, bands[-1])):
            bands.append([])
        bands[-1].append(index)
        bottom = min(bottom, passage[-1].box.bottom + 0.2 * passage[-1].size)
    order: list[int] = []
    # A gap that happens to cross two columns does not end them.
    for in_columns, run in groupby(bands, lambda band: len(band) > 1):
        indexes = [index for band in run for index in band]
        order += sorted(indexes) if in_columns else indexes
    return [line for index in order for line in passages[index]]


def _goes_below(index: int, band: list[int]) -> bool:
    """Whether a passage is the end of a column that is longer than the one beside it."""
    return len(band) > 1 and index - 1 in band and index + 1 in band


def _goes_on(last: TextSpan, span: TextSpan) -> bool:
    if last.is_table or span.is_table:
        return False
    if last.askew or span.askew:
        return last.askew and span.askew and span.before != "\n"
    if span.before != "\n" and unicodedata.east_asian_width(span.text[0]) == "W" and last.box.gap_to(span.box) < 0:
        return True  # Written downwards.
    smaller, larger = sorted((last.size, span.size))
    if last.size > 2 * span.size and len(last.text) == 1 and span.before != " ":
        return _is_initial(Line.of(last), Line.of(span))
    is_next = span.box.left > last.box.right - smaller / 2
    return abs(span.baseline - last.baseline) < (0.65 * larger if is_next and larger < 2.5 * smaller else 0.6 * smaller)


def _with_values_moved(lines: list[Line]) -> list[Line]:
    """A page may draw all its labels or its clause numbers first, and the rest later. Columns must stay apart."""
    kept = dict(enumerate(lines))
    earlier: ByHeight[int] = ByHeight()
    labels = [bool(LABEL.search(line.text)) for line in lines]
    for index, line in enumerate(lines):
        if line.spans[0].is_table:
            continue
        row = (other for other in earlier.near(line.baseline + 0.3 * line.size) if other in kept)
        row = (other for other in row if _in_one_row(lines[other], line))
        nearest = min(row, key=lambda other: lines[other].box.gap_to(line.box), default=None)
        if nearest is not None and _leads_into(lines[nearest], line):
            line.take(kept.pop(nearest))
        elif nearest is not None and _belongs(lines, labels, index, nearest):
            lines[nearest].take(kept.pop(index))
            continue
        earlier.add(line.box, index)
    return list(kept.values())


def _in_one_row(first: Line, line: Line) -> bool:
    if _is_initial(first, line):
        return True
    is_level = abs(first.baseline - line.baseline) < 0.5 * min(line.size, first.size)
    return is_level and (first.box.left < line.box.right + line.size or bool(_MARKER.fullmatch(line.text)))


def _is_initial(first: Line, line: Line) -> bool:
    """A capital that is several lines high."""
    is_beside = first.box.bottom < line.baseline < first.box.top and abs(line.box.left - first.box.right) < line.size
    return is_beside and first.size > 2 * line.size and len(first.text) == 1


def _leads_into(first: Line, line: Line) -> bool:
    """Whether `first` is the lesser of the two, and so the one to leave its place in the order."""
    gap = first.box.gap_to(line.box) / line.size
    if first.box.left < line.box.left and gap < _MARKER_GAP and _MARKER.fullmatch(first.text):
        return True
    return _is_initial(first, line) or (gap < 0.5 and len(first.text) < len(line.text))


def _belongs(lines: list[Line], labels: list[bool], index: int, other: int) -> bool:
    line = lines[index]
    gap = lines[other].box.gap_to(line.box) / line.size
    if gap < 0.5:
        return True
    if line.box.left < lines[other].box.left:
        return gap < _MARKER_GAP
    stacked = [
        each
        for each in lines[max(0, index - 1) : index + 2]
        if each is not line and each.box.gap_to(line.box) < 0 and abs(each.baseline - line.baseline) < 1.5 * line.size
    ]
    if _AMOUNT.fullmatch(line.text):
        return not any(len(each.text) > _PROSE_CHARS for each in stacked)
    among_labels = sum(labels[max(0, other - 1) : other + 2]) > 1
    return labels[other] and not labels[index] and (among_labels or not stacked)
