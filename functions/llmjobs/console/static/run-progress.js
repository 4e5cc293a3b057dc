// How far a run has come: through its stages, and through its rows.

import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { icon } from "./icons.js";
import { meter } from "./parts.js";
import { waitingFor } from "./reasons.js";

const STAGES = {
  reading: "Read the source",
  matching: "Find equal rows",
  reusing: "Reuse answers",
  feeding: "Call the model",
  writing: "Write the output",
};
const MARKS = { good: "done", info: "under way", bad: "failed", warn: "stopped", neutral: "not begun" };
const ORDER = Object.keys(STAGES);

export const hasReached = ({ stage }, wanted) => ORDER.indexOf(stage) >= ORDER.indexOf(wanted);

/** The API's count of failed rows includes those that were stopped. */
export const rowCounts = ({ counts, stopped_rows: stopped }) => ({
  ...counts,
  failed: counts.failed - stopped,
  stopped,
});

export function progress(run) {
  const { total, completed, reused, failed, stopped, skipped } = rowCounts(run);
  if (run.stage === "reading") {
    const soFar = total ? `: ${counted(total, "row")} so far` : "";
    return h("span.muted", run.ended_at ? "The source was not read" : `Reading the source${soFar}`);
  }
  const done = `${number(completed)} of ${counted(total, "row")} completed`;
  const others = Object.entries({ reused, failed, stopped, skipped }).filter(([, count]) => count);
  const text = [done, ...others.map(([name, count]) => `${number(count)}\u00a0${name}`)];
  return h(
    "div.progress",
    meter(done, total, ["good", completed], ["bad", failed], ["warn", stopped], ["neutral", skipped]),
    h("span.muted", [...text, run.waiting_for && waitingFor(run.waiting_for)].filter(Boolean).join(" · ")),
  );
}

export function stages(run) {
  function stage([name, text], place) {
    const tone = toneAt(run, name);
    const sign = tone === "good" ? icon("check") : place + 1;
    const mark = h("span.mark", { role: "img", "aria-label": MARKS[tone] }, sign);
    return h(`li.${tone}`, { "aria-current": tone === "info" && "step" }, mark, text);
  }

  const shown = Object.entries(STAGES).filter(([name]) => name !== "writing" || run.output);
  return h("ol.stages", { "aria-label": "Stages" }, shown.map(stage));
}

function toneAt(run, name) {
  const { stage, status, output, ended_at: endedAt, stopped_rows: stopped } = run;
  const present = stage === "writing" && !output ? "feeding" : stage;
  if (!hasReached(run, name)) return "neutral";
  if (name === "feeding" && stopped && (endedAt || present !== name)) return "warn";
  if (name !== present || status === "completed" || output?.manifest) return "good";
  if (!endedAt) return "info";
  return status === "cancelled" ? "warn" : "bad";
}
