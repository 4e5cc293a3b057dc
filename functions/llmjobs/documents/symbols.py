"""Fonts that draw other characters than their codes say: in Symbol, the code of "m" is a µ."""

import re
from functools import lru_cache

from llmjobs.documents.marks import UNKNOWN


def _from(first: int, characters: str) -> dict[int, str]:
    return dict(enumerate(characters, first))


_SYMBOL = (
    _from(0x20, " !∀#∃%&∋()*+,-./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}~")
    | _from(0xA0, "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪")  # noqa: RUF001
    | _from(0xF1, "⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭")
)
# Of the picture fonts, these are the boxes, ticks, bullets and arrows.
_WINGDINGS = (
    _from(0x6C, "●❍■☐☐☐☐⬧⧫◆❖⬥☒")
    | _from(0xFB, "✗✓☒☑")
    | _from(0xDF, "←→↑↓")
    | _from(0x4A, "☺😐☹")
    | {0x20: " ", 0x28: "☎", 0x2A: "✉", 0x9F: "•", 0xA1: "○", 0xA7: "▪", 0xA8: "☐", 0xAB: "★", 0xD8: "➢", 0xE8: "→"}
)
_FONTS = {
    "symbol": _SYMBOL,
    "wingdings": _WINGDINGS,
    "wingdings2": _from(0x4F, "✗✓☒☑☒☒") | {0x20: " ", 0x97: "•", 0xA3: "☐"},
    "wingdings3": {0x20: " "},
    "webdings": {0x20: " ", 0x61: "✓", 0x63: "☐", 0x72: "✗"},
}
# A PDF names a font as in "ABCDEF+SymbolMT" or "Wingdings-Regular".
_NAME = re.compile(r"(?:[a-z]{6}\+)?(symbol|wingdings[23]?|webdings)(?:mt)?(?:[-,].*)?")
# Word stores these fonts' codes either as they are or moved up into the private use area.
_PRIVATE = range(0xF020, 0xF100)
_MEANINGLESS = re.compile("[\ue000-\uf8ff]")


@lru_cache(maxsize=256)
def _table(font: str) -> dict[int, str] | None:
    name = _NAME.fullmatch(font.lower().replace(" ", ""))
    return _FONTS[name[1]] if name else None


def as_drawn(text: str, font: str, *, decoded: bool = False) -> str:
    """The characters that `font` draws for `text`, one for one. If it is `decoded`, signs such as ± are right."""
    if table := _table(font):
        codes = range(0x21, 0x7F if decoded else 0x100)
        return "".join(
            table.get(ord(each) & 0xFF, UNKNOWN) if ord(each) in codes or ord(each) in _PRIVATE else each
            for each in text
        )
    return text if text.isascii() else _MEANINGLESS.sub(UNKNOWN, text)
