// Where a job's time went: its waits and its attempts, drawn to scale.

import { h } from "./dom.js";
import { cost, duration, milliseconds, words } from "./format.js";
import { attemptName } from "./job-history.js";
import { card, toneOf } from "./parts.js";
import { explain } from "./reasons.js";

export function timelineCard({ waits, attempts, created_at_ms: start, ended_at_ms: ended }) {
  const entries = [...waits, ...attempts];
  if (!entries.length) return null;
  // The browser's clock may be behind the service's.
  const end = Math.max(ended ?? Date.now(), ...entries.map((each) => each.ended_at_ms ?? each.started_at_ms));
  const lengthOf = (entry) => entry.duration_ms ?? end - entry.started_at_ms;
  const sum = (some) => milliseconds(some.reduce((total, each) => total + lengthOf(each), 0));
  const share = (length) => `${(100 * length) / Math.max(1, end - start)}%`;

  function row(entry) {
    const { text, tone } = entry.reason ? ofWait(entry) : ofAttempt(entry, attempts);
    const [from, to] = [entry.started_at_ms, entry.ended_at_ms ?? end];
    const style = { marginLeft: share(from - start), width: share(to - from) };
    return h(
      `li.${tone}`,
      h("span", text),
      h("div.track", h((entry.count ?? entry.calls) > 1 ? "div.merged" : "div", { style })),
      h("span.length", milliseconds(lengthOf(entry)), entry.ended_at_ms === null && "…"),
    );
  }

  const inOrder = (one, other) => one.started_at_ms - other.started_at_ms || lengthOf(one) - lengthOf(other);
  const rows = entries.toSorted(inOrder).map(row);
  const ticks = [0, 0.5, 1].map((part) => h("span", duration((part * (end - start)) / 1000)));
  const axis = h("li", { "aria-hidden": "true" }, h("div.times", ticks));
  const calling = attempts.length ? ` · ${sum(attempts)} calling` : "";
  return card("Timeline", h("ol.spans", rows, axis), h("span.muted", `${sum(waits)} waiting${calling}`));
}

function ofWait({ reason, count }) {
  const { tone, text } = reason === "retry_backoff" ? { text: "A pause before the next try" } : explain(reason);
  // The colours of success and failure are kept for attempts.
  return { text: [text, count > 1 && h("span.muted", ` ×${count}`)], tone: tone === "info" ? "neutral" : "warn" };
}

function ofAttempt(attempt, attempts) {
  const { outcome, status_code: status, usage } = attempt;
  const figures = [
    outcome !== "completed" && words(outcome),
    status && `HTTP ${status}`,
    usage?.cost_usd != null && cost(usage),
  ];
  const text = [h("strong", attemptName(attempt, attempts)), " ", h("span.muted", figures.filter(Boolean).join(" · "))];
  return { text, tone: toneOf(outcome) === "warn" ? "bad" : toneOf(outcome) };
}
