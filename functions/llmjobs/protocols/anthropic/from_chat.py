"""From a chat completion's payload to Claude's. What has no counterpart is refused by name, or left out with a note."""

from typing import Any

from llmjobs import jsontext
from llmjobs.config import Provider
from llmjobs.jsontext import dig
from llmjobs.protocols.anthropic.from_messages import NO_COUNTERPART, cache_hint, from_messages, listed
from llmjobs.protocols.anthropic.models import Claude
from llmjobs.protocols.anthropic.schemas import Enforcer
from llmjobs.protocols.interface import Json, Request, Untranslatable
from llmjobs.protocols.openai import chat

_TRANSLATED = (
    *("model", "messages", "max_tokens", "max_completion_tokens", "stop", "tools", "tool_choice"),
    *("parallel_tool_calls", "response_format", "reasoning_effort", "user", "safety_identifier", "service_tier"),
    *("stream", "stream_options", "background"),
)
# Anthropic's own fields, which a chat payload may carry.
_PASSED_ON = ("temperature", "top_p", "top_k", "thinking", "output_config", "cache_control")
_LEFT_OUT = (
    *("seed", "frequency_penalty", "presence_penalty", "repetition_penalty", "min_p", "prediction", "store"),
    *("metadata", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)
# Values that ask for nothing.
_DEFAULTS: Json = {
    "n": 1,
    "logprobs": False,
    "top_logprobs": 0,
    "logit_bias": {},
    "modalities": ["text"],
    "verbosity": "medium",
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "store": False,
    "metadata": {},
}
_SERVICE_TIERS = {"auto": "auto", "default": "standard_only"}
_THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576}
_LEAST_BUDGET = 1024
_JSON_ONLY = "Reply with {} and nothing else: no words before or after it, and no code fence."


def from_chat(payload: Json, provider: Provider, claude: Claude) -> Request:
    given = {name: value for name, value in payload.items() if value is not None and value != _DEFAULTS.get(name)}
    request = Request({})
    body = request.body
    for name, value in given.items():
        if name in _LEFT_OUT:
            request.notes.append(f"{name} was left out for {claude.name}, which has no such setting.")
        elif name in _PASSED_ON or (name in provider.extra_fields and name not in _TRANSLATED):
            body[name] = value
        elif name not in _TRANSLATED:
            raise Untranslatable(name[:64], NO_COUNTERPART)
    system, body["messages"] = from_messages(given["messages"], claude)
    body["max_tokens"] = given.get("max_completion_tokens", given.get("max_tokens", _room_for(given, claude)))
    enforcer = Enforcer() if claude.enforces_schemas and not provider.bedrock_region else None
    system += _ask_for_json(given, request, enforcer, claude)
    if system:
        body["system"] = system
    body |= _tools(given, enforcer, claude)
    if "reasoning_effort" in given and "thinking" not in given:
        _ask_for_thinking(given["reasoning_effort"], body, claude)
    if stop := given.get("stop"):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if user := given.get("safety_identifier") or given.get("user"):
        body["metadata"] = {"user_id": user}
    if "service_tier" in given:
        body["service_tier"] = _looked_up(_SERVICE_TIERS, given["service_tier"], "service_tier")
    return request


def _looked_up(table: Json, value: Any, param: str) -> Any:
    if not isinstance(value, str) or value not in table:
        raise Untranslatable(param, f"must be one of {', '.join(table)} in Anthropic's protocol")
    return table[value]


def _room_for(given: Json, claude: Claude) -> int:
    """The cap for a payload that has none, which must be above any budget for thinking."""
    budget = dig(given, "thinking", "budget_tokens")
    return max(claude.usual_max_tokens, budget + 4096 if type(budget) is int else 0)


def _configure_output(body: Json, **settings: Any) -> None:
    given = body.get("output_config")
    body["output_config"] = settings | (given if isinstance(given, dict) else {})


