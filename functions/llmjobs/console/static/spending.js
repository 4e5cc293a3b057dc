// Spend against a budget or a cap.

import { h } from "./dom.js";
import { field } from "./feedback.js";
import { cost, money, number } from "./format.js";
import { amountIn } from "./forms.js";
import { facts, meter } from "./parts.js";

/** `usage` may be null, and so may `reserved`. */
export function spendMeter(usage, reserved, limit) {
  const spent = usage?.cost_usd ?? 0;
  const text = `${usage?.incomplete ? costInWords(usage) : money(spent)} of ${money(limit)}`;
  const shares = [
    [spent >= limit ? "bad" : "accent", spent],
    ["warn", reserved ?? 0],
  ];
  return h(
    "div.progress",
    meter(text, Math.max(limit, spent + (reserved ?? 0)), ...shares),
    h("span", text, reserved > 0 && h("span.muted", ` · ${money(reserved)} reserved`)),
  );
}

export const costInWords = (usage) => (usage.cost_usd === null && usage.incomplete ? "Unknown" : cost(usage));

/** Of a job, a batch or a workflow. */
export function usageFacts(usage) {
  const used = usage ?? {};
  const figures = facts({
    Cost: costInWords(used),
    Saved: used.saved_usd > 0 && `${money(used.saved_usd)} against live calls`,
    "Input tokens": number(used.input_tokens),
    Cached: used.cached_tokens > 0 && number(used.cached_tokens),
    "Output tokens": number(used.output_tokens),
    Reasoning: used.reasoning_tokens > 0 && number(used.reasoning_tokens),
  });
  return [figures, used.incomplete && h("p.muted", "Some call's tokens or price are unknown.")];
}

/** Of a batch, a workflow or a run. */
export const wasStoppedByCap = (work) => work.stopped_by_cap || work.error?.code === "cost_cap_reached";

/** For the dialog that retries a batch, a workflow or a run: a field if it has a cap, and the request's body. */
export function capChange(work) {
  const [cap, spent] = [work.max_cost_usd, work.usage?.cost_usd ?? 0];
  const isSpent = wasStoppedByCap(work) || spent >= cap;
  const value = isSpent ? Number((2 * Math.max(cap, spent)).toPrecision(2)) : cap;
  const input = h("input", { name: "cap", inputmode: "decimal", required: true, value });
  const hint = `It includes the ${money(spent)} spent so far.${isSpent ? ` The cap of ${money(cap)} is used up.` : ""}`;
  return {
    field: cap != null && field("Cost cap (USD)", input, hint),
    body: (form) => (cap == null || form.cap === String(cap) ? {} : { max_cost_usd: amountIn(form.cap.trim()) }),
  };
}
