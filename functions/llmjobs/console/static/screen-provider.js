// One provider: what is wrong with it, its models and key, and the routes that lead to it.

import { get } from "./api.js";
import { h } from "./dom.js";
import { action, ask } from "./feedback.js";
import { moment } from "./format.js";
import { backLink, card, facts, heading, notice, stacked, when } from "./parts.js";
import { linkTo } from "./place.js";
import * as forms from "./provider-settings.js";
import { testButton } from "./provider-test.js";
import {
  keyOf,
  limits,
  modelName,
  operatorsRefusal,
  ownKeysRefused,
  sourceOf,
  stateBadge,
  stateOf,
  toggle,
  trouble,
} from "./providers.js";
import { removeButton, routeChain } from "./routes.js";
import { table } from "./table.js";

const REMOVED =
  "Its key is deleted, and tenants' own keys for it stop being used. Work that it already has is finished.";

export async function render({ id }) {
  const [providers, routes] = await Promise.all([get("v1/providers"), get("v1/routes")]);
  const provider = forms.providerIn(providers, id);
  const refusal = operatorsRefusal(provider);
  return [
    backLink("providers", "Providers"),
    heading(
      [id, stateBadge(stateOf(provider))],
      provider.settings.base_url,
      testButton(id, { look: "normal" }),
      action("Edit", () => forms.editBasics(id), { look: "normal" }),
      toggle(provider, "normal"),
      removeButton("providers", provider, REMOVED, "normal"),
    ),
    provider.problem && notice("bad", provider.problem),
    refusal &&
      notice("bad", h("strong", `It has refused its key since ${moment(refusal.since)}`), h("p", refusal.message)),
    h(
      "div.split",
      h("div", modelsCard(provider), routesCard(id, routes.data, providers.data), headersCard(provider)),
      h("div", card("Details", details(provider)), keyCard(provider), featuresCard(provider)),
    ),
  ];
}

function details(provider) {
  const { protocol, bedrock_region: region, tenants } = provider.settings;
  return facts({
    Source: sourceOf(provider),
    Protocol: protocol ? h("code", protocol) : "By its address",
    Bedrock: region,
    Limits: limits(provider) || "Learned from its replies",
    Tenants: tenants ? tenants.join(", ") || "None" : "All",
  });
}

function keyCard(provider) {
  const { id, settings, key_set_at: setAt, key_worked_at: workedAt } = provider;
  const known = facts({
    Key: keyOf(provider),
    Variable: !setAt && settings.api_key_env && h("code", settings.api_key_env),
    Set: setAt && when(setAt),
    "Seen to work": workedAt ? when(workedAt) : "Not yet",
  });
  return card(
    "Key",
    [known, ownKeysRefused(provider)],
    !settings.bedrock_region && action("Set a key", () => forms.setKey(id)),
  );
}

function featuresCard({ id, settings }) {
  const inWords = (value) => (typeof value === "boolean" ? (value ? "On" : "Off") : [value].flat().join(", "));
  const set = forms.FEATURES.flat().filter(({ name }) => name in settings);
  const shown = facts(Object.fromEntries(set.map(({ name, label }) => [label, inWords(settings[name])])));
  const edit = action("Edit", () => forms.editFeatures(id), { name: "Edit the features" });
  return card("Features", set.length ? shown : h("p.muted", "All have their defaults."), edit);
}

function modelsCard({ id, models: states, settings: { models = {} } }) {
  const unseen = Object.keys(models).filter((name) => !states.some(({ model, tier }) => model === name && !tier));
  const rows = [...states, ...unseen.map((model) => ({ model, state: "ok" }))].map((each) => ({
    ...each,
    id: modelName(each),
    set: (Object.hasOwn(models, each.model) && models[each.model]) || {},
  }));
  const dollars = (usd) => `$${usd.toLocaleString("en-US", { maximumFractionDigits: 6 })}`;
  const prices = ({ prices: per }) => per && `${dollars(per.input)} in, ${dollars(per.output ?? 0)} out a million`;
  const detail = (row) => [row.state !== "ok" && trouble(row), prices(row.set), limits(row.set)].filter(Boolean);
  const edit = (row) => action("Edit", () => forms.editModel(id, row.model), { name: `Edit ${row.id}` });
  const columns = [
    ["Model", (row) => stacked(row.id, row.state !== "ok" && stateBadge(row.state))],
    ["Detail", (row) => detail(row).map((line) => h("div.muted", line)), "wide"],
    ["Actions", edit, "buttons"],
  ];
  const none = h("p.muted", "No model has prices or limits of its own, or has had trouble in the last hour.");
  const add = action("Set prices or limits", () => forms.editModel(id));
  return card("Models", rows.length ? table(columns, rows) : none, add);
}

function routesCard(id, routes, providers) {
  const leading = routes.filter(({ targets }) => targets.some(({ provider }) => provider === id));
  const row = (route) => h("li", h("div.stacked", h("code", route.id), routeChain(route, providers)));
  const none = h("p.muted", "No route names it, so jobs reach it only if it is the default provider.");
  return card(
    "Routes",
    leading.length ? h("ul.rows", leading.map(row)) : none,
    h("a", { href: linkTo("routes") }, "All routes"),
  );
}

function headersCard({ id, settings: { headers = {} } }) {
  function row([name, value]) {
    const body = h("p", `Calls to ${id} will go without it.`);
    const submit = () => forms.changeHeader(id, name, null);
    const remove = () => ask({ title: `Remove ${name}?`, body, verb: "Remove header", danger: true, submit });
    return h("li", stacked(h("code", name), value), action("Remove", remove, { name: `Remove ${name}` }));
  }

  const rows = Object.entries(headers).map(row);
  const none = h("p.muted", "Calls go with no headers of your own.");
  return card(
    "Headers",
    rows.length ? h("ul.rows", rows) : none,
    action("Set a header", () => forms.setHeader(id)),
  );
}
