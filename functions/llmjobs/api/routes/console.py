"""/console"""

from functools import cache
from pathlib import Path

from llmjobs import limits
from llmjobs.api.router import ApiCall, Raw, Router
from llmjobs.errors import NotFound
from llmjobs.ids import digest

router = Router()

_FOLDER = Path(__file__).parents[2] / "console" / "static"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
}


@router.get("/console", access="public", responses={"200": {"description": "The page."}})
def get_console(call: ApiCall) -> Raw:
    """The operator console. It asks for a key."""
    call.reply_headers |= _HEADERS
    # Relative, since a proxy may add a path prefix that the function never sees.
    assets = _version() if call.event.raw_path.endswith("/") else f"console/{_version()}"
    return _reply("index.html", _files()["index.html"].replace("{assets}", assets))


@router.get("/console/{version}/{name}", access="public", responses={"200": {"description": "The file."}})
def get_console_file(call: ApiCall, version: str, name: str) -> Raw:
    """One of the console's scripts, styles or images."""
    if version != _version() or name not in _files():
        raise NotFound("The console has no such file. Reload the page.", param="name")
    # Any change gives every file a new address, so a browser asks once and never mixes two deployments.
    call.reply_headers |= _HEADERS | {"cache-control": f"public, max-age={365 * limits.DAY}, immutable"}
    return _reply(name, _files()[name])


def _reply(name: str, text: str) -> Raw:
    return Raw(text.encode(), f"{_TYPES[Path(name).suffix]}; charset=utf-8")


@cache
def _files() -> dict[str, str]:
    files = {file.name: file.read_text("utf-8") for file in sorted(_FOLDER.iterdir()) if file.suffix in _TYPES}
    # As one file, since each that a browser asks for at the same time may cost a cold start.
    return files | {"styles.css": "\n".join(file.read_text("utf-8") for file in sorted(_FOLDER.glob("styles/*.css")))}


@cache
def _version() -> str:
    return digest(*_files(), *_files().values())[:12]
