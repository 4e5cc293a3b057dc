// One batch: its progress, its results, and its files.

import { get, post } from "./api.js";
import { progress, statusBadge } from "./batch-progress.js";
import { failuresCard, resultsCard, unstartedCard } from "./batch-results.js";
import { deliveriesOf, isOpen, receivers } from "./deliveries.js";
import { h } from "./dom.js";
import { deleteButton } from "./erasing.js";
import { action, ask, field } from "./feedback.js";
import { counted, moment, number, shortId, words } from "./format.js";
import { workNotices } from "./notices.js";
import { backLink, card, copyable, facts, heading, jsonBox, stacked, tagList } from "./parts.js";
import { go, linkTo } from "./place.js";
import { cancelReport, retryReport } from "./reports.js";
import { capChange, spendMeter, usageFacts } from "./spending.js";
import { table } from "./table.js";

const ERASED = "It stops, and its jobs, results and events are erased. The file that it was made from stays.";

export async function render({ id, params: { after }, refreshIn }) {
  const [batch, failures, unstarted, results, deliveries] = await Promise.all([
    get(`v1/batches/${id}`),
    failuresCard(id),
    unstartedCard(id),
    resultsCard(id, after),
    deliveriesOf(id),
  ]);
  const endedAt = batch.completed_at ?? batch.failed_at ?? batch.expired_at ?? batch.cancelled_at;
  refreshIn(endedAt ? deliveries.data.some(isOpen) && 10 : 5);
  const ways = h("div.actions", h("a", { href: linkTo("jobs", { batch: id }) }, "See its jobs"), findButton(id));
  const lines = [card("Progress", progress({ ...batch, waiting_for: null }), ways), failures, unstarted, results];
  const cap = batch.max_cost_usd !== null && spendMeter(batch.usage, batch.reserved_usd, batch.max_cost_usd);
  return [
    backLink("batches", "Batches"),
    heading(
      ["Batch", statusBadge(batch)],
      copyable(id, "batch's id"),
      endedAt ? retryButton(batch) : cancelButton(batch),
      deleteButton("batches", id, { noun: "batch", consequence: ERASED }),
    ),
    workNotices(batch, "batch"),
    h(
      "div.split",
      h(
        "div",
        batch.errors ? faultsCard(batch.errors.data) : lines,
        deliveries.data.length > 0 && card("Webhooks", receivers(deliveries)),
      ),
      h(
        "div",
        filesCard(batch, endedAt),
        card("Details", details(batch, endedAt)),
        card("Usage", [cap, usageFacts(batch.usage)]),
        batch.metadata && card("Metadata", jsonBox(batch.metadata)),
      ),
    ),
  ];
}

function findButton(id) {
  const body = () => field("Custom id", h("input", { name: "custom_id", required: true }));
  const submit = async (form) => go(linkTo("jobs", { batch: id, ...form }));
  return action("Find a line…", () => ask({ title: "Find a line", body: body(), verb: "Find", submit }));
}

function retryButton(batch) {
  const { failed } = batch.request_counts;
  const lines = counted(failed, "line");

  function retry() {
    const cap = capChange(batch);
    const about = h("p", `This runs the ${lines} that did not complete, at their usual cost. Other results are kept.`);
    const submit = (form) =>
      post(`v1/batches/${batch.id}/retry`, cap.body(form)).then(retryReport("batch"));
    return ask({ title: "Retry this batch?", body: [about, cap.field], verb: `Retry ${lines}`, submit });
  }

  return (
    failed > 0 && action(batch.cancelled_requests ? "Run the rest…" : "Retry failed lines…", retry, { look: "primary" })
  );
}

function cancelButton({ id, status }) {
  const submit = () => post(`v1/batches/${id}/cancel`).then(cancelReport("batch"));
  const body = h("p", "Finished results are kept, and every other line is listed in the error file.");
  const cancel = () => ask({ title: "Cancel this batch?", body, verb: "Cancel batch", danger: true, submit });
  return ["validating", "in_progress"].includes(status) && action("Cancel", cancel, { look: "normal" });
}

function faultsCard(faults) {
  const columns = [
    ["Line", (fault) => number(fault.line)],
    ["Problem", (fault) => stacked(h("code", fault.code), fault.message), "wide"],
  ];
  return card("Why the file was refused", table(columns, faults));
}

function filesCard(batch, endedAt) {
  function row(name) {
    const id = batch[`${name}_file_id`];
    const button = action("Download", () => download(id), { name: `Download the ${name} file` });
    return id && h("li", stacked(words(name), h("code", { title: id }, shortId(id))), button);
  }

  const later = !endedAt && h("p.muted", "The output and error files are written when the batch ends.");
  return card("Files", [h("ul.rows", ["output", "error", "input"].map(row)), later]);
}

/** The browser saves it straight from storage, so its size does not matter. */
async function download(fileId) {
  const { url } = await get(`v1/files/${fileId}/link`);
  h("a", { href: url, rel: "noreferrer" }).click();
}

function details(batch, endedAt) {
  return facts({
    Tenant: batch.tenant,
    Reference: batch.reference,
    Tags: tagList(batch.tags),
    Model: batch.model,
    Endpoint: h("code", batch.endpoint),
    Priority: words(batch.priority),
    Round: batch.run > 1 && batch.run,
    Created: moment(batch.created_at),
    "Runs live from": !endedAt && batch.pull_back_at && moment(batch.pull_back_at),
    [endedAt ? "Ended" : "Expires"]: moment(endedAt ?? batch.expires_at),
  });
}
