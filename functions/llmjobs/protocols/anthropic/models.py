"""What each generation of Claude takes. A name that tells no generation is treated as a recent model."""

import re
from dataclasses import dataclass
from typing import Self

# claude-opus-4-5, claude-sonnet-4-20250514, claude-3-5-haiku-latest, anthropic.claude-opus-4.7, and so on.
_NAME = re.compile(r"claude-(?:([a-z]+)-)?(\d{1,2})(?!\d)(?:[-.](\d{1,2})(?!\d))?", re.IGNORECASE)
_ALWAYS_THINKING = ("fable", "mythos")


@dataclass(frozen=True)
class Claude:
    name: str
    family: str | None = None
    generation: tuple[int, int] | None = None

    @classmethod
    def named(cls, name: str) -> Self:
        found = _NAME.search(name)
        return cls(name, (found[1] or "").lower(), (int(found[2]), int(found[3] or 0))) if found else cls(name)

    def _is_before(self, major: int, minor: int) -> bool:
        return self.generation is not None and self.generation < (major, minor)

    def _is_from(self, major: int, minor: int) -> bool:
        return self.generation is not None and self.generation >= (major, minor)

    @property
    def usual_max_tokens(self) -> int:
        """Anthropic requires a cap, and thinking counts toward it. It is not charged to the rate limit."""
        return 4096 if self._is_before(3, 5) else 8192 if self._is_before(3, 7) else 32_000

    @property
    def refuses_sampling(self) -> bool:
        return self._is_from(4, 7)

    @property
    def thinks_on_a_budget(self) -> bool:
        return self._is_before(4, 6)

    @property
    def always_thinks(self) -> bool:
        return self.family in _ALWAYS_THINKING

    @property
    def enforces_schemas(self) -> bool:
        return not self._is_before(4, 5)

    @property
    def refuses_prefill(self) -> bool:
        return self._is_from(4, 6)

    @property
    def refuses_forced_tools(self) -> bool:
        return self._is_from(5, 1) if self.always_thinks else self.family in ("opus", "sonnet") and self._is_from(5, 5)
