"""A collector's credentials, written as in OTEL_EXPORTER_OTLP_HEADERS."""

from urllib.parse import unquote

from llmjobs.config import is_header_name

FORMAT = "write them as name=value, in ASCII, with commas between"


def parse_headers(text: str) -> dict[str, str]:
    """Empty if any part is no header."""
    parts = (part.partition("=") for part in text.split(",") if part.strip())
    headers = {name.strip().lower(): unquote(value).strip() for name, _, value in parts}
    # A bare key in base64 would otherwise pass for a name, with its padding as the value.
    values_fit = all(value.strip("=") and value.isascii() and value.isprintable() for value in headers.values())
    return headers if values_fit and all(map(is_header_name, headers)) else {}
