// The notices at the top of a page, which say what stopped some work or holds it up.

import { get, session } from "./api.js";
import { h } from "./dom.js";
import { money, number } from "./format.js";
import { notice } from "./parts.js";
import { here, linkTo } from "./place.js";
import { explain, waitingFor } from "./reasons.js";
import { costInWords, wasStoppedByCap } from "./spending.js";

// By reason: what is so, what follows from it, and the screen on which an admin ends it.
const HOLDUPS = {
  tenant_paused: ["Paused tenant", "Jobs are accepted, and wait until an admin resumes it.", "tenants"],
  monthly_budget: ["Monthly budget spent", "Jobs wait until an admin raises it, or the month ends.", "tenants"],
  provider_paused: ["Paused provider", "Jobs fall back if they can, or wait until an admin resumes it.", "providers"],
  provider_refused_key: ["Refused key", "Jobs fall back if they can, or wait until the key works.", "providers"],
  provider_unavailable: ["Failing provider", "Jobs fall back if they can, or wait until it recovers."],
};
// By screen, the reasons that an admin is told of there in more detail.
const TOLD_IN_FULL = {
  overview: ["provider_unavailable"],
  providers: ["provider_refused_key", "provider_unavailable"],
};
const NAMES_SHOWN = 5;
const FRESH_MS = 20_000;

let latest = {};

/** What holds up the work of the chosen tenant, or of any. A page that redraws often does not ask each time. */
export async function serviceNotices(tenant, { mayBeOld }) {
  if (!mayBeOld || latest.tenant !== tenant || performance.now() > latest.at + FRESH_MS) {
    const reply = await get("v1/notices", { tenant }).catch(() => null);
    if (!reply) return notice("warn", "Whether anything holds work up could not be checked.");
    latest = { tenant, at: performance.now(), data: reply.data };
  }
  const told = (session.isAdmin && TOLD_IN_FULL[here().section]) || [];
  const shown = latest.data.filter((each) => !told.includes(each.reason));
  return [...Map.groupBy(shown, (each) => each.reason)].map(holdup);
}

function holdup([reason, notices]) {
  const { tone, text } = explain(reason);
  const [title, effect, section] = HOLDUPS[reason] ?? [text];
  const names = notices.map(({ provider, tenant }) =>
    provider && tenant ? `${provider} (${tenant})` : (provider ?? tenant),
  );
  const areOwnKeys = notices.every(({ provider, tenant }) => provider && tenant);
  const remedy = areOwnKeys ? "provider-keys" : session.isAdmin && section;
  const others = names.length > NAMES_SHOWN ? ` and ${number(names.length - NAMES_SHOWN)} more` : "";
  return h(
    `div.notice.holdup.${tone}`,
    h("span", h("strong", `${title}: ${names.slice(0, NAMES_SHOWN).join(", ")}${others}. `), effect),
    h("a", { href: linkTo("jobs", { waiting: reason }) }, "See what waits"),
    remedy && h("a", { href: linkTo(remedy) }, "Put it right"),
  );
}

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
