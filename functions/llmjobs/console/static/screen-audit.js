// Who changed what, and when.

import { get } from "./api.js";
import { h } from "./dom.js";
import { chips, DATES, filterButton, timeFilter } from "./filters.js";
import { moment, words } from "./format.js";
import { badge, empty, heading, stacked } from "./parts.js";
import { linkTo, linkToThing, linkWith } from "./place.js";
import { PAGE_ROWS, pagedTable } from "./table.js";

export async function render({ params: { tenant, after } }) {
  const time = timeFilter("When");
  const page = await get("v1/audit_log", { concerns: tenant, ...time.range, after, limit: PAGE_ROWS });
  const columns = [
    ["When", (entry) => h("time", moment(entry.created_at))],
    ["Action", (entry) => stacked(summary(entry), particulars(entry)), "wide"],
    !tenant && ["Done to", (entry) => entry.done_to.map(tenantLink)],
    ["By", (entry) => stacked(actor(entry), entry.key_id === "aws" ? "AWS credentials" : keyLink(entry.key_id))],
    ["Outcome", (entry) => (entry.confirmed ? badge("completed", "Done") : badge("lost", "Unconfirmed"))],
  ];
  const about = tenant
    ? `What ${tenant} did, and what was done to it.`
    : "Changes to settings, bulk actions and erasures.";
  return [
    heading("Audit trail", about),
    h("div.filters", chips(DATES), h("div.actions", time.menu, filterButton("Dates", DATES))),
    pagedTable(columns, page, empty("audit", time.isSet ? "No entries in this period" : "No entries yet")),
  ];
}

const actor = ({ tenant, acted_for: other }) => (other ? `${tenant}, acting for ${other}` : tenant);
const keyLink = (id) => h("a.code", { href: linkTo("search", { q: id }) }, id);
const tenantLink = (tenant) => h("div", h("a", { href: linkWith({ tenant }) }, tenant));

/** The API's words, whose subject is a link unless it was deleted. */
function summary({ summary: text, action, subject, done_to: [owner] }) {
  if (!subject || !text.endsWith(subject)) return text;
  const kind = action.includes("/provider_keys/") ? "provider_key" : action.split("/")[2].slice(0, -1);
  const href = (!action.startsWith("DELETE") || kind === "key") && linkToThing(kind, subject, owner);
  return [text.slice(0, -subject.length), href ? h("a.code", { href }, subject) : h("code", subject)];
}

function particulars({ fields, count, erasure_id: erasure }) {
  if (erasure) return h("a", { href: linkTo(`erasures/${erasure}`) }, "See the erasure");
  const names = fields.map((name) => words(name.replace(/_usd$/, "")).toLowerCase());
  return names.length > 0 && `${count === null ? "Set" : "Chosen by"}: ${names.join(", ")}`;
}
