// A job's request and answer. A payload may have any shape, so nothing here assumes one.

import { h } from "./dom.js";
import { isUnfinished } from "./job-actions.js";
import { growingBox } from "./job-stream.js";
import { parseJson } from "./json.js";
import { card, folded, jsonBox, textBox } from "./parts.js";

const MESSAGES_SHOWN = 50;

const turn = ({ role, text }) => h("div.message", h("span.role", role), textBox(text));

export function requestCard(job, request) {
  if (request instanceof Error) {
    return card(
      "Request",
      h("p.muted", `${request.message} The API has it at `, h("code", `/v1/jobs/${job.id}/request`), "."),
    );
  }
  const messages = messagesIn(request);
  const earlier = messages.length - MESSAGES_SHOWN;
  return card("Request", [
    earlier > 0 && h("p.muted", `The first ${earlier} messages are only in the JSON below.`),
    messages.slice(-MESSAGES_SHOWN).map(turn),
    folded("Request as JSON", jsonBox(request)),
  ]);
}

export function answerCard(job, textSoFar) {
  if (job.result_url) {
    const link = h("a", { href: job.result_url, target: "_blank", rel: "noreferrer" }, "Open it from storage");
    return card("Answer", h("p.muted", "The answer is too large to show here. ", link, "."));
  }
  if (job.result) {
    const { choices, output, content } = job.result;
    const calls = [choices?.[0]?.message?.tool_calls, output, content].flat().filter(isCall).map(callText);
    const shown = [answerBox(job), calls.length > 0 && turn({ role: "tool calls", text: calls.join("\n") })];
    const whole = jsonBox(job.result);
    return card("Answer", shown.some(Boolean) ? [shown, folded("Provider's reply as JSON", whole)] : whole);
  }
  if (textSoFar) return card("Answer", growingBox(textSoFar), h("span.muted", "So far"));
  return isUnfinished(job) && card("Answer", h("p.muted", "It will appear here when the job ends."));
}

export function answerBox({ output_text: text, output_json: json }) {
  if (json == null) return text && textBox(text);
  try {
    // The text has every digit of a long fraction, which the service's own parsing rounds.
    return jsonBox(parseJson(text) ?? json);
  } catch {
    return jsonBox(json);
  }
}

function messagesIn({ system, instructions = system, messages, input }) {
  const message = (item) =>
    typeof item?.role === "string"
      ? { role: item.role, text: turnText(item) }
      : { role: "input", text: textOf(isCall(item) ? callText(item) : item) };
  const items = messages ?? input ?? [];
  const isList = Array.isArray(items) && typeof items[0] !== "number";
  return [
    ...(instructions ? [{ role: "instructions", text: textOf(instructions) }] : []),
    ...(isList ? items : [items]).map(message),
  ];
}

function turnText(message) {
  const calls = [message.tool_calls].flat().filter(isCall).map(callText);
  if (!calls.length) return textOf(message.content ?? message);
  return [message.content && textOf(message.content), ...calls].filter(Boolean).join("\n");
}

// A call to a tool, as a chat, a response or one of Anthropic's messages has it.
const isCall = (part) => ["function", "function_call", "tool_use"].includes(part?.type);

function callText(call) {
  const { name, input, arguments: given = input } = call.function ?? call;
  return `${textOf(name)}(${typeof given === "string" ? given : JSON.stringify(given)})`;
}

function textOf(content) {
  if (typeof content === "string") return content;
  if (!Array.isArray(content) || typeof content[0] === "number") return JSON.stringify(content);
  return content.map(partText).join("\n");
}

function partText(part) {
  if (isCall(part)) return callText(part);
  if (part?.type === "tool_result") return `[tool_result] ${textOf(part.content ?? "")}`;
  // Images and files are named rather than printed, as they are megabytes of base64.
  return typeof part?.type === "string" && !part.text ? `[${part.type}]` : textOf(part?.text ?? part);
}
