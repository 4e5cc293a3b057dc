"""Word's automatic numbers. The file stores only rules, yet "Section 4.2(b)" means nothing without the numbers."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from llmjobs.documents.docx.xml import attribute, children, find, is_on, value
from llmjobs.documents.symbols import as_drawn

_LEVELS = 9
_TELLING_BULLETS = set("☐☑☒✓✗")
_ROMAN = [(1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl")]
_ROMAN += [(10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")]


class Numbering:
    def __init__(self, numbering: Element | None, styles: Element | None) -> None:
        self._lists = {attribute(each, "numId"): each for each in children(numbering, "num")}
        self._schemes = {attribute(each, "abstractNumId"): each for each in children(numbering, "abstractNum")}
        self._styles = {attribute(each, "styleId"): each for each in children(styles, "style")}
        self._rules: dict[str, tuple[Element | None, dict[int, Element], dict[int, int]]] = {}
        # Lists of one scheme share their counts, unless one says to start again.
        self._counts: dict[Element | None, dict[int, int]] = defaultdict(dict)

    def next_label(self, properties: Element | None) -> str:
        """The label of the next paragraph, which has these properties; empty if it has none."""
        list_id, depth, styles = self._place(properties)
        if list_id is None:
            return ""
        scheme, levels, restarts = self._rules.get(list_id) or self._rules.setdefault(list_id, self._load(list_id))
        if depth is None:
            depth = next((number for number, level in levels.items() if value(level, "pStyle") in styles), 0)
        if (level := levels.get(depth)) is None:
            return ""
        counts = self._counts[scheme]
        for above in range(depth):
            counts.setdefault(above, _start(levels.get(above)))
        counts[depth] = restarts.pop(depth, counts[depth] + 1 if depth in counts else _start(level))
        for below in range(depth + 1, _LEVELS):
            if depth < int(value(levels.get(below), "lvlRestart") or below):
                counts.pop(below, None)
        if value(level, "numFmt") == "bullet":
            bullet = as_drawn(value(level, "lvlText") or "", attribute(find(level, "rPr", "rFonts"), "ascii") or "")
            return "  " * depth + (bullet if bullet in _TELLING_BULLETS else "-")

        def spell(place: re.Match[str]) -> str:
            which = int(place[1]) - 1
            style = value(levels.get(which), "numFmt") or "decimal"
            plain = is_on(level, "isLgl") and style != "decimalZero"
            return _spelt(counts.get(which, _start(levels.get(which))), "decimal" if plain else style)

        return re.sub(r"%([1-9])", spell, value(level, "lvlText") or "")

    def _place(self, properties: Element | None) -> tuple[str | None, int | None, list[str]]:
        """The list and the depth, from the paragraph or else from its style and those that it is based on."""
        layers, names = [properties], []
        name = value(properties, "pStyle")
        while name and name not in names:
            names.append(name)
            layers.append(find(self._styles.get(name), "pPr"))
            name = value(self._styles.get(name), "basedOn")
        list_id, depth = (
            next(filter(None, (value(layer, "numPr", setting) for layer in layers)), None)
            for setting in ("numId", "ilvl")
        )
        return list_id, int(depth) if depth else None, names

    def _load(self, list_id: str) -> tuple[Element | None, dict[int, Element], dict[int, int]]:
        scheme = self._scheme(list_id)
        if linked := value(scheme, "numStyleLink"):
            scheme = self._scheme(value(self._styles.get(linked), "pPr", "numPr", "numId"))
        levels, restarts = {_depth(level): level for level in children(scheme, "lvl")}, {}
        for override in children(self._lists.get(list_id), "lvlOverride"):
            if (level := find(override, "lvl")) is not None:
                levels[_depth(override)] = level
            if start := value(override, "startOverride"):
                restarts[_depth(override)] = int(start)
        return scheme, levels, restarts

    def _scheme(self, list_id: str | None) -> Element | None:
        return self._schemes.get(value(self._lists.get(list_id), "abstractNumId"))


def _depth(element: Element) -> int:
    return int(attribute(element, "ilvl") or 0)


def _start(level: Element | None) -> int:
    return int(value(level, "start") or 0)


def _spelt(number: int, style: str) -> str:
    if style == "none":
        return ""
    if style in ("lowerLetter", "upperLetter") and 0 < number < 1000:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif style in ("lowerRoman", "upperRoman") and 0 < number < 4000:
        text = ""
        for worth, letters in _ROMAN:
            times, number = divmod(number, worth)
            text += letters * times
    else:
        text = f"{number:02}" if style == "decimalZero" else str(number)
    return text.upper() if style.startswith("upper") else text
