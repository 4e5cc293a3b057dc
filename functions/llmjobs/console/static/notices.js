// The notices at the top of a page, which say what stopped some work or holds it up.

import { h } from "./dom.js";
import { money } from "./format.js";
import { notice } from "./parts.js";
import { explain, waitingFor } from "./reasons.js";
import { costInWords, wasStoppedByCap } from "./spending.js";

/** Of a batch, a workflow or a run. */
export function workNotices(work, noun) {
  const { error, waiting_for: reason } = work;
  return [
    wasStoppedByCap(work)
      ? capNotice(work, noun)
      : error && notice("bad", h("strong", error.code), h("p", error.message)),
    reason && notice(explain(reason).tone, waitingFor(reason)),
  ];
}

function capNotice({ usage, max_cost_usd: cap }, noun) {
  const spend = cap == null ? "" : `It has spent ${costInWords(usage ?? {})}, and the cap is ${money(cap)}. `;
  const title = h("strong", `A cost cap stopped this ${noun}`);
  return notice("warn", title, h("p", spend, "To run the rest, retry it with a higher cap."));
}
