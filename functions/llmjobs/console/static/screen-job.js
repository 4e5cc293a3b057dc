// One job: what was asked, what came back, and everything that was tried on the way.

import { get } from "./api.js";
import { deliveriesOf, isOpen } from "./deliveries.js";
import { h } from "./dom.js";
import { deleteButton } from "./erasing.js";
import { moment, now, relative, words } from "./format.js";
import { cancelButton, isUnfinished, parentOf, retryButton } from "./job-actions.js";
import { answerCard, requestCard } from "./job-bodies.js";
import { attemptsCard, webhookCards } from "./job-history.js";
import { textSoFar } from "./job-stream.js";
import { timelineCard } from "./job-timeline.js";
import { backLink, badge, card, copyable, facts, heading, idLink, jsonBox, notice, tagList } from "./parts.js";
import { explain, waitingFor } from "./reasons.js";
import { usageFacts } from "./spending.js";

const ERASED = "It is cancelled if need be, and its request, answers and events are erased.";

// A request never changes and may be megabytes, so it is read once however often the screen is drawn.
let remembered = {};

export async function render({ id, refreshIn }) {
  const job = await get(`v1/jobs/${id}`);
  // After the job, whose events are written with its end.
  const [tries, deliveries] = await Promise.all([get(`v1/jobs/${id}/deliveries`), deliveriesOf(id)]);
  const request =
    remembered.id === id ? remembered.request : await get(`v1/jobs/${id}/request`).catch((error) => error);
  if (!(request instanceof Error) || request.status === 302) remembered = { id, request };
  const partial = job.status === "in_progress" && !job.waiting && (await textSoFar(job));
  if (isUnfinished(job)) refreshIn(job.waiting ? 10 : 2);
  else if (deliveries.data.some(isOpen)) refreshIn(5);
  else if (mayCostMore(job)) refreshIn(now() - job.ended_at < 120 ? 2 : 30);
  const webhooks = webhookCards(job, deliveries, tries.data);
  return [
    backLink("jobs", "Jobs"),
    heading(
      ["Job", badge(job.status), job.reused && badge("reused")],
      copyable(job.id, "job's id"),
      retryButton(job, "primary"),
      cancelButton(job, "normal"),
      deleteButton("jobs", id, { noun: "job", consequence: ERASED }),
    ),
    notices(job),
    h(
      "div.split",
      h("div", answerCard(job, partial), requestCard(job, request), timelineCard(job), attemptsCard(job), webhooks),
      h("div", card("Details", details(job)), card("Usage", usageFacts(job.usage)), metadataCard(job.metadata)),
    ),
  ];
}

/** What a call that was cut off had cost is known only once its worker, or its provider, has learned of that. */
const mayCostMore = ({ attempts }) => ["running", "cancelled"].includes(attempts.at(-1)?.outcome);

function notices(job) {
  const { error, waiting, notes } = job;
  const viaParent = parentOf(job) && h("p", "To run it again, retry ", idLink(parentOf(job)), ".");
  return [
    error && notice("bad", h("strong", error.code), h("p", error.message), viaParent),
    waiting && notice(explain(waiting.reason).tone, h("strong", waitingFor(waiting.reason)), h("p", outlook(job))),
    notes.map((note) => notice("info", note)),
  ];
}

function outlook({ waiting: { until }, expires_at: expiresAt, pull_back_at: pullBackAt }) {
  if (until >= expiresAt) return `If that lasts, it expires ${relative(expiresAt)}.`;
  return pullBackAt && until >= pullBackAt
    ? `At the latest, it runs live ${relative(until)}.`
    : `Next try ${relative(until)}.`;
}

function details(job) {
  return facts({
    Tenant: job.tenant,
    Reference: job.reference,
    Tags: tagList(job.tags),
    Model: job.model,
    Endpoint: h("code", job.endpoint),
    Priority: words(job.priority),
    Run: job.run_id && idLink(job.run_id),
    Workflow: job.workflow_id && idLink(job.workflow_id),
    Batch: job.batch_id && idLink(job.batch_id),
    "Custom id": job.custom_id,
    Submitted: moment(job.created_at),
    Started: job.started_at && moment(job.started_at),
    Ended: job.ended_at && moment(job.ended_at),
    "Runs live from": isUnfinished(job) && job.pull_back_at && moment(job.pull_back_at),
    Expires: isUnfinished(job) && moment(job.expires_at),
    "Finish reason": job.finish_reason,
  });
}

function metadataCard(metadata) {
  return Object.keys(metadata).length > 0 && card("Metadata", jsonBox(metadata));
}
