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

const saving = (usage) => h("div.hint", `${money(usage.saved_usd)} saved`);

export async function render({ params: { tenant, reference, after } }) {
  const status = chosen("status", STATUSES);
  const page = await get("v1/runs", { tenant, status, reference, after, limit: PAGE_ROWS });
  const columns = [
    ["Run", (run) => stacked(idLink(run.id), run.source)],
    ["Status", (run) => stacked(badge(run.status), run.priority !== "normal" && words(run.priority))],
    tenantColumn(),
    ["Progress", progress, "wide"],
    ["Cost", ({ usage }) => [cost(usage), usage.saved_usd > 0 && saving(usage)], "number"],
    ["Created", (run) => when(run.created_at), "number"],
  ];
  const nothing =
    status || reference
      ? empty("runs", "No runs match", "Try another filter.")
      : empty("runs", "No runs yet", "Start one from a table or some documents. You see its estimate first.");
  return [
    heading(
      "Runs",
      "One prompt or workflow for each row of a table, or for each document.",
      chips({ reference: "Reference" }),
      menu("Status", "status", STATUSES, status),
      newRunButton(tenant),
    ),
    pagedTable(columns, page, nothing),
  ];
}
