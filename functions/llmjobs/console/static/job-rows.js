// The columns of a table of jobs.

import { h } from "./dom.js";
import { cost, excerpt, milliseconds, words } from "./format.js";
import { cancelButton, parentOf, retryButton } from "./job-actions.js";
import { badge, idLink, stacked, when } from "./parts.js";
import { here, linkTo, linkWith, pathOf } from "./place.js";
import { waitingFor } from "./reasons.js";
import { tenantColumn } from "./table.js";

const PARENTS = { batch: "Batch", wf: "Workflow", run: "Run" };

export function jobColumns() {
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
  const parent = parentOf(job);
  return parent && h("a", { href: linkTo(pathOf(parent)) }, PARENTS[parent.split("_")[0]]);
}

function detail({ error, waiting, webhook, attempts, status, reused }) {
  if (error) {
    const href = here().section === "jobs" ? linkWith({ code: error.code }) : linkTo("jobs", { code: error.code });
    const sameError = h("a.code", { href, title: "Show the jobs with this error" }, error.code);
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
