// The buttons that act on one job.

import { post } from "./api.js";
import { h } from "./dom.js";
import { action, ask } from "./feedback.js";

export const isUnfinished = (job) => job.status === "queued" || job.status === "in_progress";
export const parentOf = (job) => job.batch_id ?? job.workflow_id;

export function retryButton(job, look) {
  const retry = () => post(`v1/jobs/${job.id}/retry`).then(() => "The job is queued to run again.");
  // The jobs of a batch or a workflow are retried with it.
  return ["failed", "cancelled"].includes(job.status) && !parentOf(job) && action("Retry", retry, { look });
}

export function cancelButton(job, look) {
  async function submit() {
    const { status } = await post(`v1/jobs/${job.id}/cancel`);
    return status === "cancelled" ? "The job is cancelled." : `The job had already ${status}.`;
  }

  const body = h("p", "A call that is running is cut off, and may still be billed.");
  const cancel = () => ask({ title: "Cancel this job?", body, verb: "Cancel job", danger: true, submit });
  return isUnfinished(job) && action("Cancel", cancel, { look });
}
