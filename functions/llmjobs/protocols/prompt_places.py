"""Where a payload has text for the model to read, and where it names files. No other place may hold a template."""

import re
from typing import Any

from llmjobs.protocols.registry import FORMATS

Path = tuple[str | int, ...]

_PROMPT_TEXT = re.compile(
    r"instructions|system(\.#\.text)?|input(\.#)?|(messages|input)\.#\.(content|output)(\.#\.content)?(\.#\.text)?"
)


def is_prompt_text(path: Path) -> bool:
    return _PROMPT_TEXT.fullmatch(".".join("#" if isinstance(part, int) else part for part in path)) is not None


def file_id_places(payload: dict[str, Any]) -> set[Path]:
    paths = (part.path for shape in FORMATS.values() for part in shape.file_parts(payload) if part.file_id)
    return {tuple(int(part) if part.isdecimal() else part for part in path.split(".")) for path in paths}
