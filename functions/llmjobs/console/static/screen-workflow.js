// One workflow: its graph, and the chosen step with its jobs.

import { get, post } from "./api.js";
import { deliveriesOf, isOpen, receivers } from "./deliveries.js";
import { h } from "./dom.js";
import { deleteButton } from "./erasing.js";
import { action, ask } from "./feedback.js";
import { cost, counted, excerpt, moment, number, words } from "./format.js";
import { isUnfinished } from "./job-actions.js";
import { answerBox } from "./job-bodies.js";
import { workNotices } from "./notices.js";
import {
  backLink,
  badge,
  card,
  copyable,
  facts,
  heading,
  idLink,
  jsonBox,
  notice,
  sought,
  stacked,
  tagList,
} from "./parts.js";
import { linkTo } from "./place.js";
import { cancelReport, retryReport } from "./reports.js";
import { capChange, spendMeter, usageFacts } from "./spending.js";
import { PAGE_ROWS, pager, table } from "./table.js";
import { graph } from "./workflow-graph.js";

const ERASED = "It stops, and its input, jobs, answers and events are erased.";

export async function render({ id, params, refreshIn }) {
  const [workflow, deliveries] = await Promise.all([get(`v1/workflows/${id}`), deliveriesOf(id)]);
  const { steps, usage, max_cost_usd: cap } = workflow;
  const name = Object.hasOwn(steps, params.step) ? params.step : mostTelling(steps);
  const step = await get(`v1/workflows/${id}/steps/${name}`, { after: params.after, limit: PAGE_ROWS });
  refreshIn(isUnfinished(workflow) ? 5 : deliveries.data.some(isOpen) && 10);
  return [
    backLink("workflows", "Workflows"),
    heading(
      ["Workflow", badge(workflow.status)],
      copyable(id, "workflow's id"),
      isUnfinished(workflow) ? cancelButton(workflow) : retryButton(workflow),
      deleteButton("workflows", id, { noun: "workflow", consequence: ERASED }),
    ),
    workNotices(workflow, "workflow"),
    h(
      "div.split",
      h(
        "div",
        outputCard(workflow),
        card("Steps", graph(steps, name), h("a", { href: linkTo("jobs", { workflow: id }) }, "See its jobs")),
        params.step ? sought(stepCard(id, step)) : stepCard(id, step),
        deliveries.data.length > 0 && card("Webhooks", receivers(deliveries)),
      ),
      h(
        "div",
        card("Details", details(workflow)),
        card("Usage", [cap !== null && spendMeter(usage, workflow.reserved_usd, cap), usageFacts(usage)]),
        Object.keys(workflow.metadata).length > 0 && card("Metadata", jsonBox(workflow.metadata)),
      ),
    ),
  ];
}

function mostTelling(steps) {
  const names = Object.keys(steps);
  const first = (status) => names.find((name) => steps[name].status === status);
  return first("failed") ?? first("in_progress") ?? names.at(-1);
}

function outputCard(workflow) {
  const answer = workflow.output_omitted ? h("p.muted", "It is too large to show here.") : answerBox(workflow);
  return answer && card("Output", answer, h("span.muted", `From step ${workflow.output}`));
}

function stepCard(id, step) {
  const { name, type, items, error } = step;
  const columns = [
    ["Item", (item) => stacked(number(item.index), item.job_id && idLink(item.job_id))],
    ["Status", (item) => badge(item.status)],
    [type === "split" ? "Part" : "Answer and input", itemDetail, "wide"],
    type !== "split" && ["Cost", (item) => cost(item.usage ?? {}), "number"],
  ];
  const content = [
    error && notice("bad", h("strong", error.code), h("p", error.message)),
    step.notes.map((note) => notice("info", note)),
    facts({
      Status: badge(step.status),
      Job: step.job_id && idLink(step.job_id),
      Jobs:
        type === "map" &&
        items.length > 0 &&
        h("a", { href: linkTo("jobs", { workflow: id, step: name }) }, "Open as a list"),
      Reused: step.reused > 0 && counted(step.reused, "answer"),
      Cost: step.is_value ? "None, as it calls no model" : cost(step.usage),
    }),
    step.output_omitted ? h("p.muted", "The answer is too large to show here. Its job has it.") : answerBox(step),
    type !== "call" && items.length > 0 && table(columns, items),
  ];
  return card(`Step ${name}`, content, pager({ ...step, last_id: items.at(-1)?.index }, { step: name }));
}

function itemDetail({ item, item_omitted: isOmitted, error, output_text: text }) {
  const given = isOmitted ? "Too large to show here" : excerpt(typeof item === "string" ? item : JSON.stringify(item));
  const outcome = error ? [h("code", error.code), ": ", excerpt(error.message)] : text && excerpt(text);
  return stacked(outcome && h("p.excerpt", { dir: "auto" }, outcome), given);
}

function cancelButton({ id, cancelling_at: isStopping }) {
  const submit = () => post(`v1/workflows/${id}/cancel`).then(cancelReport("workflow"));
  const body = h("p", "Finished answers are kept. Calls that are running are cut off, and may still be billed.");
  const cancel = () => ask({ title: "Cancel this workflow?", body, verb: "Cancel workflow", danger: true, submit });
  return !isStopping && action("Cancel", cancel, { look: "normal" });
}

function retryButton(workflow) {
  function retry() {
    const cap = capChange(workflow);
    const about = h("p", "This runs only the steps and items that did not complete, at their usual cost.");
    const submit = (form) =>
      post(`v1/workflows/${workflow.id}/retry`, cap.body(form)).then(retryReport("workflow"));
    return ask({ title: "Retry this workflow?", body: [about, cap.field], verb: "Retry workflow", submit });
  }

  return workflow.status !== "completed" && !workflow.run_id && action("Retry…", retry, { look: "primary" });
}

function details(workflow) {
  return facts({
    Tenant: workflow.tenant,
    Run: workflow.run_id && idLink(workflow.run_id),
    Reference: workflow.reference,
    Tags: tagList(workflow.tags),
    Priority: words(workflow.priority),
    Created: moment(workflow.created_at),
    [workflow.ended_at ? "Ended" : "Expires"]: moment(workflow.ended_at ?? workflow.expires_at),
  });
}
