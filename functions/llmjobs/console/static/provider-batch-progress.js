// How far a provider batch has come, at the provider and then here.

import { h } from "./dom.js";
import { counted, number, relative, words } from "./format.js";
import { badge, meter } from "./parts.js";

const STAGES = { collecting: "Gathering", polling: "At the provider" };

export const stageBadge = ({ stage }) => badge(stage === "ended" ? stage : "running", STAGES[stage] ?? words(stage));

export function progress(batch) {
  const { stage, lines, imported, answered_at_provider: answered, progress_at: grewAt } = batch;
  const isThere = stage === "polling";
  const latest = grewAt ? `, the last ${relative(grewAt)}` : "";
  const atProvider = answered
    ? `The provider has answered ${number(answered)} of ${number(lines)}${latest}`
    : `The provider has reported no answer to its ${counted(lines, "line")} yet`;
  const text = isThere ? atProvider : `${number(imported)} of ${counted(lines, "result")} in`;
  const bar = meter(text, lines, isThere ? ["info", answered] : ["good", imported]);
  return h("div.progress", bar, h("span", text), h("span.muted", fate(batch)));
}

function fate({ refusal, errors, cancelled_at: cancelledAt, ended_at: endedAt, pull_back_at: pullBackAt }) {
  const said = errors.at(-1);
  if (refusal) return `The provider refused it: ${said?.message ?? words(refusal).toLowerCase()}`;
  if (said?.message && !endedAt) return `A request failed ${relative(said.at)}: ${said.message}`;
  if (cancelledAt) return `Cancelled ${relative(cancelledAt)}`;
  if (endedAt) return `Ended ${relative(endedAt)}`;
  return pullBackAt && `What is left runs live ${relative(pullBackAt)}`;
}
