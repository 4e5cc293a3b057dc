// Who changed what, and when.

import { get } from "./api.js";
import { h } from "./dom.js";
import { chips, DATES, filterButton, timeFilter } from "./filters.js";
import { moment, number } from "./format.js";
import { badge, empty, heading, stacked } from "./parts.js";
import { PAGE_ROWS, pagedTable } from "./table.js";

export async function render({ params: { tenant, after } }) {
  const time = timeFilter("When");
  const page = await get("v1/audit_log", { tenant, ...time.range, after, limit: PAGE_ROWS });
  const columns = [
    ["When", (entry) => h("time", moment(entry.created_at))],
    ["Action", (entry) => stacked(h("code", entry.action), particulars(entry)), "wide"],
    ["By", (entry) => stacked(entry.tenant, entry.key_id === "aws" ? "AWS credentials" : h("code", entry.key_id))],
    ["Outcome", (entry) => (entry.confirmed ? badge("completed", "Done") : badge("lost", "Unconfirmed"))],
  ];
  const about = tenant ? `What the keys of ${tenant} did.` : "Changes to settings, bulk actions and erasures.";
  return [
    heading("Audit trail", about),
    h("div.filters", chips(DATES), h("div.actions", time.menu, filterButton("Dates", DATES))),
    pagedTable(columns, page, empty("audit", time.isSet ? "No entries in this period" : "No entries yet")),
  ];
}

function particulars({ subject, fields, count }) {
  const parts = [subject, fields.length && `set ${fields.join(", ")}`, count !== null && `${number(count)} reached`];
  return parts.filter(Boolean).join(" · ");
}
