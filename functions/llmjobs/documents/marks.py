"""How text shows what a page shows by its layout. PDF and DOCX use the same marks and the same notes."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

UNKNOWN = "\ufffd"
TICKED, UNTICKED = "☒", "☐"
RAISED, LOWERED = "^", "_"
PICTURE = "[Picture]"

COMMENTS_NOTE = "comments were left out."
HIDDEN_NOTE = "hidden text was left out."
MAYBE_HIDDEN_NOTE = "some text that may not be visible on the page was kept."
REDLINE_NOTE = "coloured or underlined text, which may be a redline's insertions, reads as plain text."
UNKNOWN_NOTE = f"some characters could not be read, and were replaced by {UNKNOWN}."

# These mean the same on the line as above it.
_SELF_EVIDENT = re.compile(r"[®™©℠°*†‡\u2032\u2033¹²³⁰-⁹]+")
_ORDINAL = re.compile(r"st|nd|rd|th")


class Piece(NamedTuple):
    text: str
    struck: bool = False
    # RAISED, LOWERED or nothing.
    shift: str = ""


def marked(pieces: Iterable[Piece]) -> str:
    """The pieces as one text, such as `10^6`, `H_{2}O` or `~~30~~60 days`."""
    texts = []
    for struck, stretch in groupby((piece for piece in pieces if piece.text), lambda piece: piece.struck):
        text = _with_shifts(stretch)
        texts.append(_around(text, "~~", "~~") if struck else text)
    return "".join(texts)


def _with_shifts(pieces: Iterable[Piece]) -> str:
    runs = [(shift, "".join(each.text for each in run)) for shift, run in groupby(pieces, lambda piece: piece.shift)]
    texts = []
    for index, (shift, text) in enumerate(runs):
        core = text.strip()
        is_ordinal = index and _ORDINAL.fullmatch(core) and runs[index - 1][1][-1].isdigit()
        if not shift or is_ordinal or _SELF_EVIDENT.fullmatch(core):
            texts.append(text)
            continue
        following = text[len(text.rstrip()) :] + (runs[index + 1][1][:2] if index + 1 < len(runs) else "")
        is_clear = core.isalnum() and not re.match(r"[.,]?\w", following)
        texts.append(_around(text, shift, "") if is_clear else _around(text, shift + "{", "}"))
    return "".join(texts)


def _around(text: str, before: str, after: str) -> str:
    core = text.strip()
    return text.replace(core, f"{before}{core}{after}", 1) if core else text
