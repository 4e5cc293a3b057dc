// One provider batch: how far the provider has come, and the jobs that are in it.

import { get } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { jobColumns } from "./job-rows.js";
import { backLink, card, copyable, empty, facts, heading, notice } from "./parts.js";
import { progress, stageBadge } from "./provider-batch-progress.js";
import { PAGE_ROWS, pagedTable } from "./table.js";

export async function render({ id, params: { after }, refreshIn }) {
  const path = `v1/provider_batches/${id}`;
  const [batch, jobs] = await Promise.all([get(path), get(`${path}/jobs`, { after, limit: PAGE_ROWS })]);
  if (batch.ended_at) refreshIn(0);
  const details = facts({
    Tenant: batch.tenant,
    "Sent to": `${batch.provider} / ${batch.model}`,
    "Id there": batch.provider_batch_id && copyable(batch.provider_batch_id, "provider's id"),
    Created: moment(batch.created_at),
    "Not deleted": batch.not_deleted.join(", "),
  });
  return [
    backLink("provider-batches", "Provider batches"),
    heading(["Provider batch", stageBadge(batch)], copyable(id, "provider batch's id")),
    batch.fault && notice("bad", h("strong", "The service gave it up"), h("p", batch.fault)),
    h("div.pair", card("Progress", progress(batch)), card("Details", details)),
    pagedTable(jobColumns(), jobs, empty("jobs", "Its jobs are gone", "They were deleted, or passed their retention.")),
  ];
}
