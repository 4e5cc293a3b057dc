"""What makes an answer unusable, in any format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from llmjobs import jsontext
from llmjobs.errors import RequestError
from llmjobs.jsontext import Json
from llmjobs.protocols.amending import Edit
from llmjobs.protocols.format import Choice, Ending, Format, ToolCall
from llmjobs.protocols.text import json_in, unfenced, without_reasoning
from llmjobs.tokens import least_tokens

# From a schema and a value: how the value fails to fit, as the end of a sentence; and the value that does fit, if only
# its letter case was wrong.
Fit = Callable[[Any, Any], tuple[str | None, Any]]
# No model's context is smaller. A lower count is a server's that leaves out what it had cached, as Ollama once did.
_SMALLEST_CONTEXT = 250
# A prompt counts as cut if the provider read less than this share of the tokens that it must have.
_FAR_FEWER = 0.8


@dataclass(frozen=True)
class Fault:
    message: str
    # Asking again would give the same.
    repeatable: bool = False


_CUT_OFF = Fault("The answer was cut off at the token limit. Allow it more tokens.", repeatable=True)


def fault_in(choice: Choice) -> Fault | None:
    """What is wrong with it whatever was asked."""
    has_text = bool(without_reasoning(choice.text or "").strip())
    if choice.refusal and (choice.ending is Ending.FILTERED or not (has_text or choice.calls_tools)):
        return Fault(f"The model refused: {choice.refusal}", repeatable=True)
    if choice.ending is Ending.FILTERED:
        return Fault("The provider's content filter stopped the answer.", repeatable=True)
    if choice.ending is Ending.INCOMPLETE:
        return Fault(f"The provider stopped before the answer was whole: {choice.finish_reason}.", repeatable=True)
    if choice.ending is Ending.UNKNOWN:
        return Fault(f"The answer ended with {choice.finish_reason}, which is not known to mean that it is whole.")
    if choice.ending is Ending.TOKEN_LIMIT and (choice.calls_tools or not has_text):
        return _CUT_OFF
    if choice.fault:
        return Fault(choice.fault)
    try:
        for call in choice.tool_calls:
            _arguments_of(call)
    except ValueError as error:
        return Fault(str(error))
    if has_text or choice.calls_tools or choice.has_media or choice.vectors:
        return None
    return Fault("The answer holds only reasoning." if (choice.text or "").strip() else "The answer is empty.")


def differences(shape: Format, payload: Json, choice: Choice, fit: Fit) -> Iterator[Fault | Edit]:
    """How a choice that `fault_in` has passed differs from what the payload asked for."""
    text, wanted = without_reasoning(choice.text or ""), shape.wanted_json(payload)
    if shape.mismatch and (found := shape.mismatch(payload, choice)):
        yield Fault(found)
    elif choice.calls_tools:
        yield from _differences_in_calls(shape, payload, choice, fit)
    elif wanted is None or (choice.has_media and not text.strip()):
        return
    elif choice.ending is Ending.TOKEN_LIMIT:
        yield _CUT_OFF
    else:
        try:
            found, respelled = fit(wanted.schema, json_in(text))
        except ValueError as error:
            yield Fault(str(error), repeatable=bool(choice.refusal))
            return
        if found:
            yield Fault(f"The answer {found}")
        elif respelled is not None:
            before, _, after = (choice.text or "").rpartition(unfenced(text).strip())
            yield Edit(choice.text, before + jsontext.dump(respelled).decode() + after)


def _differences_in_calls(shape: Format, payload: Json, choice: Choice, fit: Fit) -> Iterator[Fault | Edit]:
    tools = {tool.name: tool for tool in shape.tools(payload)}
    for call in choice.tool_calls:
        if not call.takes_json or (tool := tools.get(call.name)) is None:
            continue
        schema, given = tool.parameters.schema, call.arguments
        # Some providers write nothing for a tool that takes nothing. For any other, the arguments were lost.
        if _is_blank(given) and jsontext.dig(schema, "required"):
            yield Fault(f"The call of {call.name} has no arguments.")
        elif tool.strict:
            found, respelled = fit(schema, _arguments_of(call))
            if found:
                yield Fault(f"The call of {call.name} {found}")
            elif respelled is not None:
                yield Edit(given, jsontext.dump(respelled).decode() if isinstance(given, str) else respelled)


def _is_blank(arguments: Any) -> bool:
    return arguments is None or (isinstance(arguments, str) and arguments.strip() in ("", "null"))


def _arguments_of(call: ToolCall) -> Any:
    """Raises ValueError if the call cannot be made."""
    if not call.name or not isinstance(call.name, str):
        raise ValueError("A tool call names no tool.")
    if not call.takes_json:
        return call.arguments
    arguments, subject = {} if _is_blank(call.arguments) else call.arguments, f"The input of {call.name[:64]}"
    try:
        value = jsontext.parse_strict(jsontext.repair(arguments), subject) if isinstance(arguments, str) else arguments
    except RequestError as error:
        raise ValueError(error.message) from None
    if not isinstance(value, dict):
        raise ValueError(f"{subject} is not a JSON object.")
    return value


def could_be_cut(shape: Format, payload: Json) -> bool:
    """Whether `cut_prompt` could find anything. It is quick, and errs toward yes."""
    return sum(len(text) for turn in shape.turns(payload) for text in turn) > 2 * _SMALLEST_CONTEXT


def cut_prompt(shape: Format, payload: Json, counted: int, document_tokens: int) -> str | None:
    """Says so if the provider counted far fewer tokens than were sent. A count of 0 means that it did not say.

    Ollama first drops whole turns, oldest first, and then cuts the last one to the size of its context.
    """
    turns = shape.turns(payload)
    if not counted or not turns or (counted < _SMALLEST_CONTEXT and len(turns) < 2):
        return None
    texts = [text for turn in turns for text in turn]
    # Counting words is slow, and an honest count is nearly always above this.
    if not document_tokens and counted * 6 > sum(map(len, texts)) and all(map(str.isascii, texts)):
        return None
    least = sum(map(least_tokens, texts)) + document_tokens
    if least < _SMALLEST_CONTEXT or counted >= least * _FAR_FEWER:
        return None
    return (
        f"The provider read {counted:,} tokens of a prompt that has at least {least:,}, so it cut the prompt to fit "
        "the model's context. Raise the context on the server, or send less."
    )
