// What has a given reference or custom_id.

import { get } from "./api.js";
import { h } from "./dom.js";
import { badge, card, heading, idLink, when } from "./parts.js";
import { linkTo } from "./place.js";
import { table, tenantColumn } from "./table.js";

const SHOWN = 10;
const COLLECTIONS = { jobs: "Jobs", batches: "Batches", workflows: "Workflows" };

export async function render({ params: { tenant, q } }) {
  if (!q) return heading("Search", "Type an id, a reference or a custom_id into the top bar.");
  const find = (collection, filter) => get(`v1/${collection}`, { tenant, ...filter, limit: SHOWN });
  const [lines, ...referenced] = await Promise.all([
    find("jobs", { custom_id: q }),
    ...Object.keys(COLLECTIONS).map((collection) => find(collection, { reference: q })),
  ]);
  const cards = Object.entries(COLLECTIONS).map(([collection, title], at) => {
    const { data, has_more: hasMore } = referenced[at];
    const all = hasMore && h("a", { href: linkTo(collection, { reference: q }) }, "See all");
    return data.length > 0 && card(`${title} with this reference`, found(data), all);
  });
  return [
    heading("Search", h("bdi", q)),
    cards.some(Boolean) ? cards : card("By reference", h("p.muted", "Nothing has exactly this reference.")),
    linesCard(lines, q),
  ];
}

function linesCard({ data, has_more: hasMore, last_id: after }, customId) {
  const further = hasMore && h("a", { href: linkTo("jobs", { custom_id: customId, after }) }, "Search older jobs");
  const none = hasMore
    ? "None of the newest 3,000 jobs has it. Older ones have not been searched; a batch's page searches all of its lines."
    : "No line of a batch has it.";
  return card("Lines with this custom_id", data.length ? found(data) : h("p.muted", none), further);
}

function found(rows) {
  const columns = [
    ["Id", (row) => idLink(row.id)],
    ["Status", (row) => badge(row.status)],
    tenantColumn(),
    ["Model", (row) => row.model, "wide"],
    ["Created", (row) => when(row.created_at), "number"],
  ];
  return table(columns, rows);
}
