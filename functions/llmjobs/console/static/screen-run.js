// One run: its stages, its results, and what it has cost and saved.

import { get, post } from "./api.js";
import { legend } from "./chart.js";
import { deliveriesOf, isOpen, receivers } from "./deliveries.js";
import { h } from "./dom.js";
import { deleteButton } from "./erasing.js";
import { action, ask, checkbox } from "./feedback.js";
import { counted, moment, money, words } from "./format.js";
import { workNotices } from "./notices.js";
import { backLink, badge, card, copyable, facts, heading, idLink, jsonBox, meter, notice, tagList } from "./parts.js";
import { linkTo, linkWith } from "./place.js";
import { cancelReport, retryReport } from "./reports.js";
import { estimateCard } from "./run-estimate.js";
import { hasReached, progress, rowCounts, stages } from "./run-progress.js";
import { resultsCard } from "./run-results.js";
import { capChange, spendMeter, usageFacts } from "./spending.js";

const ERASED = "It stops, and its rows, answers, jobs and events are erased. What it wrote to S3 stays.";

export async function render({ id, params, refreshIn }) {
  const run = await get(`v1/runs/${id}`);
  // After the run, whose events are written with its end.
  const [results, deliveries] = await Promise.all([resultsCard(run, params.after), deliveriesOf(id)]);
  const { usage, max_cost_usd: cap } = run;
  // Finding the rows of one kind may have meant reading many.
  refreshIn(run.ended_at ? deliveries.data.some(isOpen) && 10 : params.only ? 30 : 5);
  const jobs = hasReached(run, "feeding") && h("a", { href: linkTo("jobs", { run: id }) }, "See its jobs");
  return [
    backLink("runs", "Runs"),
    heading(
      ["Run", badge(run.cancelling_at && !run.ended_at ? "cancelling" : run.status)],
      copyable(id, "run's id"),
      retryButton(run),
      cancelButton(run),
      deleteButton("runs", id, { noun: "run", consequence: ERASED }),
    ),
    workNotices(run, "run"),
    failures(run),
    run.notes.map((note) => notice("info", note)),
    h(
      "div.split",
      h(
        "div",
        card("Progress", [stages(run), progress({ ...run, waiting_for: null })], jobs),
        results,
        deliveries.data.length > 0 && card("Webhooks", receivers(deliveries)),
      ),
      h(
        "div",
        card("Usage", [cap !== null && spendMeter(usage, run.reserved_usd, cap), usageFacts(usage)]),
        savingCard(run),
        estimateCard(run),
        card("Details", details(run)),
        Object.keys(run.metadata).length > 0 && card("Metadata", jsonBox(run.metadata)),
      ),
    ),
  ];
}

/** A run completes even if its rows fail. */
function failures(run) {
  const { failed } = rowCounts(run);
  const link = h("a", { href: linkWith({ only: "failed" }) }, "See which, and why");
  return (
    run.status === "completed" && failed > 0 && notice("bad", h("strong", `${counted(failed, "row")} failed. `), link)
  );
}

function savingCard({ usage: { cost_usd: paid, saved_usd: saved }, saved_by_reuse_usd: byReuse, model }) {
  if (!saved) return null;
  const shares = [
    ["accent", paid ?? 0, "Paid"],
    ["good", byReuse, "Reused rows"],
    // A run of workflows has no model.
    ["neutral", saved - byReuse, model ? "Economy" : "Economy and reused steps"],
  ].filter(([, amount]) => amount > 1e-9);
  const whole = saved + paid;
  const text = `It saved ${Math.floor((100 * saved) / whole)}% of the ${money(whole)} that live calls would have cost`;
  const keys = shares.map(([tone, amount, name]) => ({ tone, name: `${name} ${money(amount)}` }));
  return card("Saving", [meter(text, whole, ...shares), legend(keys), h("p.muted", `${text}.`)]);
}

function retryButton(run) {
  const { failed, stopped } = rowCounts(run);

  function retry() {
    const cap = capChange(run);
    const body = [
      h("p", "This runs only the rows that did not complete, at their usual cost. An output is written anew."),
      cap.field,
      failed > 0 && stopped > 0 && checkbox("only_capped", `Leave out the ${counted(failed, "row")} that failed`),
    ];
    const request = (form) => ({ ...cap.body(form), only_capped: Boolean(form.only_capped) });
    const submit = (form) => post(`v1/runs/${run.id}/retry`, request(form)).then(retryReport("run"));
    return ask({ title: "Retry this run?", body, verb: "Retry run", submit });
  }

  return run.retryable && action(stopped ? "Run the rest…" : "Retry…", retry, { look: "primary" });
}

function cancelButton({ id, ended_at: endedAt, cancelling_at: isStopping }) {
  const submit = () => post(`v1/runs/${id}/cancel`).then(cancelReport("run"));
  const body = h("p", "Finished answers are kept. Calls that are running are cut off, and may still be billed.");
  const cancel = () => ask({ title: "Cancel this run?", body, verb: "Cancel run", danger: true, submit });
  return !endedAt && !isStopping && action("Cancel", cancel, { look: "normal" });
}

function details(run) {
  return facts({
    Tenant: run.tenant,
    Source: h("code", run.source),
    Output: run.output && copyable(run.output.s3, "output's address"),
    Schedule: run.schedule_id && idLink(run.schedule_id),
    Reference: run.reference !== run.schedule_id && run.reference,
    Tags: tagList(run.tags),
    Model: run.model,
    Priority: words(run.priority),
    Reuse: !run.reuse && "Off",
    Round: run.round > 1 && run.round,
    Created: moment(run.created_at),
    [run.ended_at ? "Ended" : "Expires"]: moment(run.ended_at ?? run.expires_at),
  });
}
