"""The shapes that all routes share."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from llmjobs import limits
from llmjobs.errors import Conflict, InvalidField
from llmjobs.wording import reason_for, worded

TENANT_HEADER = "x-llmjobs-tenant"

Item = TypeVar("Item")
Model = TypeVar("Model", bound=BaseModel)
Identifier = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$"), worded("must be an id, of 1 to 100 letters, digits, - or _")
]
TenantName = Annotated[
    str,
    Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"),
    worded("must be 1 to 64 letters, digits, dots, dashes or underscores, and start with a letter or digit"),
]
ModelName = Annotated[
    str,
    Field(min_length=1, max_length=limits.MODEL_CHARS, pattern=r"^[^\x00-\x1f\x7f]+$"),
    worded(f"must be a string of 1 to {limits.MODEL_CHARS} characters, with no tab, line break or control character"),
]
Url = Annotated[str, Field(min_length=1, max_length=limits.URL_CHARS)]
Reference = Annotated[
    str, Field(min_length=1, max_length=limits.REFERENCE_CHARS, description="Your own id. It need not be unique.")
]
DeadLetterAction = Literal["sent_again", "job_failed", "obsolete", "held"]
Priority = Literal["urgent", "normal", "economy"]
Reuse = Annotated[bool, Field(description="Take the answer to the very same request, if the tenant still has one.")]
Timestamp = Annotated[int, Field(ge=0, lt=2**35)]
LARGEST_CAP_USD = 10**9
MaxCost = Annotated[float, Field(gt=0, le=LARGEST_CAP_USD)]


def _not_only_spaces(text: str) -> str:
    if text.isspace():
        raise ValueError("must have more than spaces")
    return text


# For what a person calls something, so as to find it in a list.
VISIBLE = AfterValidator(_not_only_spaces)


class Input(BaseModel):
    """A JSON request body."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class Query(BaseModel):
    """A query string. Unknown names are refused, since a misspelt filter would otherwise select everything."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Output(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, json_schema_serialization_defaults_required=True)


def validate(model: type[Model], value: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(str(part)[:64] for part in fault["loc"]) or "body"
        raise InvalidField(name, reason_for(fault)) from None


def check_no_twin(noun: str, name: str, taken: Collection[str]) -> None:
    """A new name that differs from a taken one only in letter case is a slip. Twins that exist stay."""
    if name not in taken and (twin := next((each for each in taken if each.lower() == name.lower()), None)):
        raise Conflict(f"There is a {noun} {twin} already. Use that spelling, or another name.", code=f"{noun}_exists")


class PageQuery(Query):
    after: Identifier | None = None
    limit: Annotated[int, Field(ge=1, le=limits.PAGE_ITEMS)] = 20


class Page(Output, Generic[Item]):
    object: Literal["list"] = "list"
    data: list[Item]
    has_more: bool = False
    first_id: str | None = None
    last_id: str | None = None


def page_of(items: list[Item], *, has_more: bool = False) -> Page[Item]:
    first, last = (getattr(items[0], "id", None), getattr(items[-1], "id", None)) if items else (None, None)
    return Page(data=items, has_more=has_more, first_id=first, last_id=last)


def searched_page(items: list[Item], goes_on_from: str | None) -> Page[Item]:
    """Of what `IndexQuery.search` found. It may be short or empty, and yet have more after it."""
    page = page_of(items, has_more=goes_on_from is not None)
    return page.model_copy(update={"last_id": goes_on_from or page.last_id})


class Skipped(Output):
    """What the filter selected, and the error that the same action on it alone would have given."""

    id: str
    tenant: str
    code: str
    message: str


class BulkResult(Output):
    """While `has_more`, send the same request again with `after` set to `last_id`."""

    object: Literal["bulk_result"] = "bulk_result"
    dry_run: bool
    ids: list[str]
    skipped: list[Skipped] = []
    left_to_parents: dict[str, int] = Field(
        {}, description="By batch, workflow or run: how many of the selected jobs were left alone, as they are its own."
    )
    has_more: bool
    last_id: str | None


def whole_seconds(moment: float | None) -> int | None:
    return None if moment is None else int(moment)


class Usage(Output):
    """Null means unknown. `incomplete` says that some call's tokens or cost are missing, or are an estimate."""

    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: float | None
    saved_usd: Annotated[float | None, Field(description="Against a live call for each answer.")] = None
    incomplete: bool


class Deleted(Output):
    id: str
    object: str
    deleted: Literal[True] = True


class Health(Output):
    status: Literal["ok"] = "ok"
    streaming_url: str | None = Field(None, description="The same API, where replies arrive as they are written.")
    stand_in: str | None = Field(
        None, description="In `llmjobs dev`, what answers in the providers' place, if anything does."
    )


class ErrorDetail(Output):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorReply(Output):
    error: ErrorDetail
