// The providers, and how each stands.

import { get } from "./api.js";
import { h } from "./dom.js";
import { action } from "./feedback.js";
import { empty, heading, siblings, stacked } from "./parts.js";
import { addProvider } from "./provider-settings.js";
import { testButton } from "./provider-test.js";
import { keyOf, providerLink, sourceOf, stateBadge, stateOf, toggle, troublesOrLimits } from "./providers.js";
import { pagedTable } from "./table.js";

export async function render() {
  const page = await get("v1/providers");
  const columns = [
    ["Provider", (each) => stacked(h("strong", providerLink(each.id)), sourceOf(each))],
    ["Status", (each) => stateBadge(stateOf(each))],
    ["Detail", (each) => stacked(each.settings.base_url, troublesOrLimits(each)), "wide"],
    ["Key", keyOf],
    ["Actions", (each) => [testButton(each.id), toggle(each)], "buttons"],
  ];
  return [
    heading("Providers", "Where calls go, for all tenants.", action("New provider", addProvider, { look: "primary" })),
    h("div.filters", siblings("providers")),
    pagedTable(columns, page, empty("providers", "No providers", "Add one, and then a route that leads to it.")),
  ];
}
