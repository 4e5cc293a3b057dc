"""Cutting a document's text into parts that each fit a model's context."""

from bisect import bisect

from llmjobs.tokens import count_tokens

LEAST_TOKENS = 3
# Runs of spaces count for next to nothing, and must not make a part of any length.
_MOST_CHARS_PER_TOKEN = 7
_BREAKS = (("\n\n",), ("\n",), (". ", "? ", "! ", "; ", "。", "। ", "؟ "), (" ", "\t"))


def split_text(text: str, max_tokens: int) -> list[str]:
    """Parts of at most `max_tokens` each, by `count_tokens`, which joined together are `text` again.

    A paragraph is cut only if it is too long for a part of its own: at a line's end, or else a sentence's or a word's.
    """
    if max_tokens < LEAST_TOKENS:
        raise ValueError(f"max_tokens must be at least {LEAST_TOKENS}")
    parts, start = [], 0
    while start < len(text):
        end = _cut(text, start, max_tokens)
        parts.append(text[start:end])
        start = end
    return parts


def _reach(text: str, start: int, max_tokens: int) -> int:
    """Where the longest part that begins at `start` ends."""
    ends = range(start + 1, min(len(text), start + max_tokens * _MOST_CHARS_PER_TOKEN) + 1)
    return start + max(1, bisect(ends, max_tokens, key=lambda end: count_tokens(text[start:end])))


def _cut(text: str, start: int, max_tokens: int) -> int:
    limit = _reach(text, start, max_tokens)
    if limit == len(text):
        return limit
    for breaks in _BREAKS:
        ends = [found + len(each) for each in breaks if (found := text.rfind(each, start + 1, limit)) >= 0]
        if not ends:
            continue
        if (end := max(ends)) > (start + limit) // 2:
            return end
        # If what follows must be cut anyway, a short part before it, such as its heading, would gain nothing.
        after = _reach(text, end, max_tokens)
        if after == len(text) or any(text.find(each, end, after) >= 0 for each in breaks):
            return end
    return limit
