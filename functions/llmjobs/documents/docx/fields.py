"""Word's fields. Each is an instruction, which is not shown, and mostly a result, which is."""

import re
from xml.etree.ElementTree import Element

from llmjobs.documents.docx.xml import attribute, children, find, is_on, value
from llmjobs.documents.marks import TICKED, UNTICKED
from llmjobs.documents.symbols import as_drawn

_SYMBOL = re.compile(r'SYMBOL\s+(\d{1,4})\b(?:.*?\\f\s*"?([^"\\]+))?', re.IGNORECASE)
_EQUATION = re.compile(r"EQ\s+(.+)", re.IGNORECASE)
_BUTTON = re.compile(r"(?:MACRO|GOTO)BUTTON\s+\S+\s+(.+)", re.IGNORECASE)


class Fields:
    """The fields that are open in a paragraph."""

    def __init__(self) -> None:
        # The instruction of each, or None once its result has begun.
        self._open: list[list[str] | None] = []

    @property
    def in_instruction(self) -> bool:
        return bool(self._open) and any(each is not None for each in self._open)

    def instruct(self, text: str) -> None:
        if self._open and self._open[-1] is not None:
            self._open[-1].append(text)

    def passed(self, boundary: str | None) -> str:
        """Pass a field's start, middle or end. Returns what it shows, if it has ended with no stored result."""
        if boundary == "begin":
            self._open.append([])
        elif self._open and boundary == "separate":
            self._open[-1] = None
        elif self._open and (instruction := self._open.pop()) and not self.in_instruction:
            return _shown("".join(instruction).strip())
        return ""


def _shown(instruction: str) -> str:
    if symbol := _SYMBOL.match(instruction):
        return as_drawn(chr(max(0x20, int(symbol[1]))), symbol[2] or "")
    if equation := _EQUATION.match(instruction):
        return f"[Equation: {equation[1]}]"
    return button[1] if (button := _BUTTON.match(instruction)) else ""


def form_value(start: Element) -> str:
    """What a tick box or a drop-down list shows, given the start of its field."""
    if (box := find(start, "ffData", "checkBox")) is not None:
        return TICKED if is_on(box, "default" if find(box, "checked") is None else "checked") else UNTICKED
    choice = find(start, "ffData", "ddList")
    entries = [attribute(each, "val") or "" for each in children(choice, "listEntry")]
    chosen = int(value(choice, "result") or value(choice, "default") or 0)
    return "".join(entries[chosen : chosen + 1])
