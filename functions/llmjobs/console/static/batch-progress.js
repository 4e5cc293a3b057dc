// How far a batch has come.

import { h } from "./dom.js";
import { number } from "./format.js";
import { badge, meter } from "./parts.js";
import { waitingFor } from "./reasons.js";

export function progress(batch) {
  const { status, request_counts: counts, cancelled_requests: cancelled, waiting_for: reason } = batch;
  const { total, completed } = counts;
  if (!total) return h("span.muted", status === "failed" ? "The file was refused" : "Checking the file");
  const failed = counts.failed - cancelled;
  const done = `${number(completed)} of ${number(total)} completed`;
  const text = [
    done,
    batch.reused_requests && `${number(batch.reused_requests)} reused`,
    failed && `${number(failed)} failed`,
    cancelled && `${number(cancelled)} cancelled`,
    reason && waitingFor(reason),
  ];
  return h(
    "div.progress",
    meter(done, total, ["good", completed], ["bad", failed], ["neutral", cancelled]),
    h("span.muted", text.filter(Boolean).join(" · ")),
  );
}

/** The API calls a batch completed once every line has ended, even if its cap ended them. */
export function statusBadge({ status, stopped_by_cap: isCapped }) {
  return status === "completed" && isCapped ? badge("held", "Stopped by its cap") : badge(status);
}
