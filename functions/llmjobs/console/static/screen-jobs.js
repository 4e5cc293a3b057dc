// Jobs by filter, with why each failed and the way to run them again.

import { get, session } from "./api.js";
import { bulkAction } from "./bulk.js";
import { h } from "./dom.js";
import { chips, DATES, filterButton, timeFilter } from "./filters.js";
import { cost, excerpt, milliseconds, words } from "./format.js";
import { cancelButton, isUnfinished, parentOf, retryButton } from "./job-actions.js";
import { badge, chosen, empty, heading, idLink, notice, stacked, tabs, when } from "./parts.js";
import { linkTo, linkWith, pathOf } from "./place.js";
import { waitingFor } from "./reasons.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

const STATUSES = {
  "": "All",
  queued: "Queued",
  in_progress: "In progress",
  completed: "Completed",
  failed: "Failed",
  cancelled: "Cancelled",
};
const TYPED = { model: "Model", code: "Error", reference: "Reference", custom_id: "Custom id" };
const NAMED = { ...TYPED, batch: "Batch", workflow: "Workflow", step: "Step" };
const STOPPED_SHORT = "The search stopped after 3,000 jobs. Older ones may match too: the next page reads on.";

export async function render({ params, refreshIn }) {
  const { tenant, batch, workflow, step, code, model, reference, custom_id, after } = params;
  const status = code ? "failed" : chosen("status", STATUSES);
  const time = timeFilter("Submitted");
  const named = {
    error_code: code,
    batch_id: batch,
    workflow_id: workflow,
    step: workflow && step,
    model,
    reference,
    custom_id,
  };
  const filter = { status, tenant, ...named, ...time.range };
  const page = await find(filter, after);
  // A search may have had to read many jobs.
  const isSearch = model || code || custom_id;
  if (page.data.some(isUnfinished)) refreshIn(isSearch ? 60 : 10);
  else if (!isSearch) refreshIn(30);
  const scope = {
    Status: status ? STATUSES[status] : "Queued or in progress",
    Tenant: session.scopeInWords(tenant),
    Submitted: time.inWords,
    ...Object.fromEntries(Object.entries(NAMED).map(([name, label]) => [label, params[name]])),
  };
  const isWorthIt = page.data.length > 0 && (status || page.data.some(isUnfinished));
  const typed = filterButton("Filter", { ...TYPED, ...DATES }, "Text must match exactly. Both days are included.");
  return [
    heading("Jobs", "Newest first.", isWorthIt && bulkButton(filter, scope)),
    h("div.filters", tabs("Status", "status", STATUSES, status, { code: null }), h("div.actions", time.menu, typed)),
    h("div.filters", chips({ ...NAMED, ...DATES })),
    page.has_more && page.data.length < PAGE_ROWS && notice("info", STOPPED_SHORT),
    pagedTable(columns(), page, nothing(status || time.isSet || Object.values(named).some(Boolean))),
  ];
}

async function find(filter, after) {
  const page = await get("v1/jobs", { ...filter, after, limit: PAGE_ROWS });
  if (!filter.batch_id || !filter.custom_id || !page.has_more) return page;
  // A batch has a bounded number of lines, and only one with this id.
  return page.data.length ? { ...page, has_more: false } : find(filter, page.last_id);
}

function bulkButton(filter, scope) {
  const plan = { noun: "job", filter, scope };
  if (["failed", "cancelled"].includes(filter.status)) {
    const note =
      "Each runs again under the same id, and is billed. Those of a batch or a workflow are retried from its page.";
    const hasParent = filter.batch_id || filter.workflow_id;
    return !hasParent && bulkAction("Retry all…", { ...plan, verb: "Retry", past: "Retried", note });
  }
  const note = "Calls that are running are cut off, and may still be billed.";
  const label = filter.status ? "Cancel all…" : "Cancel unfinished…";
  return (
    filter.status !== "completed" &&
    bulkAction(label, { ...plan, verb: "Cancel", past: "Cancelled", note, danger: true })
  );
}

function columns() {
  return [
    ["Job", (job) => stacked(idLink(job.id), [job.model, job.reference ?? job.custom_id].filter(Boolean).join(" · "))],
    ["Status", (job) => stacked(badge(job.status), job.priority !== "normal" && words(job.priority))],
    tenantColumn(),
    ["Detail", detail, "wide"],
    ["Cost", (job) => cost(job.usage), "number"],
    ["Submitted", (job) => when(job.created_at), "number"],
    ["Actions", (job) => retryButton(job) || cancelButton(job) || parentLink(job), "buttons"],
  ];
}

function parentLink(job) {
  const noun = job.run_id ? "Run" : job.batch_id ? "Batch" : "Workflow";
  return parentOf(job) && h("a", { href: linkTo(pathOf(parentOf(job))) }, noun);
}

function detail({ error, waiting, webhook, attempts, status, reused }) {
  if (error) {
    const sameError = h(
      "a.code",
      { href: linkWith({ code: error.code }), title: "Show the jobs with this error" },
      error.code,
    );
    return stacked(sameError, excerpt(error.message));
  }
  if (waiting) return waitingFor(waiting.reason);
  if (["retrying", "undelivered"].includes(webhook?.status)) return badge(webhook.status, `Webhook ${webhook.status}`);
  if (reused) return h("span.muted", "Reused an answer");
  const last = attempts.at(-1);
  const way = { background: " in the background", provider_batch: " in a provider batch" }[last?.via] ?? "";
  if (status === "in_progress") return h("span.muted", `Calling ${last.provider}`);
  if (status !== "completed" || !last?.ended_at) return null;
  return h("span.muted", `Answered by ${last.provider}${way && `${way},`} in ${milliseconds(last.duration_ms)}`);
}

function nothing(isFiltered) {
  if (isFiltered) return empty("jobs", "No jobs match", "Try fewer filters or a longer period.");
  return empty("jobs", "No jobs yet", "Submit one with ", h("code", 'llmjobs submit -m MODEL "Hello"'), ".");
}
