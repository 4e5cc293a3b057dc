"""A page's characters, gathered into spans that are each drawn in one go, with their places."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, repeat
from typing import Any

import pypdfium2
from pypdfium2 import raw

from llmjobs.documents.marks import UNKNOWN
from llmjobs.documents.pdf.geometry import TURNS, Box, Matrix
from llmjobs.documents.symbols import as_drawn

# A gap of this many times the font's size sets columns apart.
COLUMN_GAP = 1.5
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_WHITE_SPACE = re.compile(r"\s")
_WORD = re.compile(r"[^\s_]+_*|_+")
# No font's letters are this wide on average, so a wider span has a gap in it.
_WIDEST_LETTERS = 0.62


@dataclass(slots=True)
class TextSpan:
    text: str
    # From a little below the baseline to the top of the capitals.
    box: Box
    baseline: float
    size: float
    # The index of its first character. None for what is not the page's own text, such as a field's value.
    start: int | None = None
    # The address of the text object that draws it.
    source: int = 0
    # What stands between it and the span before: nothing, a space or a line's end.
    before: str = " "
    # It runs in another direction than most of the page.
    askew: bool = False
    painted: bool = True
    struck: bool = False
    # It stands for a whole table, whose rows are its text.
    is_table: bool = False


def _for_each_character(function: Any, result: Any) -> Any:
    """The same function of PDFium's, but taking and giving plain addresses, which is several times as fast."""
    return ctypes.CFUNCTYPE(result, ctypes.c_void_p, ctypes.c_int)(ctypes.cast(function, ctypes.c_void_p).value or 0)


_code = _for_each_character(raw.FPDFText_GetUnicode, ctypes.c_uint)
_source = _for_each_character(raw.FPDFText_GetTextObject, ctypes.c_void_p)
_is_unmapped = _for_each_character(raw.FPDFText_HasUnicodeMapError, ctypes.c_int)


