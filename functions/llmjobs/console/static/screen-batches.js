import { get } from "./api.js";
import { progress, statusBadge } from "./batch-progress.js";
import { h } from "./dom.js";
import { chips } from "./filters.js";
import { cost, words } from "./format.js";
import { chosen, empty, heading, idLink, menu, siblings, stacked, when } from "./parts.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

const NAMES = ["validating", "in_progress", "finalizing", "completed", "failed", "expired", "cancelling", "cancelled"];
const STATUSES = { "": "Any status", ...Object.fromEntries(NAMES.map((name) => [name, words(name)])) };

export async function render({ params: { tenant, reference, after } }) {
  const status = chosen("status", STATUSES);
  const page = await get("v1/batches", { tenant, status, reference, after, limit: PAGE_ROWS });
  const columns = [
    ["Batch", (batch) => stacked(idLink(batch.id), [batch.model, batch.reference].filter(Boolean).join(" · "))],
    ["Status", (batch) => stacked(statusBadge(batch), batch.priority !== "normal" && words(batch.priority))],
    tenantColumn(),
    ["Progress", progress, "wide"],
    ["Cost", (batch) => cost(batch.usage ?? {}), "number"],
    ["Created", (batch) => when(batch.created_at), "number"],
  ];
  const nothing =
    status || reference
      ? empty("batches", "No batches match", "Try another filter.")
      : empty(
          "batches",
          "No batches yet",
          "Send a JSONL file of requests to ",
          h("code", "/v1/batches"),
          ", and follow it here.",
        );
  return [
    heading("Batches", "Files of requests, each line run as a job."),
    h(
      "div.filters",
      siblings("batches"),
      chips({ reference: "Reference" }),
      menu("Status", "status", STATUSES, status),
    ),
    pagedTable(columns, page, nothing),
  ];
}
