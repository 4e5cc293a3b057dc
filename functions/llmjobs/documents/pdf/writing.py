"""Lines as text: their order within, their gaps, what is raised or lowered, and where a paragraph ends."""

from dataclasses import replace
from itertools import pairwise
from statistics import median_low

from llmjobs.documents.marks import LOWERED, RAISED, Piece, marked
from llmjobs.documents.pdf.direction import RIGHT_TO_LEFT, in_reading_order, leans_right_to_left
from llmjobs.documents.pdf.lines import Line
from llmjobs.documents.pdf.spans import COLUMN_GAP, TextLayer, TextSpan

# Of the usual distance between lines.
_PARAGRAPH_GAP = 1.35
_LONGEST_SHIFTED = 20


def page_text(lines: list[Line], layer: TextLayer) -> str:
    plain = "".join(span.text for line in lines for span in line.spans)
    right_to_left = bool(RIGHT_TO_LEFT.search(plain)) and leans_right_to_left(plain)
    drops = [(above.baseline - line.baseline) / min(above.size, line.size) for above, line in pairwise(lines)]
    usual = median_low([drop for drop in drops if drop > 0.5] or [0])
    tables = [above.spans[0].is_table or line.spans[0].is_table for above, line in pairwise(lines)]
    ends = [
        "\n\n" if table or drop > usual * _PARAGRAPH_GAP else "\n" for drop, table in zip(drops, tables, strict=True)
    ]
    text = "".join(_line_text(line, layer, right_to_left) + end for line, end in zip(lines, [*ends, ""], strict=False))
    # PDFium gives a character beyond the first 65,536 in two halves.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _line_text(line: Line, layer: TextLayer, right_to_left: bool) -> str:
    spans = line.spans
    if spans[0].askew or spans[0].is_table:
        return line.text
    if any(RIGHT_TO_LEFT.search(span.text) for span in spans):
        spans = in_reading_order([letter for span in spans for letter in layer.letters(span)], right_to_left)
        spaces = [""] * len(spans)
    else:
        if any(span.box.left < last.box.right - span.size for last, span in pairwise(spans) if _level(last, span)):
            spans = _by_place([word for span in spans for word in layer.words(span)])
        spaces = ["", *(_space(last, span) for last, span in pairwise(spans))]
    pieces = [Piece("")]
    for span, space, shift in zip(spans, spaces, _shifts(spans), strict=True):
        last = pieces[-1]
        pieces += [
            Piece(space, last.struck and span.struck, shift * (shift == last.shift)),
            Piece(span.text, span.struck, shift),
        ]
    return marked(pieces)


def _level(last: TextSpan, span: TextSpan) -> bool:
    return abs(last.baseline - span.baseline) < 0.7 * max(last.size, span.size)


def _by_place(words: list[TextSpan]) -> list[TextSpan]:
    ordered = sorted(words, key=lambda word: word.box.left)
    return ordered[:1] + [
        word if word.start == (last.start or 0) + len(last.text) else replace(word, before=" ")
        for last, word in pairwise(ordered)
    ]


def _space(last: TextSpan, span: TextSpan) -> str:
    if last.start is None or span.start is None:
        return " "
    gap = (span.box.left - last.box.right) / max(last.size, span.size)
    if gap > COLUMN_GAP:
        return "\t"
    # PDFium ends a line at some raised letters, and knows nothing of a span that was moved here.
    unjudged = span.before == "\n" or not 0 <= span.start - last.start - len(last.text) <= 2
    return " " if span.before == " " or (unjudged and gap > 0.15) else ""


def _shifts(spans: list[TextSpan]) -> list[str]:
    shifts: list[str] = []
    base = None
    for index, span in enumerate(spans):
        shift = _shift(span, base, spans[index - 1]) if base else ""
        # A footnote's own number has nothing before it.
        if not shift and (base is None or base.box.gap_to(span.box) > span.size):
            following = next((each for each in spans[index + 1 : index + 5] if each.size > span.size), None)
            if following and _shift(span, following, spans[index + 1]) == RAISED:
                shift = RAISED
        if not shift and not span.text.isspace():
            base = span
        shifts.append(shift)
    return shifts


def _shift(span: TextSpan, base: TextSpan, neighbour: TextSpan) -> str:
    rise, scale = (span.baseline - base.baseline) / base.size, span.size / base.size
    if not 0.1 < abs(rise) < 0.7 or not span.painted or None in (span.start, base.start):
        return ""
    gap = neighbour.box.gap_to(span.box) / base.size
    is_smaller = 0.4 < scale < 0.92 and gap < 0.6
    is_only_lifted = 0.92 <= scale < 1.02 and rise > 0.25 and gap < 0.15
    if (is_smaller or is_only_lifted) and len(span.text) <= _LONGEST_SHIFTED:
        return RAISED if rise > 0 else LOWERED
    return ""
