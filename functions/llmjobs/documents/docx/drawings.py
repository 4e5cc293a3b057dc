"""Pictures, charts and other objects: what each is, how large, and any words that it is made of."""

import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

from llmjobs.documents.docx.xml import attribute, name_of
from llmjobs.documents.marks import PICTURE


class LeftOut(NamedTuple):
    mark: str
    note: str


_PICTURE = LeftOut(PICTURE, "pictures were left out.")
_CHART = LeftOut("[Chart]", "charts were left out.")
_DIAGRAM = LeftOut("[Diagram]", "diagrams were left out, except for their words.")
_OBJECT = LeftOut("[Embedded object]", "embedded objects, such as spreadsheets or old equations, were left out.")
_KINDS = {"blip": _PICTURE, "imagedata": _PICTURE, "contentPart": _PICTURE, "chart": _CHART, "object": _OBJECT}
_EMU_PER_INCH = 914_400
_PER_INCH = {"in": 1, "pt": 72, "px": 96, "cm": 2.54, "mm": 25.4}
_SIDE = re.compile(r"(?:^|;)\s*(?:width|height):\s*(\d+(?:\.\d+)?)(in|pt|px|cm|mm)")


class Drawing:
    def __init__(self, name: str) -> None:
        self.left_out = _KINDS.get(name)
        self.square_inches = 0.0
        self.hidden = False
        # WordArt, of which a watermark is made.
        self.lettering: list[str] = []
        # The links to SmartArt's data.
        self.diagrams: list[str] = []

    def see(self, name: str, element: Element) -> None:
        """Take in one of the drawing's elements."""
        self.left_out = self.left_out or _KINDS.get(name)
        match name:
            case "extent":
                self.square_inches = int(element.get("cx", 0)) * int(element.get("cy", 0)) / _EMU_PER_INCH**2
            case "shape" if len(sides := _SIDE.findall(element.get("style", ""))) == 2:
                width, height = (float(number) / _PER_INCH[unit] for number, unit in sides)
                self.square_inches = width * height
            case "docPr":
                self.hidden = element.get("hidden") in ("1", "true")
            case "textpath" if words := element.get("string"):
                self.lettering.append(words)
            case "relIds":
                self.left_out = _DIAGRAM
                self.diagrams.append(attribute(element, "dm") or "")


def diagram_text(data: Element | None) -> str:
    paragraphs = (each for each in (() if data is None else data.iter()) if name_of(each) == "p")
    return "\n".join(filter(None, ("".join(each.itertext()).strip() for each in paragraphs)))
