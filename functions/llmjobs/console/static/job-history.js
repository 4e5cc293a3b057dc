// The timelines on a job's page: its attempts, and the tries to deliver its webhooks.

import { receivers } from "./deliveries.js";
import { h } from "./dom.js";
import { cost, counted, milliseconds, moment, money, number } from "./format.js";
import { badge, card, copyable, folded, textBox, toneOf } from "./parts.js";

const TRIES_SHOWN = 3;
const WAYS = { live: "Live call", background: "In the background", provider_batch: "In a provider batch" };

export function attemptsCard({ attempts, reused }) {
  const none = reused ? "It needed no call, as its answer had been paid for already." : "No call has been made.";
  const entries = attempts.map((each) => attemptEntry(attemptName(each, attempts), each));
  return card("Attempts", entries.length ? h("ol.timeline", entries) : h("p.muted", none));
}

/** Refusals are merged under the number of the last. They make a range unless another target was tried between. */
export function attemptName(attempt, attempts) {
  const { number: last, calls } = attempt;
  if (calls === 1) return `Attempt ${last}`;
  const earlier = attempts.slice(0, attempts.indexOf(attempt));
  const before = earlier.reduce((sum, each) => sum + each.calls, 0);
  const isRange = before === (earlier.at(-1)?.number ?? 0) && before + calls === last;
  return isRange ? `Attempts ${before + 1}–${last}` : `Attempt ${last} and ${number(calls - 1)} earlier`;
}

export function webhookCards(job, deliveries, tries) {
  if (!deliveries.data.length)
    return job.webhook && card("Webhooks", h("p.muted", `Nothing has been sent to ${job.webhook.url} yet.`));
  const entries = tries.map(tryEntry).reverse();
  const [latest, earlier] = [entries.slice(0, TRIES_SHOWN), entries.slice(TRIES_SHOWN)];
  const log = [h("ol.timeline", latest), earlier.length > 0 && folded("Earlier tries", h("ol.timeline", earlier))];
  return [card("Webhooks", receivers(deliveries)), tries.length > 0 && card("Webhook log", log)];
}

function entry(state, title, at, figures, ...more) {
  const top = h("div.top", title, h("time.muted", moment(at)));
  return h(`li.${toneOf(state)}`, top, h("div.muted", figures.filter(Boolean).join(" · ")), more);
}

function attemptEntry(name, { provider, model, via, outcome, status_code: status, error, calls, usage, ...rest }) {
  const { started_at: start, duration_ms: length, request_id: requestId, own_key: ownKey } = rest;
  const figures = [
    WAYS[via],
    status && `HTTP ${status}`,
    length !== null && milliseconds(length),
    ownKey && "With the tenant's own key",
    calls > 1 && counted(calls, "refusal"),
    usage?.input_tokens != null && `${counted(usage.input_tokens, "token")} in, ${number(usage.output_tokens)} out`,
    usage?.cost_usd != null && cost(usage),
    usage?.saved_usd > 0 && `${money(usage.saved_usd)} saved`,
  ];
  const title = [h("strong", `${name}: ${provider} / ${model}`), badge(outcome)];
  const request = requestId && h("div.muted", "The provider's request id: ", copyable(requestId, "request id"));
  return entry(outcome, title, start, figures, request, error && h("p", h("code", error.code), ": ", error.message));
}

function tryEntry({
  event_type: type,
  url,
  created_at: at,
  duration_ms: length,
  status_code: status,
  success,
  reply,
  error,
}) {
  const state = success ? "delivered" : "failed";
  const title = [h("strong", type), badge(state, status ? `HTTP ${status}` : "No reply")];
  return entry(
    state,
    title,
    at,
    [url, milliseconds(length)],
    error && h("p", error),
    reply && textBox(reply, "code"),
  );
}
