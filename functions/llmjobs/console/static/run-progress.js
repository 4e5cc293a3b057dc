// How far a run has come.

import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { meter } from "./parts.js";
import { waitingFor } from "./reasons.js";

export function progress({ counts: { total, completed, failed }, waiting_for: reason }) {
  const done = `${number(completed)} of ${counted(total, "row")} completed`;
  return h(
    "div.progress",
    meter(done, total, ["good", completed], ["bad", failed]),
    h("span.muted", [done, reason && waitingFor(reason)].filter(Boolean).join(" · ")),
  );
}
