"""Arabic and Hebrew, from the order in which a line shows them to the order in which they are read.

A PDF may store such letters in either order, and PDFium turns some words and not others, so only places are trusted.
"""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from itertools import groupby, pairwise

from llmjobs.documents.pdf.geometry import Box
from llmjobs.documents.pdf.spans import COLUMN_GAP, TextSpan

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_SHAPED = re.compile("[\ufb1d-\ufdff\ufe70-\ufefc]+")
_ALEFS = "\u0622\u0623\u0625\u0627"
_LAM = "\u0644"
# Unicode's classes: letters of each direction, digits, what separates digits, signs, and what ends a number.
_CLASSES = {"L": "L", "R": "R", "AL": "R", "EN": "D", "AN": "D", "CS": "s", "ES": "p", "ET": "t"}
_NUMBER = r"t*D+(?:[sp]D+)*t*"
_ARABIC_NUMBER = r"D+(?:sD+)*"
_BRACKETS = {"(": "()", ")": "()", "[": "[]", "]": "[]", "«": "«»", "»": "«»"}


def leans_right_to_left(text: str) -> bool:
    classes = [_CLASSES.get(unicodedata.bidirectional(each)) for each in text]
    return classes.count("R") > classes.count("L")


def in_reading_order(letters: list[TextSpan], page_is_right_to_left: bool) -> list[TextSpan]:
    shown = _left_to_right(letters)
    classes = "".join(_class(each) for each in shown)
    is_arabic = any(unicodedata.bidirectional(each.text[0]) == "AL" for each in shown)
    number = _ARABIC_NUMBER if is_arabic else _NUMBER
    ends = re.sub("[^LR]", "", classes)
    ends = ends[:1] + ends[-1:]
    if ends == "RR" or (ends != "LL" and page_is_right_to_left):
        ordered = _turned(shown, classes, rf"D*L(?:[^R]*[LD])?|{number}")[::-1]
    else:
        ordered = shown
        for stretch in re.finditer(r"R(?:[^L]*R)?", classes):
            start, end = stretch.span()
            ordered[start:end] = _turned(shown[start:end], stretch[0], number)[::-1]
    return _with_brackets(ordered)


def _class(letter: TextSpan) -> str:
    return "n" if letter.start is None else _CLASSES.get(unicodedata.bidirectional(letter.text[0]), "n")


def _turned(letters: list[TextSpan], classes: str, pattern: str) -> list[TextSpan]:
    letters = list(letters)
    for stretch in re.finditer(pattern, classes):
        letters[stretch.start() : stretch.end()] = letters[stretch.start() : stretch.end()][::-1]
    return letters


def _left_to_right(letters: list[TextSpan]) -> list[TextSpan]:
    """Each glyph with its accents, and each space as a span of its own."""
    glyphs: list[tuple[int, TextSpan]] = []
    accents, word = [], 0
    for _, run in groupby(letters, lambda letter: (letter.source, letter.box)):
        parts = list(run)
        word += bool(parts[0].before)
        text = "".join(part.before[:1] * bool(index) + part.text for index, part in enumerate(parts))
        glyph = replace(parts[0], text=text if parts[0].start is None else _spelt(text), before="")
        if all(unicodedata.combining(each) for each in glyph.text):
            accents.append(glyph)
        else:
            glyphs.append((word, glyph))
    by_source: dict[int, list[TextSpan]] = defaultdict(list)
    for _, glyph in glyphs:
        by_source[glyph.source].append(glyph)
    for accent in accents if glyphs else ():
        bases = by_source[accent.source] or [glyph for _, glyph in glyphs]
        x = accent.box.middle[0]
        base = min(bases, key=lambda glyph: max(glyph.box.left - x, x - glyph.box.right))
        base.text += accent.text
        if len(bases) == 1:  # PDFium shares out such a letter's width among its accents.
            base.box = Box.around([base.box[:2], base.box[2:], accent.box[:2], accent.box[2:]])
    glyphs.sort(key=lambda each: each[1].box.middle[0])
    shown = [glyph for _, glyph in glyphs[:1]]
    for (word, glyph), (next_word, following) in pairwise(glyphs):
        gap = (following.box.left - glyph.box.right) / glyph.size
        if gap > (0.1 if word != next_word else 0.3) or None in (glyph.start, following.start):
            space = "\t" if gap > COLUMN_GAP else " "
            shown.append(replace(glyph, text=space, struck=glyph.struck and following.struck))
        shown.append(following)
    return shown


def _spelt(text: str) -> str:
    """One glyph's characters. PDFium reverses those of a ligature along with the rest of its word."""
    if len(text) > 1 and RIGHT_TO_LEFT.search(text) and not (text[0] == _LAM and text[1] in _ALEFS + _LAM):
        text = text[::-1]
    return _SHAPED.sub(lambda shaped: unicodedata.normalize("NFKC", shaped[0]), text)


def _with_brackets(letters: list[TextSpan]) -> list[TextSpan]:
    """Some files give a bracket as it is meant and others as it is drawn, so each pair is made to face inwards."""
    for pair in set(_BRACKETS.values()):
        places = [index for index, letter in enumerate(letters) if letter.text in tuple(pair)]
        for count, index in enumerate(places):
            follows_word = index > 0 and letters[index - 1].text[-1] not in " \t([«"
            precedes_word = index + 1 < len(letters) and letters[index + 1].text[0].isalnum()
            closes = follows_word if follows_word != precedes_word else count % 2
            letters[index].text = pair[closes]
    return letters
