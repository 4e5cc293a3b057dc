"""What `llmjobs run` was asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from llmjobs.batches.schemas import CompletionWindow, window_seconds
from llmjobs.shapes import LARGEST_CAP_USD
from llmjobs_cli.client.transport import given
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.items import Body
from llmjobs_cli.run.sheets import ENDINGS
from llmjobs_cli.run.sources import in_s3


@dataclass(frozen=True)
class Options:
    """Making one raises CommandError for options that do not go together."""

    source: str
    out: str
    out_format: str | None = None
    prompt: str | None = None
    system: str | None = None
    # The schema's text, and the name of its file.
    schema: tuple[str, str] | None = None
    models: Sequence[str] = ()
    max_tokens: int | None = None
    settings: Sequence[str] = ()
    sheet: str | None = None
    encoding: str | None = None
    workflow: str | None = None
    steps: Sequence[str] = ()
    sample: int | None = None
    expected: Sequence[str] = ()
    retry_failed: bool = False
    fresh: bool = False
    max_cost: float | None = None
    priority: str | None = None
    reference: str | None = None
    tags: dict[str, str] | None = None
    window: str | None = None
    call_timeout: int | None = None
    # The files that the options came from, which are no documents.
    own_files: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if self.max_cost is not None and not 0 < self.max_cost <= LARGEST_CAP_USD:
            raise CommandError("--max-cost takes US dollars above 0, such as 20 or 0.5.")
        if self.steps and self.workflow is None:
            raise CommandError("--step names a step of a --workflow.")
        if self.workflow is not None:
            self.refuse_tuning("with --workflow. Put it in a step's payload")
        if len(set(self.models)) < len(self.models):
            raise CommandError("--model names the same model twice.")
        if in_s3(self.out) and (len(self.models) > 1 or self.expected):
            raise CommandError("Models are compared and scored on this computer, so --out must be a file.")
        if self.out_format and not in_s3(self.out):
            raise CommandError("--format is for an --out in S3. A file's ending tells its format.")
        if in_s3(self.out) and Path(self.out).suffix.lower() in ENDINGS and not self.out.endswith("/"):
            raise CommandError(
                "--out in S3 is a folder, in which each run gets its own. Choose the format with --format."
            )

    def refuse_tuning(self, why: str) -> None:
        if used := given(**{"--system": self.system, "--max-tokens": self.max_tokens, "--set": self.settings or None}):
            raise CommandError(f"{next(iter(used))} cannot be used {why}.")

    @property
    def out_file(self) -> Path | None:
        return None if in_s3(self.out) else Path(self.out)

    @property
    def each_model(self) -> Sequence[str | None]:
        """None stands for the models that the workflow or the batch file names."""
        return [*self.models] if self.models else [None]

    @property
    def reading(self) -> Body:
        return given(sheet=self.sheet, encoding=self.encoding)

    @property
    def terms(self) -> Body:
        """The run's fields that have no bearing on its answers."""
        return given(
            priority=self.priority, reference=self.reference, tags=self.tags, expires_in_seconds=self._window_seconds()
        )

    @property
    def fixed(self) -> Body:
        named = {"--priority": self.priority, "--reference": self.reference, "--call-timeout": self.call_timeout}
        return given(**named, **{"--tag": self.tags, "--window": self._window_seconds()})

    def _window_seconds(self) -> int | None:
        try:
            return (
                None
                if self.window is None
                else window_seconds(TypeAdapter(CompletionWindow).validate_python(self.window))
            )
        except ValidationError:
            raise CommandError("--window takes minutes, hours or days, such as 30m or 24h, up to 7d.") from None
