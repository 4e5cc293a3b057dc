"""A provider's reply as it arrives, and the bound on the memory that all of a worker's replies take."""

import threading
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal
from weakref import WeakSet

from llmjobs import limits
from llmjobs.protocols.streams import Assembler

if TYPE_CHECKING:
    from llmjobs.protocols.translator import Translator

# Nearly every answer is smaller than this, and is never held up.
_SMALL_BYTES = 256 * limits.KB
# What Python needs for each delta's text, beside the text.
_BYTES_PER_EVENT = 60
_LOOK_SECONDS = 0.02


@dataclass(eq=False)
class Reply:
    """Filled as the call goes on, so that what arrived is known even if the call is cut off."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytearray = field(default_factory=bytearray)
    stream: Assembler | None = None
    # None unless it is the reply to a live call.
    translator: "Translator | None" = None
    # Done once a stream has its first token.
    began: Future[None] = field(default_factory=Future)
    broke: Literal["unreachable", "cut", "timeout", "too_large"] | None = None
    events: int = 0
    # Of an event whose end has not come yet, or of the last one.
    unparsed_bytes: int = 0
    is_arriving: bool = False
    is_closed: bool = False

    @property
    def size(self) -> int:
        """About the memory that it takes."""
        if self.is_closed:
            return 0
        streamed = stream.size + self.events * _BYTES_PER_EVENT if (stream := self.stream) else 0
        return len(self.content) + streamed + self.unparsed_bytes

    def close(self) -> None:
        """Give up the body, once it has been read. The status and the headers stay."""
        self.content, self.stream, self.is_closed = bytearray(), None, True
        if self.translator:
            self.translator.close()


class ReplyMemory:
    """Once large replies fill their share, they are read one at a time, and TCP makes the other providers wait."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._lock = threading.Lock()
        # Weak, so that a reply that nobody closes, as after a cancel, frees its share too.
        self._large: WeakSet[Reply] = WeakSet()
        self._let_through: WeakSet[Reply] = WeakSet()

    async def paced(self, parts: AsyncIterator[bytes], reply: Reply) -> AsyncIterator[bytes]:
        import asyncio  # Kept out of the api function's cold start.

        async for part in parts:
            yield part
            while reply.size > _SMALL_BYTES and not self._has_room(reply):
                await asyncio.sleep(_LOOK_SECONDS)

    def _has_room(self, reply: Reply) -> bool:
        with self._lock:
            self._large.add(reply)
            if reply in self._let_through or sum(each.size for each in self._large) <= self._most_bytes:
                return True
            # One goes on to its end, or none could. But not while whole ones wait to be stored, which frees room.
            if any(each.size and (each in self._let_through or not each.is_arriving) for each in self._large):
                return False
            self._let_through.add(reply)
            return True
