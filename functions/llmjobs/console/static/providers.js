// Each provider's state, with the switch that pauses it.

import { h } from "./dom.js";
import { moment, number, words } from "./format.js";
import { badge, card, empty, stacked } from "./parts.js";
import { pauseButton } from "./pausing.js";

export function providersCard(providers) {
  const none = empty("alert", "No providers", "Add one to llmjobs.toml, and deploy again.");
  return card("Providers", providers.length ? h("ul.rows", providers.map(providerRow)) : none);
}

function providerRow(provider) {
  const troubles = provider.models.filter((model) => model.state !== "ok").map(trouble);
  const state = badge(provider.state === "ok" ? "healthy" : provider.state);
  return h(
    "li",
    { "data-key": provider.id },
    stacked(h("strong", provider.id), troubles.length ? troubles : limits(provider)),
    state,
    toggle(provider),
  );
}

function limits({ requests_per_minute: requests, tokens_per_minute: tokens, max_in_flight: calls }) {
  const set = [
    [requests, "requests/min"],
    [tokens, "tokens/min"],
    [calls, "in flight"],
  ].filter(([limit]) => limit);
  return set.map(([limit, unit]) => `${number(limit)} ${unit}`).join(" · ") || "No limits set";
}

function trouble({ model, tier, state, since, held_tenants: held, learned_requests_per_minute: pace }) {
  const details = [
    `${words(state).toLowerCase()} since ${moment(since)}`,
    held && `for ${held.join(", ")}`,
    pace && `paced at ${number(pace)}/min`,
  ];
  return h("div", `${model}${tier ? ` (${tier})` : ""}: ${details.filter(Boolean).join(", ")}`);
}

function toggle({ id, state }) {
  const consequence = "No more calls will start there, for any tenant. Its jobs fall back if they can, or else wait.";
  return pauseButton("providers", id, state === "paused", consequence);
}
