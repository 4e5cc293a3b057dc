// A route as a drawing, and taking back a route or a provider that was put at run time.

import { remove } from "./api.js";
import { h } from "./dom.js";
import { action, ask } from "./feedback.js";
import { words } from "./format.js";
import { toneOf } from "./parts.js";
import { go, here, linkTo } from "./place.js";
import { isFailing, providerLink, stateOf } from "./providers.js";

/** The targets in the order in which they are tried, each coloured by how it stands. */
export function routeChain({ targets }, providers) {
  function link({ provider: id, model }) {
    const provider = providers.find((each) => each.id === id);
    const state = provider ? stateFor(provider, model) : "missing";
    return h(
      `li.${state === "ok" ? "good" : toneOf(state)}`,
      h(
        "div",
        h("strong", provider ? providerLink(id) : id),
        model ? h("code", model) : h("span.muted", "the name as given"),
        state !== "ok" && h("span.state", words(state)),
      ),
    );
  }

  return h("ol.chain", { "aria-label": "Targets, in order" }, targets.map(link));
}

/** One model's trouble says nothing about the provider's others. */
function stateFor(provider, name) {
  const state = stateOf(provider);
  if (!name || !(isFailing({ state }) || state === "rate_limited")) return state;
  return provider.models.find(({ model, tier }) => model === name && !tier)?.state ?? "ok";
}

/** What comes from the settings file can be removed only there. */
export function removeButton(collection, { id, source }, consequence, look) {
  const isOverride = source === "override";
  const verb = isOverride ? "Revert" : "Remove";

  async function submit() {
    await remove(`v1/${collection}/${encodeURIComponent(id)}`);
    if (isOverride) return `${id} follows the settings file again.`;
    if (here().id) go(linkTo(collection));
    return `Removed ${id}.`;
  }

  const reverted = "All that was set here or through the API is dropped, and the settings file is in force again.";
  const body = h("p", isOverride ? reverted : consequence);
  const confirm = () => ask({ title: `${verb} ${id}?`, body, verb, danger: true, submit });
  return source !== "file" && action(verb, confirm, { look, name: `${verb} ${id}` });
}
