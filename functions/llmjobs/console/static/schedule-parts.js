// A schedule's state and times, and what came of a turn.

import { cronInWords } from "./cron.js";
import { h } from "./dom.js";
import { badge } from "./parts.js";

export const stateOf = ({ paused }) => badge(paused ? "paused" : "active");
export const timesOf = ({ cron }) => cronInWords(cron) ?? h("code", cron);

/** A turn that started a run is as good as its `run`, where that is known. */
export function outcomeOf({ status }, run) {
  if (status === "started") return run ? badge(run.status) : badge("started");
  return status === "skipped" ? badge("paused", "Skipped") : badge("failed", "Refused");
}
