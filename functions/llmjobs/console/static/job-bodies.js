// A job's request and answer. A payload may have any shape, so nothing here assumes one.

import { h } from "./dom.js";
import { isUnfinished } from "./job-actions.js";
import { parseJson } from "./json.js";
import { card, folded, jsonBox, textBox } from "./parts.js";

const MESSAGES_SHOWN = 50;

export function requestCard(job, request) {
  if (request instanceof Error) {
    return card(
      "Request",
      h("p.muted", `${request.message} The API has it at `, h("code", `/v1/jobs/${job.id}/request`), "."),
    );
  }
  const messages = messagesIn(request);
  const earlier = messages.length - MESSAGES_SHOWN;
  const message = ({ role, text }) => h("div.message", h("span.role", role), textBox(text));
  return card("Request", [
    earlier > 0 && h("p.muted", `The first ${earlier} messages are only in the JSON below.`),
    messages.slice(-MESSAGES_SHOWN).map(message),
    folded("Request as JSON", jsonBox(request)),
  ]);
}

export function answerCard(job, textSoFar) {
  if (job.result_url) {
    const link = h("a", { href: job.result_url, target: "_blank", rel: "noreferrer" }, "Open it from storage");
    return card("Answer", h("p.muted", "The answer is too large to show here. ", link, "."));
  }
  if (job.result) {
    const text = answerBox(job);
    return card("Answer", text ? [text, folded("Provider's reply as JSON", jsonBox(job.result))] : jsonBox(job.result));
  }
  if (textSoFar) return card("Answer", textBox(textSoFar), h("span.muted", "So far"));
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
      ? { role: item.role, text: textOf(item.content ?? item) }
      : { role: "input", text: textOf(item) };
  const items = messages ?? input ?? [];
  const isList = Array.isArray(items) && typeof items[0] !== "number";
  return [
    ...(instructions ? [{ role: "instructions", text: textOf(instructions) }] : []),
    ...(isList ? items : [items]).map(message),
  ];
}

function textOf(content) {
  if (typeof content === "string") return content;
  if (!Array.isArray(content) || typeof content[0] === "number") return JSON.stringify(content);
  // Images and files are named rather than printed, as they are megabytes of base64.
  const part = (each) => (typeof each?.type === "string" && !each.text ? `[${each.type}]` : textOf(each?.text ?? each));
  return content.map(part).join("\n");
}
