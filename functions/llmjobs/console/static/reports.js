// What an action says that it did. Each takes the server's reply, since the screen may be older than the truth.

const ENDINGS = ["completed", "failed", "expired"];

/** For a job, a batch, a workflow or a run. */
export const cancelReport =
  (noun) =>
  ({ status, cancelling_at: isStopping }) => {
    if (status === "cancelled") return `The ${noun} is cancelled.`;
    if (ENDINGS.includes(status)) return `The ${noun} had already ended: it ${status}.`;
    return isStopping ? `The ${noun} is stopping.` : `The ${noun} had nothing left to stop.`;
  };

export const retryReport =
  (noun) =>
  ({ status }) => {
    if (ENDINGS.includes(status)) return `The ${noun} has ${status}.`;
    if (status === "cancelled") return `The ${noun} is cancelled.`;
    return status === "queued" ? `The ${noun} is queued to run again.` : `The ${noun} is running again.`;
  };
