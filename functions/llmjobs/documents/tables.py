"""A table's rows as `| a | b |` lines, in which a merged cell stands in each row and column that it belongs to."""

from typing import NamedTuple

MOST_COLUMNS = 63
# A longer cell is a passage of text, not a value, and is given only once.
_REPEATED_CHARS = 200


class Cell(NamedTuple):
    text: str
    columns: int = 1
    joins_above: bool = False
    joins_left: bool = False


class Table:
    def __init__(self) -> None:
        self._above: dict[int, str] = {}

    def line(self, cells: list[Cell], skipped: int) -> str:
        """The next row, which leaves out its first `skipped` columns."""
        texts: dict[int, str] = {}
        column, text = skipped, ""
        for cell in cells:
            if cell.joins_above and column in self._above:
                text = self._above[column] if len(self._above[column]) <= _REPEATED_CHARS else "(as above)"
            elif not cell.joins_left or len(text) > _REPEATED_CHARS:
                text = cell.text.replace("|", "\\|").replace("\n", "<br>")
            texts[column] = text
            # Word also spans columns merely to line up uneven rows, so only those that the row above has count.
            if cell.columns > 1 and len(cells) > 1 and len(text) <= _REPEATED_CHARS:
                texts |= {each: text for each in range(column, column + cell.columns) if each in self._above}
            column += cell.columns
        if len(cells) > 1 or not self._above or cells[0].columns == 1:  # A subheading leaves the columns as they were.
            self._above = texts
        else:
            self._above[skipped] = text
        return f"| {' | '.join(texts.get(each, '') for each in range(column))} |"
