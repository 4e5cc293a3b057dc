"""How a run of text looks, once the document's defaults, its styles and its own settings are put together."""

from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from llmjobs.documents.docx.xml import attribute, children, find, name_of, value
from llmjobs.documents.marks import LOWERED, RAISED

# Set by both a paragraph's style and a run's style, these cancel out.
_TOGGLES = ("vanish", "strike")
_SHIFTS = {"superscript": RAISED, "subscript": LOWERED}
# In half points. Converters nudge whole lines by less than this.
_LEAST_SHIFT = 5


class Look(NamedTuple):
    vanish: bool = False
    strike: bool = False
    dstrike: bool = False
    aligned: str = ""
    moved: str = ""
    font: str = ""
    white: bool = False
    shaded: bool = False
    coloured: bool = False
    underlined: bool = False


class Styles:
    def __init__(self, styles: Element | None) -> None:
        self._styles = {attribute(each, "styleId"): each for each in children(styles, "style")}
        self._defaults = _settings(find(styles, "docDefaults", "rPrDefault", "rPr"))
        usual = (name for name, style in self._styles.items() if _is_default_for_paragraphs(style))
        self._usual = next(usual, None)
        self._looks: dict[tuple[str | None, str | None], Look] = {}

    def look(self, paragraph_style: str | None, properties: Element | None) -> Look:
        key = (paragraph_style or self._usual, value(properties, "rStyle"))
        if (look := self._looks.get(key)) is None:
            outer, inner = map(self._inherited, key)
            toggled = {name: outer[name] != inner[name] for name in _TOGGLES if outer.get(name) and name in inner}
            look = self._looks[key] = Look(**self._defaults | outer | inner | toggled)
        own = _settings(properties)
        return look._replace(**own) if own else look

    def _inherited(self, name: str | None) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        seen = set()
        while name and name not in seen:
            seen.add(name)
            style = self._styles.get(name)
            shading = {"shaded": True} if is_shaded(find(style, "pPr")) else {}
            settings = _settings(find(style, "rPr")) | shading | settings
            name = value(style, "basedOn")
        return settings


def is_shaded(properties: Element | None) -> bool:
    shading = find(properties, "shd")
    fill, pattern = attribute(shading, "fill") or "auto", attribute(shading, "val") or "clear"
    return fill.lower() not in ("auto", "ffffff") or pattern not in ("clear", "nil")


def _is_default_for_paragraphs(style: Element) -> bool:
    return attribute(style, "type") == "paragraph" and attribute(style, "default") in ("1", "true", "on")


def _settings(properties: Element | None) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for each in () if properties is None else properties:
        match name := name_of(each):
            case "vanish" | "strike" | "dstrike":
                settings[name] = value(each) not in ("0", "false", "off")
            case "vertAlign":
                settings["aligned"] = _SHIFTS.get(value(each) or "", "")
            case "position":
                given = value(each) or "0"
                distance = float(given.rstrip("ptincm")) * (2 if given.endswith("pt") else 1)
                settings["moved"] = "" if abs(distance) < _LEAST_SHIFT else RAISED if distance > 0 else LOWERED
            case "rFonts" if font := attribute(each, "asciiTheme") or attribute(each, "ascii"):
                settings["font"] = font
            case "color":
                colour = (value(each) or "auto").upper()
                settings["white"] = colour == "FFFFFF"
                settings["coloured"] = colour != "AUTO" and colour != colour[:2] * 3
            case "u":
                settings["underlined"] = value(each) != "none"
            case "highlight" | "shd" if is_shaded(properties) or (name == "highlight" and value(each) != "none"):
                settings["shaded"] = True
    return settings
