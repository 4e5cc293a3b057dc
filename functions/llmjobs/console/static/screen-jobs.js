// Jobs by filter, with why each failed and the way to run them again.

import { get, session } from "./api.js";
import { unstartedCard } from "./batch-results.js";
import { bulkAction } from "./bulk.js";
import { h } from "./dom.js";
import { chips, DATES, filterButton, timeFilter } from "./filters.js";
import { isUnfinished } from "./job-actions.js";
import { jobColumns } from "./job-rows.js";
import { chosen, empty, heading, idLink, notice, tabs } from "./parts.js";
import { explain } from "./reasons.js";
import { PAGE_ROWS, pagedTable } from "./table.js";

const STATUSES = {
  "": "All",
  queued: "Queued",
  in_progress: "In progress",
  completed: "Completed",
  failed: "Failed",
  cancelled: "Cancelled",
};
const TYPED = { model: "Model", code: "Error", reference: "Reference", custom_id: "Custom id" };
const NAMED = { ...TYPED, batch: "Batch", workflow: "Workflow", run: "Run", step: "Step", waiting: "Cause" };
const STOPPED_SHORT = "The search stopped after 3,000 jobs. Older ones may match too: the next page reads on.";

export async function render({ params, refreshIn }) {
  const { tenant, batch, workflow, run, step, code, waiting, model, reference, custom_id, after } = params;
  const status = code ? "failed" : chosen("status", STATUSES);
  const time = timeFilter("Submitted");
  const named = {
    error_code: code,
    batch_id: batch,
    workflow_id: workflow,
    run_id: run,
    step: (workflow || run) && step,
    waiting_for: waiting,
    model,
    reference,
    custom_id,
  };
  const filter = { status, tenant, ...named, ...time.range };
  const isUnsuccessful = status === "failed" || status === "cancelled";
  const [page, unstarted] = await Promise.all([
    find(filter, after),
    batch && (!status || isUnsuccessful) && !after && unstartedCard(batch, { status, code, customId: custom_id }),
  ]);
  // A search may have had to read many jobs.
  const isSearch = model || code || custom_id || waiting;
  if (page.data.some(isUnfinished)) refreshIn(isSearch ? 60 : 10);
  else if (!isSearch) refreshIn(30);
  const shown = { ...params, waiting: waiting && explain(waiting).text };
  const scope = {
    Status: status ? STATUSES[status] : "Queued or in progress",
    Tenant: session.scopeInWords(tenant),
    Submitted: time.inWords,
    ...Object.fromEntries(Object.entries(NAMED).map(([name, label]) => [label, shown[name]])),
  };
  const isWorthIt = page.data.length > 0 && (status || page.data.some(isUnfinished));
  const isFiltered = status || time.isSet || Object.values(named).some(Boolean);
  const list = pagedTable(jobColumns(), page, nothing(isFiltered, isUnsuccessful));
  const statuses = tabs("Status", "status", STATUSES, status, { code: null, waiting: null });
  const typed = filterButton("Filter", { ...TYPED, ...DATES }, "Text must match exactly. Both days are included.");
  return [
    heading("Jobs", "Newest first.", isWorthIt && bulkButton(filter, scope)),
    h("div.filters", statuses, h("div.actions", time.menu, typed)),
    h("div.filters", chips({ ...NAMED, ...DATES }, shown)),
    page.has_more && page.data.length < PAGE_ROWS && notice("info", STOPPED_SHORT),
    isUnsuccessful && parentNotice(filter),
    (page.data.length > 0 || page.has_more || !unstarted) && list,
    unstarted,
  ];
}

async function find(filter, after) {
  const page = await get("v1/jobs", { ...filter, after, limit: PAGE_ROWS });
  if (!filter.batch_id || !filter.custom_id || !page.has_more) return page;
  // A batch has a bounded number of lines, and only one with this id.
  return page.data.length ? { ...page, has_more: false } : find(filter, page.last_id);
}

function parentNotice({ batch_id: batch, workflow_id: workflow, run_id: run }) {
  const parent = batch ?? workflow ?? run;
  const text = ". That page has all that did not complete, even what never became a job.";
  return parent && notice("info", "These are retried with ", idLink(parent), text);
}

function bulkButton(filter, scope) {
  const plan = { noun: "job", filter, scope };
  if (["failed", "cancelled"].includes(filter.status)) {
    const note = "Each runs again under the same id, and is billed.";
    const hasParent = filter.batch_id || filter.workflow_id || filter.run_id;
    return !hasParent && bulkAction("Retry all…", { ...plan, verb: "Retry", past: "Retried", note });
  }
  const note = "Calls that are running are cut off, and may still be billed.";
  const label = filter.status ? "Cancel all…" : "Cancel unfinished…";
  return (
    filter.status !== "completed" &&
    bulkAction(label, { ...plan, verb: "Cancel", past: "Cancelled", note, danger: true })
  );
}

function nothing(isFiltered, isUnsuccessful) {
  const elsewhere = isUnsuccessful && " What never started is no job: the page of its batch, workflow or run lists it.";
  if (isFiltered) return empty("jobs", "No jobs match", "Try fewer filters or a longer period.", elsewhere);
  return empty("jobs", "No jobs yet", "Submit one with ", h("code", 'llmjobs submit -m MODEL "Hello"'), ".");
}
