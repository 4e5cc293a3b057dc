import { get } from "./api.js";
import { h } from "./dom.js";
import { chips } from "./filters.js";
import { cost, words } from "./format.js";
import { badge, chosen, empty, heading, idLink, menu, stacked, when } from "./parts.js";
import { progress } from "./run-progress.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

const NAMES = ["queued", "in_progress", "completed", "failed", "cancelled"];
const STATUSES = { "": "Any status", ...Object.fromEntries(NAMES.map((name) => [name, words(name)])) };

export async function render({ params: { tenant, reference, after } }) {
  const status = chosen("status", STATUSES);
  const page = await get("v1/runs", { tenant, status, reference, after, limit: PAGE_ROWS });
  const columns = [
    ["Run", (run) => stacked(idLink(run.id), run.source)],
    ["Status", (run) => badge(run.status)],
    tenantColumn(),
    ["Progress", progress, "wide"],
    ["Cost", (run) => cost(run.usage), "number"],
    ["Created", (run) => when(run.created_at), "number"],
  ];
  return [
    heading("Runs", "One prompt or workflow for each row of a table, or for each document."),
    h("div.filters", chips({ reference: "Reference" }), menu("Status", "status", STATUSES, status)),
    pagedTable(columns, page, empty("runs", status || reference ? "No runs match" : "No runs yet")),
  ];
}
