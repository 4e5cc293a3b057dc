// What has a given id, reference, name or custom_id, in any tenant that the key may see.

import { get, session } from "./api.js";
import { h } from "./dom.js";
import { shortId, words } from "./format.js";
import { badge, card, heading, notice, stacked, when } from "./parts.js";
import { here, linkTo, linkToThing, pathOf } from "./place.js";
import { table } from "./table.js";

const SHOWN = 10;
const MATCHES = { short_id: "id", provider_batch_id: "id at the provider" };
const STOPPED_SHORT = "Only the newest ids were compared with this. Search for the whole id to find an older one.";

export async function render({ params: { q } }) {
  if (!q?.trim()) return heading("Search", "Type an id, a reference or a custom_id into the top bar.");
  const { data: found, more_with_reference: more, stopped_short: isPartial } = await get("v1/search", { q });
  const [first] = found;
  // Unless the reader has moved on meanwhile.
  if (found.length === 1 && first.by !== "reference" && pathOf(first.id) && here().params.q === q) {
    location.replace(linkOf(first));
    return null;
  }
  const lines = await get("v1/jobs", { custom_id: q, limit: SHOWN }).catch(unlessTooLong);
  const groups = [...Map.groupBy(found, (each) => `${each.object} ${each.by}`).values()];
  return [
    heading("Search", [h("bdi", q), session.isAdmin && ", in all tenants"]),
    isPartial && notice("info", STOPPED_SHORT),
    groups.length ? groups.map((group) => groupCard(group, more, q)) : nothingCard(),
    linesCard(lines, q),
  ];
}

function unlessTooLong(error) {
  if (error.status !== 400) throw error;
  return { data: [] };
}

const linkOf = ({ object: kind, id, tenant }) => linkToThing(kind, id, tenant);

function groupCard(group, more, reference) {
  const [{ object: kind, by }] = group;
  const plural = kind + (kind.endsWith("ch") ? "es" : "s");
  const all = h("a", { href: linkTo(plural, { reference: reference.trim(), tenant: null }) }, "See all");
  const title = `${words(plural)} with this ${MATCHES[by] ?? by}`;
  return card(title, results(group), by === "reference" && more.includes(kind) && all);
}

function nothingCard() {
  const whose = session.isAdmin ? "Nothing" : `Nothing of ${session.me.tenant}`;
  const text = `${whose} has exactly this id or reference. It may have been deleted, or passed its retention.`;
  return card("By id or reference", h("p.muted", text));
}

function linesCard({ data, has_more: hasMore, last_id: after }, customId) {
  const older = linkTo("jobs", { custom_id: customId, after, tenant: null });
  const none = hasMore
    ? "None of the newest 3,000 jobs has it. Older ones have not been searched; a batch's page searches all of its lines."
    : "No line that has started has it. A batch's page also finds the lines that never started.";
  const lines = data.map((job) => ({ ...job, object: "job", label: job.model }));
  const further = hasMore && h("a", { href: older }, "Search older jobs");
  return card("Lines with this custom_id", data.length ? results(lines) : h("p.muted", none), further);
}

function results(rows) {
  function name(row) {
    const [href, text] = [linkOf(row), pathOf(row.id) ? shortId(row.id) : row.id];
    return stacked(href ? h("a.code", { href, title: row.id }, text) : h("code", text), row.label);
  }

  const columns = [
    ["Found", name, "wide"],
    rows.some((row) => row.status) && ["Status", (row) => row.status && badge(row.status)],
    session.isAdmin && rows[0].tenant && ["Tenant", (row) => row.tenant],
    rows[0].created_at && ["Created", (row) => when(row.created_at), "number"],
  ];
  return table(columns, rows);
}
