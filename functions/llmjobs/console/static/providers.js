// How a provider stands, in the words and buttons that several screens share.

import { h } from "./dom.js";
import { moment, number, relative, words } from "./format.js";
import { badge, card, empty, notice, stacked } from "./parts.js";
import { pauseButton } from "./pausing.js";
import { linkTo } from "./place.js";

const SOURCES = { file: "The settings file", stored: "Added at run time", override: "Overrides the settings file" };

export const sourceOf = ({ source }) => SOURCES[source];
export const providerLink = (id) => h("a", { href: linkTo(`providers/${id}`) }, id);
export const isFailing = ({ state }) => state === "failing" || state === "circuit_open";
export const stateBadge = (state) => badge(state === "ok" ? "healthy" : state);
export const operatorsRefusal = (provider) => provider.refused_keys.find(({ tenant }) => !tenant);

export function stateOf(provider) {
  if (provider.state === "paused") return "paused";
  if (provider.problem) return "unusable";
  return operatorsRefusal(provider) ? "key_refused" : provider.state;
}

export function providersCard(providers) {
  const none = empty("providers", "No providers", h("a", { href: linkTo("providers") }, "Add one"), " to run jobs.");
  const row = (each) =>
    h(
      "li",
      { "data-key": each.id },
      stacked(h("strong", providerLink(each.id)), troublesOrLimits(each)),
      stateBadge(stateOf(each)),
      toggle(each),
    );
  return card("Providers", providers.length ? h("ul.rows", providers.map(row)) : none);
}

export function troublesOrLimits(provider) {
  const troubled = provider.models.filter((model) => model.state !== "ok");
  const lines = [
    provider.problem,
    operatorsRefusal(provider)?.message,
    ...troubled.map((model) => `${modelName(model)}: ${trouble(model)}`),
    ownKeysRefused(provider),
  ].filter(Boolean);
  return lines.length ? lines.map((line) => h("div", line)) : limits(provider) || "No limits set";
}

export function limits({ requests_per_minute: requests, tokens_per_minute: tokens, max_in_flight: calls }) {
  const set = [
    [requests, "requests/min"],
    [tokens, "tokens/min"],
    [calls, "in flight"],
  ].filter(([limit]) => limit);
  return set.map(([limit, unit]) => `${number(limit)} ${unit}`).join(" · ");
}

export const modelName = ({ model, tier }) => (tier ? `${model} (${tier})` : model);

export function trouble({ state, since, last_failure: last, held_tenants: held, learned_requests_per_minute: pace }) {
  const details = [
    `${words(state).toLowerCase()} since ${moment(since)}`,
    held && `for ${held.join(", ")}`,
    last && `last ${lastFailure(last)}`,
    pace && `paced at ${number(pace)}/min`,
  ];
  return details.filter(Boolean).join(", ");
}

function lastFailure({ at, code, status_code: status }) {
  const what = status >= 400 ? `HTTP ${status}` : code === "provider_unavailable" && !status ? "unreachable" : code;
  return `failure ${relative(at)}${what ? ` (${what})` : ""}`;
}

export function outageNotice(id, model) {
  const title = h("strong", `Model ${modelName(model)} of `, providerLink(id), " is failing");
  const since = `It began on ${moment(model.since)}. Last ${lastFailure(model.last_failure)}.`;
  return notice("bad", title, h("p", `${since} Its jobs fall back, or wait and start when it answers.`));
}

export function ownKeysRefused({ refused_keys: refusals }) {
  const tenants = refusals.map(({ tenant }) => tenant).filter(Boolean);
  const whose = tenants.length > 3 ? `${number(tenants.length)} tenants` : tenants.join(", ");
  const href = linkTo("provider-keys", { tenant: tenants.length === 1 ? tenants[0] : null });
  return whose && h("a", { href }, `It refuses the own key of ${whose}`);
}

export function toggle({ id, state }, look) {
  const consequence = "No more calls will start there, for any tenant. Its jobs fall back if they can, or else wait.";
  return pauseButton("providers", id, state === "paused", consequence, look);
}

export function keyOf({ key_hint: hint, settings }) {
  if (settings.bedrock_region) return "The worker's role";
  if (hint) return h("span.code", `…${hint}`);
  return settings.api_key_env ? "From the deploy" : "None";
}