def _ask_for_json(given: Json, request: Request, enforcer: Enforcer | None, claude: Claude) -> list[Json]:
    """Returns what must be added to the system prompt. Forcing a tool would be refused by the newest models."""
    if dig(given, "output_config", "format") is not None:
        raise Untranslatable("output_config.format", "would not be checked in a chat job; use response_format")
    kind = dig(given, "response_format", "type")
    if "response_format" not in given or kind == "text":
        return []
    if (wanted := chat.FORMAT.wanted_json(given)) is None:
        raise Untranslatable("response_format.type", NO_COUNTERPART)
    purpose = dig(given, "response_format", "json_schema", "description")
    said = [f"About the JSON of your reply: {purpose}"] if purpose else []
    if kind == "json_object":
        said.append(_JSON_ONLY.format("one JSON object"))
    elif enforcer and (schema := enforcer.loosened(wanted.schema)):
        _configure_output(request.body, format={"type": "json_schema", "schema": schema})
    else:
        said += [_JSON_ONLY.format("JSON that fits the following schema,"), jsontext.dump(wanted.schema).decode()]
        request.notes.append(f"{claude.name} cannot enforce this schema, so it was put in the prompt. It is checked.")
    return [{"type": "text", "text": "\n".join(said)}] if said else []


def _tools(given: Json, enforcer: Enforcer | None, claude: Claude) -> Json:
    tools = [_tool(each, path, enforcer) for path, each in listed(given.get("tools", []), "tools")]
    if not tools:
        return {}
    choice = _tool_choice(given.get("tool_choice", "auto"))
    if choice["type"] in ("any", "tool") and claude.refuses_forced_tools:
        raise Untranslatable("tool_choice", f"cannot force a tool on {claude.name}; use auto, or response_format")
    if given.get("parallel_tool_calls") is False and choice["type"] != "none":
        choice["disable_parallel_tool_use"] = True
    return {"tools": tools} | ({} if choice == {"type": "auto"} else {"tool_choice": choice})


def _tool(tool: Json, path: str, enforcer: Enforcer | None) -> Json:
    if tool.get("type") != "function" or not isinstance(function := tool.get("function"), dict):
        raise Untranslatable(f"{path}.type", "must be function in Anthropic's protocol")
    schema = function.get("parameters") or {"properties": {}, "additionalProperties": False}
    if not isinstance(schema, dict):
        raise Untranslatable(f"{path}.function.parameters", "must be an object")
    translated = {"name": function.get("name"), "input_schema": {"type": "object"} | schema}
    if function.get("description"):
        translated["description"] = function["description"]
    # A strict tool that Claude cannot enforce goes as an ordinary one. Its calls are checked all the same.
    if function.get("strict") and enforcer and (loosened := enforcer.loosened(translated["input_schema"])):
        translated |= {"input_schema": loosened, "strict": True}
    return translated | cache_hint(tool)


def _tool_choice(choice: Any) -> Json:
    if dig(choice, "type") == "function":
        return {"type": "tool", "name": dig(choice, "function", "name")}
    if isinstance(choice, dict):
        raise Untranslatable("tool_choice.type", "must be function in Anthropic's protocol")
    return {"type": _looked_up({"auto": "auto", "none": "none", "required": "any"}, choice, "tool_choice")}


def _ask_for_thinking(effort: Any, body: Json, claude: Claude) -> None:
    budget = _looked_up({"none": 0} | _THINKING_BUDGETS, effort, "reasoning_effort")
    if not budget:
        if claude.always_thinks:
            raise Untranslatable("reasoning_effort", f"cannot be none, since {claude.name} always thinks")
        body["thinking"] = {"type": "disabled"}
    elif claude.thinks_on_a_budget:
        cap = body["max_tokens"]
        if type(cap) is not int or cap <= _LEAST_BUDGET:
            raise Untranslatable("reasoning_effort", f"needs max_tokens above {_LEAST_BUDGET:,} on {claude.name}")
        body["thinking"] = {"type": "enabled", "budget_tokens": max(_LEAST_BUDGET, min(budget, cap * 3 // 4))}
    else:
        body["thinking"] = {"type": "adaptive"}
        _configure_output(body, effort="low" if effort == "minimal" else effort)
