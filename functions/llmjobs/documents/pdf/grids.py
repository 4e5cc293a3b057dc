"""Tables that are ruled, as `| a | b |` rows. The lines say which cells are empty or merged, as the text cannot."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise

from llmjobs.documents.pdf.geometry import Box, ByHeight
from llmjobs.documents.pdf.graphics import Graphics
from llmjobs.documents.pdf.spans import TextLayer, TextSpan
from llmjobs.documents.tables import MOST_COLUMNS, Cell, Table

# Lines closer than this many points meet, or are one double line.
_NEAR = 3.5
_MOST_RULES = 20_000
_MOST_ROWS = 300
_FIGURE = re.compile(r"\D{0,4}\d[\d.,' /-]*\D{0,4}")
Place = tuple[int, int]
Writer = Callable[[list[TextSpan]], str]


def with_tables(
    spans: list[TextSpan], graphics: Graphics, fields: list[Box], layer: TextLayer, write: Writer
) -> list[TextSpan]:
    """The spans again, with one in the place of all those of each table. The boxes of a form are no table."""
    for across, down in _networks(graphics):
        area = Box.around(corner for rule in across + down for corner in (rule[:2], rule[2:]))
        xs = _edges([area.left, area.right, *(rule.middle[0] for rule in down)])
        ys = _edges([area.bottom, area.top, *(rule.middle[1] for rule in across)])
        if not (2 < len(xs) <= MOST_COLUMNS and 2 < len(ys) <= _MOST_ROWS) or any(area.shared_area(f) for f in fields):
            continue
        inside = [not span.askew and area.holds(*span.box.middle) for span in spans]
        grid = _Grid(xs, ys, across, down)
        for span in (span for span, is_inside in zip(spans, inside, strict=True) if is_inside):
            for part in layer.words(span) if grid.divides(span.box) else [span]:
                grid.add(part)
        if grid.is_table():
            first = spans[inside.index(True)]
            table = TextSpan("\n".join(grid.lines(write)), area, area.top - first.size, first.size, is_table=True)
            kept = zip(spans, inside, strict=True)
            spans = [table if span is first else span for span, is_inside in kept if span is first or not is_inside]
    return spans


def _networks(graphics: Graphics) -> Iterator[tuple[list[Box], list[Box]]]:
    """Each set of lines that touch one another: those that run across, and those that run down."""
    if len(graphics.uprights) > _MOST_RULES:
        return
    leaders: dict[Box, Box] = {}

    def leader(rule: Box) -> Box:
        while (above := leaders.setdefault(rule, rule)) != rule:
            leaders[rule], rule = leaders[above], above
        return rule

    uprights = dict.fromkeys(graphics.uprights)
    for upright in uprights:
        low, high = upright.bottom - _NEAR, upright.top + _NEAR
        for rule in graphics.rules.between(low, high):
            if low <= rule.top and rule.bottom <= high and rule.gap_to(upright) < _NEAR:
                leaders[leader(rule)] = leader(upright)
    networks: dict[Box, tuple[list[Box], list[Box]]] = defaultdict(lambda: ([], []))
    for rule in list(leaders):
        networks[leader(rule)][rule in uprights].append(rule)
    yield from networks.values()


def _edges(places: list[float]) -> list[float]:
    ordered = sorted(places)
    return ordered[:1] + [place for last, place in pairwise(ordered) if place - last > _NEAR]


class _Grid:
    def __init__(self, xs: list[float], ys: list[float], across: list[Box], down: list[Box]) -> None:
        self._xs, self._ys = xs, ys
        self._rows, self._columns = range(len(ys) - 1), range(len(xs) - 1)
        self._spans: dict[Place, list[TextSpan]] = defaultdict(list)
        rules: ByHeight[Box] = ByHeight()
        for rule in across + down:
            wide = Box(rule.left - _NEAR, rule.bottom - _NEAR, rule.right + _NEAR, rule.top + _NEAR)
            rules.add(wide, wide)
        # Each square of the grid belongs to the cell whose top left square this names.
        self._cells: dict[Place, Place] = {}
        for row, (top, bottom) in enumerate(pairwise(reversed(ys))):
            for column, (left, right) in enumerate(pairwise(xs)):
                x, y = Box(left, bottom, right, top).middle
                if column and not any(rule.holds(left, y) for rule in rules.near(y)):
                    self._cells[row, column] = self._cells[row, column - 1]
                elif row and not any(rule.holds(x, top) for rule in rules.near(top)):
                    self._cells[row, column] = self._cells[row - 1, column]
                else:
                    self._cells[row, column] = (row, column)

    def divides(self, box: Box) -> bool:
        return self._cell_at(box.left + 1, box.middle[1]) != self._cell_at(box.right - 1, box.middle[1])

    def add(self, span: TextSpan) -> None:
        self._spans[self._cell_at(*span.box.middle)].append(span)

    def is_table(self) -> bool:
        """The grid of a chart has few cells with text in them."""
        rows, columns = ({place[which] for place in self._spans} for which in (0, 1))
        return len(rows) > 1 and len(columns) > 1 and len(self._spans) * 5 >= len(set(self._cells.values()))

    def lines(self, write: Writer) -> Iterator[str]:
        table = Table()
        for row in self._rows:
            runs = [(cell, len(list(run))) for cell, run in groupby(self._cells[row, each] for each in self._columns)]
            own = [self._spans.get(cell, []) if cell[0] == row else [] for cell, _ in runs]
            texts = [write(spans).replace("\n\n", "\n") for spans in own]
            for line in _line_by_line(own, write) if _holds_several_rows(texts) else [texts]:
                cells = [Cell(text, width, cell[0] < row) for text, (cell, width) in zip(line, runs, strict=True)]
                yield table.line(cells, 0)

    def _cell_at(self, x: float, y: float) -> Place:
        row = len(self._rows) - bisect(self._ys, y, 1, len(self._rows))
        return self._cells[row, bisect(self._xs, x, 1, len(self._columns)) - 1]


def _holds_several_rows(texts: list[str]) -> bool:
    """An invoice or a statement often has no lines between its items."""
    tall = [lines for text in texts if len(lines := text.split("\n")) > 1]
    has_figures = any(all(map(_FIGURE.fullmatch, lines)) for lines in tall)
    lists = sum(len(lines) > 3 and len(" ".join(lines).split()) < 3 * len(lines) for lines in tall)
    return len(tall) > 1 and (has_figures or lists > 1)


def _line_by_line(cells: list[list[TextSpan]], write: Writer) -> Iterator[list[str]]:
    heights = _edges([span.baseline for spans in cells for span in spans])
    rows: list[list[list[TextSpan]]] = [[[] for _ in cells] for _ in heights]
    for column, spans in enumerate(cells):
        for span in spans:
            rows[bisect(heights, span.baseline) - 1][column].append(span)
    return ([write(spans) for spans in row] for row in reversed(rows))
