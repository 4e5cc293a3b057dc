"""What a run asks about each document or row."""

from dataclasses import dataclass
from typing import Any

from llmjobs import jsontext
from llmjobs.protocols import CHAT, format_of
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.inputs import fingerprint
from llmjobs_cli.run.schema import Shape, shape_of


@dataclass(frozen=True)
class Question:
    model: str
    prompt: str
    answer_format: dict[str, Any] | None

    def __post_init__(self) -> None:
        if jsontext.repair(words := self.prompt + self.model) != words:
            raise CommandError("The prompt or the model's name is not UTF-8 text.")

    def settings(self) -> dict[str, str]:
        """Journals hold keys that are made of these, in this order."""
        given = {"prompt": self.prompt, "schema": self.answer_format, "model": self.model}
        return {name: fingerprint(value) for name, value in given.items()}

    def shape(self) -> Shape | None:
        return shape_of(self.answer_format["json_schema"]["schema"]) if self.answer_format else None

    def about(self, file_id: str) -> dict[str, Any]:
        parts = format_of(CHAT).parts
        assert parts
        return self.body([parts.file(file_id), parts.text(self.prompt)])

    def body(self, content: str | list[dict[str, Any]]) -> dict[str, Any]:
        body = format_of(CHAT).payload_for(self.model, content)
        return body | {"response_format": self.answer_format} if self.answer_format else body
