// The batches that were made at providers for economy jobs, and what that saved.

import { get } from "./api.js";
import { h } from "./dom.js";
import { cost, money } from "./format.js";
import { chosen, empty, heading, idLink, menu, siblings, stacked, stat, when } from "./parts.js";
import { progress, stageBadge } from "./provider-batch-progress.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

const STATUSES = { "": "Any status", open: "Open", ended: "Ended" };

export async function render({ params: { tenant, after } }) {
  const status = chosen("status", STATUSES);
  const [page, { total }] = await Promise.all([
    get("v1/provider_batches", { tenant, status, after, limit: PAGE_ROWS }),
    get("v1/overview", { tenant, window: "week" }),
  ]);
  const columns = [
    ["Batch", (batch) => stacked(idLink(batch.id), h("code", batch.provider_batch_id))],
    ["Sent to", (batch) => `${batch.provider} / ${batch.model}`],
    ["Stage", stageBadge],
    tenantColumn(),
    ["Progress", progress, "wide"],
    ["Created", (batch) => when(batch.created_at), "number"],
  ];
  const about = "Economy jobs are gathered into one when their provider has a batch API and their deadline allows.";
  return [
    heading("Provider batches", "Those of the last 7 days, made for economy jobs."),
    h("div.filters", siblings("batches"), menu("Status", "status", STATUSES, status)),
    h(
      "div.pair",
      stat("Saved in 7 days", money(total.saved_usd), "By every cheaper way, against live calls"),
      stat("Spent in 7 days", cost(total), "On all calls"),
    ),
    pagedTable(columns, page, empty("batches", status ? "None has this status" : "No provider batches", about)),
  ];
}