class TextLayer:
    def __init__(self, page: pypdfium2.PdfPage, turn: Matrix | None = None) -> None:
        self._page = page.get_textpage()
        self._handle = self._page.raw
        self._count = self._page.count_chars()
        self._rectangle, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._numbers = [ctypes.c_double() for _ in range(4)]
        self._fonts: dict[int, str] = {}
        # All places are given as they are once the page is turned so that most of its text runs to the right.
        self.turn = turn or self._usual_turn()

    def spans(self) -> Iterator[TextSpan]:
        text, before, end = self._characters(), "\n", 0
        for source, run in groupby(self._each(_source)):
            start, end = end, end + len(list(run))
            piece = text[start:end]
            if not source or piece.isspace():
                before = "\n" if before == "\n" or "\n" in piece else " "
                continue
            core = piece.strip()
            start += piece.index(core[0])
            yield from self._at_gaps(self._span(core, start, source, before or " " * piece[0].isspace()))
            before = " " * piece[-1].isspace()

    def words(self, span: TextSpan) -> list[TextSpan]:
        return self._cut(span, [word.span() for word in _WORD.finditer(span.text)])

    def letters(self, span: TextSpan) -> list[TextSpan]:
        return self._cut(span, [(index, index + 1) for index, each in enumerate(span.text) if each != " "])

    def ink_box(self, index: int) -> Box:
        """Around what a character draws, on the page as it is stored."""
        left, right, bottom, top = self._numbers
        raw.FPDFText_GetCharBox(self._handle, index, left, right, bottom, top)
        return Box(left.value, bottom.value, right.value, top.value)

    def has_own_font(self, span: TextSpan) -> bool:
        return bool(raw.FPDFFont_GetIsEmbedded(_font_of(span.source)) == 1)

    def _each(self, function: Any) -> Iterator[Any]:
        return map(function, repeat(ctypes.addressof(self._handle.contents)), range(self._count))

    def _characters(self) -> str:
        letters = [chr(code) if code <= 0x10FFFF else UNKNOWN for code in self._each(_code)]
        unmapped = [index for index, fault in enumerate(self._each(_is_unmapped)) if fault == 1]
        # PDFium then gives the font's own code, which is right only where the font happens to follow ASCII.
        if unmapped and not _reads_as_ascii("".join(letters[index] for index in unmapped)):
            for index in unmapped:
                letters[index] = " " if letters[index] == " " else UNKNOWN
        # It leaves 2 in the place of a hyphen at a line's end. A soft hyphen that is in a PDF at all is drawn.
        return _CONTROL.sub(UNKNOWN, "".join(letters).replace("\x02", "-").replace("\xad", "-"))

    def _usual_turn(self) -> Matrix:
        sample = range(0, self._count, self._count // 25 + 1)
        drawn = (self._direction(index)[0] for index in sample if not raw.FPDFText_IsGenerated(self._handle, index))
        counts = Counter(round(angle / 90) % 4 for angle in drawn)
        return TURNS[counts.most_common(1)[0][0] if counts else 0]

    def _direction(self, index: int) -> tuple[float, float]:
        """A character's angle in degrees, and its size."""
        matrix = self._matrix
        raw.FPDFText_GetMatrix(self._handle, index, matrix)
        size = raw.FPDFText_GetFontSize(self._handle, index)
        angle = math.degrees(math.atan2(matrix.b * size, matrix.a * size))
        return angle, abs(size) * math.hypot(matrix.c, matrix.d) or 1

    def _span(self, text: str, start: int, source: int, before: str) -> TextSpan:
        angle, size = self._direction(start)
        askew = abs((angle - 90 * TURNS.index(self.turn) + 180) % 360 - 180) > 5
        x, y = self._numbers[:2]
        raw.FPDFText_GetCharOrigin(self._handle, start, x, y)
        baseline = self.turn.point(x.value, y.value)[1]
        box = self._extent(start, start + len(text))
        if not askew and box.height < 2.5 * size:
            box = Box(box.left, baseline - 0.2 * size, box.right, baseline + 0.8 * size)
        text = as_drawn(_WHITE_SPACE.sub(" ", text), self._font_name(source), decoded=True)
        return TextSpan(text, box, baseline, size, start, source, before, askew)

    def _extent(self, start: int, end: int) -> Box:
        found = self._rectangle
        raw.FPDFText_GetLooseCharBox(self._handle, start, found)
        left, bottom, right, top = found.left, found.bottom, found.right, found.top
        if end - start > 1:
            raw.FPDFText_GetLooseCharBox(self._handle, end - 1, found)
            left, bottom = min(left, found.left), min(bottom, found.bottom)
            right, top = max(right, found.right), max(top, found.top)
        return self.turn.box(left, bottom, right, top)

    def _font_name(self, source: int) -> str:
        font = _font_of(source)
        if (address := ctypes.addressof(font.contents)) not in self._fonts:
            name = ctypes.create_string_buffer(128)
            raw.FPDFFont_GetBaseFontName(font, name, len(name))
            self._fonts[address] = name.value.decode("latin-1")
        return self._fonts[address]

    def _at_gaps(self, span: TextSpan) -> list[TextSpan]:
        has_gap = span.box.width > _WIDEST_LETTERS * span.size * len(span.text) and " " in span.text
        return self.words(span) if has_gap else [span]

    def _cut(self, span: TextSpan, places: list[tuple[int, int]]) -> list[TextSpan]:
        if span.start is None or span.askew or len(places) < 2:
            return [span]
        parts = []
        for start, end in places:
            extent = self._extent(span.start + start, span.start + end)
            box = Box(extent.left, span.box.bottom, extent.right, span.box.top)
            before = " " * (span.text[start - 1] == " ") if start else span.before
            parts.append(replace(span, text=span.text[start:end], box=box, start=span.start + start, before=before))
        return parts


def _font_of(source: int) -> Any:
    return raw.FPDFTextObj_GetFont(ctypes.cast(source, raw.FPDF_PAGEOBJECT))


def _reads_as_ascii(codes: str) -> bool:
    """Codes that only number a font's glyphs start from 1, and so seldom fall on the small letters."""
    small = sum("a" <= each <= "z" for each in codes)
    return small * 2 > len(codes) and sum(map(codes.count, "aeiou")) * 4 > small
