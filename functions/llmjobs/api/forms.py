"""Request bodies in multipart/form-data."""

from dataclasses import dataclass, field
from typing import Any

from llmjobs import limits
from llmjobs.api.router import ApiCall
from llmjobs.errors import InvalidField, RequestError, TooLarge

_MOST_FIELDS = 16
_MALFORMED = "The body is not valid multipart/form-data. It may have been cut short."


@dataclass
class Form:
    fields: dict[str, str] = field(default_factory=dict)
    filename: str | None = None
    content: bytes | None = None


def read_form(call: ApiCall, file_field: str, way_for_more: str) -> tuple[Form, bytes]:
    """A form and the content of its one file."""
    form = _parse(call, file_field)
    if not form.content:
        raise InvalidField(file_field, "is required" if form.content is None else "is empty")
    if len(form.content) > limits.REQUEST_BYTES:
        message = f"{file_field} is {len(form.content):,} bytes; one request takes {limits.REQUEST_BYTES:,}."
        raise TooLarge(f"{message} {way_for_more}", param=file_field)
    return form, form.content


def _parse(call: ApiCall, file_field: str) -> Form:
    from python_multipart.multipart import FormParser, parse_options_header  # Few requests need it.

    kind, options = parse_options_header(call.header("content-type"))
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise RequestError(f"Send multipart/form-data, as `curl -F {file_field}=@PATH` does.", code="invalid_form")
    form, ended = Form(), []

    def add(name: bytes | None, value: bytes, filename: bytes | None = None) -> None:
        key = (name or b"").decode(errors="replace")[:64]
        if key in form.fields or (key == file_field and form.content is not None):
            raise InvalidField(key, "is given more than once")
        if len(form.fields) >= _MOST_FIELDS:
            raise RequestError("The form has too many fields.", code="invalid_form")
        if key == file_field:
            form.content, form.filename = value, filename.decode(errors="replace") if filename else None
        else:
            form.fields[key] = value.decode(errors="replace")

    def add_file(file: Any) -> None:
        add(file.field_name, file.file_object.getvalue(), file.file_name)

    try:
        parser = FormParser(
            "multipart/form-data",
            on_field=lambda each: add(each.field_name, each.value or b""),
            on_file=add_file,
            on_end=lambda: ended.append(True),
            boundary=options[b"boundary"],
            config={"MAX_MEMORY_FILE_SIZE": len(call.content)},
        )
        parser.write(call.content)
    except ValueError:
        raise RequestError(_MALFORMED, code="invalid_form") from None
    if not ended:
        raise RequestError(_MALFORMED, code="invalid_form")
    return form
