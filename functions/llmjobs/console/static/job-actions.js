// The buttons that act on one job.

import { post } from "./api.js";
import { h } from "./dom.js";
import { action, ask } from "./feedback.js";
import { cancelReport, retryReport } from "./reports.js";

export const isUnfinished = (job) => job.status === "queued" || job.status === "in_progress";
export const parentOf = (job) => job.run_id ?? job.batch_id ?? job.workflow_id;

export function retryButton(job, look) {
  const retry = () => post(`v1/jobs/${job.id}/retry`).then(retryReport("job"));
  // The jobs of a batch, a workflow or a run are retried with it.
  return ["failed", "cancelled"].includes(job.status) && !parentOf(job) && action("Retry", retry, { look });
}

export function cancelButton(job, look) {
  const submit = () => post(`v1/jobs/${job.id}/cancel`).then(cancelReport("job"));
  const body = h("p", "A call that is running is cut off, and may still be billed.");
  const cancel = () => ask({ title: "Cancel this job?", body, verb: "Cancel job", danger: true, submit });
  return isUnfinished(job) && action("Cancel", cancel, { look });
}
