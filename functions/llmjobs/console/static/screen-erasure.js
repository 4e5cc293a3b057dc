// How far the erasure of a tenant, a batch or a workflow has come.

import { get } from "./api.js";
import { h } from "./dom.js";
import { moment, number, words } from "./format.js";
import { badge, card, copyable, facts, heading, notice } from "./parts.js";

const WAITS = {
  jobs: "Calls that were running may still store an answer, until their time-out has passed.",
  uploads: "An upload link is still valid, and cannot be taken back.",
};

export async function render({ id, refreshIn }) {
  const erasure = await get(`v1/erasures/${id}`);
  const isDone = erasure.status === "completed";
  refreshIn(isDone ? 0 : 5);
  if (isDone && erasure.subject === "tenant") dispatchEvent(new Event("tenantschange"));
  const counts = Object.entries(erasure.erased).map(([kind, count]) => [words(kind), number(count)]);
  const details = facts({
    [words(erasure.subject)]: h("code", erasure.subject_id),
    Tenant: erasure.tenant,
    Began: moment(erasure.created_at),
    Completed: isDone && moment(erasure.completed_at),
  });
  return [
    heading(["Erasure", badge(erasure.status)], copyable(id, "erasure's id")),
    isDone
      ? notice("good", `All that the ${erasure.subject} stored is erased. Its usage totals stay.`)
      : notice(
          "info",
          "It is already gone to every caller. Erasing takes a few minutes, and goes on if you leave this page.",
          erasure.waiting_for.map((kind) =>
            h("p", WAITS[kind] ?? `It waits for its ${words(kind).toLowerCase()} to end.`),
          ),
        ),
    h(
      "div.pair",
      card(
        isDone ? "Erased" : "Erased so far",
        counts.length ? facts(Object.fromEntries(counts)) : h("p.muted", "Nothing."),
      ),
      card("Details", details),
    ),
  ];
}
