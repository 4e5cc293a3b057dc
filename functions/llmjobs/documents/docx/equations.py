"""Word's equations, written on one line as a calculator would take them: `(a+b)/2`, `x^2`, `√(n)`."""

import re
from itertools import pairwise
from xml.etree.ElementTree import Element

from llmjobs.documents.docx.xml import children, find, is_on, name_of, value

_PLAIN = {"r", "t", "ins", "moveTo"}
_ONE_TERM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]|\([^()]*\)")


def equation_text(element: Element | None) -> str:
    pieces = [(name_of(child), text) for child in (() if element is None else element) if (text := _spelt(child))]
    texts = [text for _, text in pieces]
    for index, ((name, text), (next_name, next_text)) in enumerate(pairwise(pieces)):
        # Side by side, 1/2 and x must not read as 1/2x, nor 1 and 1/2 as 11/2.
        if name == "f" and re.match(r"[\w(]", next_text):
            texts[index] = f"({text})"
        elif text[-1].isalnum() and next_text[0].isalnum() and not _PLAIN.issuperset((name, next_name)):
            texts[index] += " "
    return "".join(texts)


def _spelt(element: Element) -> str:
    name = name_of(element)
    settings = find(element, f"{name}Pr")

    def part(which: str) -> str:
        return equation_text(find(element, which))

    def sign(which: str, usual: str) -> str:
        return usual if (given := value(settings, which)) is None else given

    def scripts() -> str:
        below, above = part("sub"), part("sup")
        return (f"_{_term(below)}" if below else "") + (f"^{_term(above)}" if above else "")

    match name:
        case "t":
            return element.text or ""
        case "r" if any(is_on(each, "vanish") for each in children(element, "rPr")):
            return ""
        case "f" if value(settings, "type") == "noBar":
            return f"{_term(part('num'))} over {_term(part('den'))}"
        case "f":
            return f"{_term(part('num'))}/{_term(part('den'))}"
        case "sSup" | "sSub" | "sSubSup":
            base = part("e")
            return (f"({base})" if find(element, "e", "f") is not None else base) + scripts()
        case "sPre":
            return f"{scripts()} {part('e')}"
        case "rad":
            return f"{_term(part('e'))}^(1/{_term(degree)})" if (degree := part("deg")) else f"√({part('e')})"
        case "nary":
            return f"{sign('chr', '∫')}{scripts()} {_term(part('e'))}"
        case "d":
            inside = sign("sepChr", "|").join(map(equation_text, children(element, "e")))
            return f"{sign('begChr', '(')}{inside}{sign('endChr', ')')}"
        case "func":
            return f"{part('fName')} {_term(part('e'))}"
        case "limLow" | "limUpp":
            return f"{part('e')}{'_' if name == 'limLow' else '^'}{_term(part('lim'))}"
        case "acc" | "bar":
            return _term(part("e")) + sign("chr", "\u0302" if name == "acc" else "\u0305")
        case "m":
            return (
                f"[{'; '.join(', '.join(map(equation_text, children(row, 'e'))) for row in children(element, 'mr'))}]"
            )
        case "eqArr":
            return "; ".join(map(equation_text, children(element, "e")))
        case "phant" if find(settings, "show") is not None and not is_on(settings, "show"):
            return ""
    return "" if name in ("del", "moveFrom") or name.endswith("Pr") else equation_text(element)


def _term(text: str) -> str:
    return text if _ONE_TERM.fullmatch(text) else f"({text})"
