// The timelines on a job's page: its attempts, and the tries to deliver its webhooks.

import { receivers } from "./deliveries.js";
import { h } from "./dom.js";
import { cost, counted, milliseconds, moment, money, number } from "./format.js";
import { badge, card, copyable, folded, textBox, toneOf } from "./parts.js";

const TRIES_SHOWN = 3;
const WAYS = { live: "Live call", background: "In the background", provider_batch: "In a provider batch" };

export function attemptsCard({ attempts, reused }) {
  const none = reused ? "It needed no call, as its answer had been paid for already." : "No call has been made.";
  return card("Attempts", attempts.length ? h("ol.timeline", attempts.map(attemptEntry)) : h("p.muted", none));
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

function attemptEntry({
  number: place,
  provider,
  model,
  via,
  outcome,
  status_code: status,
  error,
  calls,
  usage,
  started_at: start,
  duration_ms: length,
  request_id: requestId,
  own_key: ownKey,
}) {
  const figures = [
    WAYS[via],
    status && `HTTP ${status}`,
    length !== null && milliseconds(length),
    ownKey && "With the tenant's own key",
    calls > 1 && counted(calls, "refusal"),
    usage?.input_tokens != null && `${number(usage.input_tokens)} tokens in, ${number(usage.output_tokens)} out`,
    usage?.cost_usd != null && cost(usage),
    usage?.saved_usd > 0 && `${money(usage.saved_usd)} saved`,
  ];
  const title = [h("strong", `${place}. ${provider} / ${model}`), badge(outcome)];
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
