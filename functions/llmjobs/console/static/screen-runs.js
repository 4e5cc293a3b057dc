// Runs, with how far each has come and what it has saved.

import { get } from "./api.js";
import { h } from "./dom.js";
import { chips } from "./filters.js";
import { cost, money, words } from "./format.js";
import { badge, chosen, empty, heading, idLink, menu, stacked, when } from "./parts.js";
import { progress } from "./run-progress.js";
import { newRunButton } from "./run-starting.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

const NAMES = ["queued", "in_progress", "completed", "failed", "cancelled"];
const STATUSES = { "": "Any status", ...Object.fromEntries(NAMES.map((name) => [name, words(name)])) };

export async function render({ params: { tenant, reference, after } }) {
  const status = chosen("status", STATUSES);
  const page = await get("v1/runs", { tenant, status, reference, after, limit: PAGE_ROWS });
  const columns = [
    ["Run", (run) => stacked(idLink(run.id), run.source)],
    ["Status", (run) => stacked(badge(run.status), run.priority !== "normal" && words(run.priority))],
    tenantColumn(),
    ["Progress", progress, "wide"],
    ["Cost", (run) => cost(run.usage), "number"],
    ["Saved", (run) => run.usage.saved_usd > 0 && money(run.usage.saved_usd), "number"],
    ["Created", (run) => when(run.created_at), "number"],
  ];
  const nothing =
    status || reference
      ? empty("runs", "No runs match", "Try another filter.")
      : empty("runs", "No runs yet", "Start one from a table or some documents. You see its estimate first.");
  return [
    heading("Runs", "One prompt or workflow for each row of a table, or for each document.", newRunButton(tenant)),
    h("div.filters", chips({ reference: "Reference" }), menu("Status", "status", STATUSES, status)),
    pagedTable(columns, page, nothing),
  ];
}
