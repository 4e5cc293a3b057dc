"""How many tokens a text is, without a tokenizer, whose tables would take seconds to load.

The weights are a least-squares fit to OpenAI's o200k_base. docs/reference/costs.md says how close they come.
"""

import re

# Good enough where only a size is known.
BYTES_PER_TOKEN = 4
# Each byte of UTF-8 stands for the kind of character that it begins.
_KINDS: dict[bytes, list[range | bytes]] = {
    b"a": [range(0x61, 0x7B)],
    b"A": [range(0x41, 0x5B)],
    b"0": [range(0x30, 0x3A)],
    b" ": [b"\t "],
    b"n": [b"\r\n"],
    b"_": [range(0x80, 0xC0)],  # The rest of a character
    b"l": [range(0xC2, 0xCE)],  # Accented Latin
    b"g": [range(0xCE, 0xD0), range(0xD5, 0xE1)],  # Greek, Hebrew, Arabic, Indic scripts and Thai
    b"c": [range(0xD0, 0xD5)],  # Cyrillic
    b"v": [b"\xe1"],  # Vietnamese and Georgian
    b"s": [b"\xe2\xef"],  # Symbols and wide punctuation
    b"h": [range(0xE3, 0xEF)],  # Chinese, Japanese and Korean
    b"e": [range(0xF0, 0x100)],  # Emoji
}
_KIND_OF = {byte: kind for kind, ranges in _KINDS.items() for each in ranges for byte in each}
_TO_KINDS = b"".join(_KIND_OF.get(byte, b".") for byte in range(256))
# Tokens for a character, and for the start of a word.
_WEIGHTS = {
    b"a": 0.15,
    b"A": 0.17,
    b"0": 0.63,
    b".": 0.67,
    b"n": 1.0,
    b"l": 1.28,
    b"g": 0.39,
    b"c": 0.19,
    b"v": 0.2,
    b"s": 1.4,
    b"h": 0.82,
    b"e": 1.0,
    b" a": 0.33,
    b" A": 0.43,
    b" c": 0.6,
    b" 0": 1.8,
    b".a": 0.28,
}
_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff"
# Tokenizers split at spaces first, so a word is at least one token, in any script. So are a few characters of Thai,
# Japanese or Chinese, which have no spaces. A rule of dashes is one word, however long.
_AT_LEAST_A_TOKEN = re.compile(rf"[{_UNSPACED}]{{1,4}}|[-=_*#.~]{{8,}}|[^\s{_UNSPACED}]{{1,16}}")


def count_tokens(text: str) -> int:
    kinds = (" " + text).encode(errors="replace").translate(_TO_KINDS)
    return round(sum(kinds.count(pattern) * weight for pattern, weight in _WEIGHTS.items()))


def least_tokens(text: str) -> int:
    """What it takes past all doubt, with any tokenizer."""
    return _AT_LEAST_A_TOKEN.subn("", text)[1]
