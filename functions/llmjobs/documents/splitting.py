"""Cutting a document's text into parts that each fit a model's context."""

# The model's tokenizer is not known. English prose takes about four bytes a token, so three leaves room for figures.
BYTES_PER_TOKEN = 3
LEAST_TOKENS = 2
_PARAGRAPH = (b"\n\n",)
_SENTENCE = tuple(end.encode() for end in (". ", "? ", "! ", "; ", "。", "। ", "؟ "))
_BREAKS = (_PARAGRAPH, (b"\n",), _SENTENCE, (b" ", b"\t"))


def split_text(text: str, max_tokens: int) -> list[str]:
    """Parts of at most `max_tokens` each, which joined together are `text` again.

    A paragraph is cut only if it is too long for a part of its own: at a line's end, or else a sentence's or a word's.
    """
    if max_tokens < LEAST_TOKENS:
        raise ValueError(f"max_tokens must be at least {LEAST_TOKENS}")
    content, room = text.encode(), max_tokens * BYTES_PER_TOKEN
    parts, start = [], 0
    while start < len(content):
        end = _cut(content, start, room)
        parts.append(content[start:end].decode())
        start = end
    return parts


def _cut(content: bytes, start: int, room: int) -> int:
    limit = start + room
    if limit >= len(content):
        return len(content)
    for breaks in _BREAKS:
        ends = [found + len(each) for each in breaks if (found := content.rfind(each, start + 1, limit)) >= 0]
        if not ends:
            continue
        end = max(ends)
        # If what follows must be cut anyway, a short part before it, such as its heading, would gain nothing.
        next_fits = end + room >= len(content) or any(content.find(each, end, end + room) >= 0 for each in breaks)
        if next_fits or end - start > room // 2:
            return end
    while content[limit] & 0xC0 == 0x80:  # The middle of a character.
        limit -= 1
    return limit
