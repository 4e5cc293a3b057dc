// Schedules, with when each runs next and what came of its last turn.

import { get } from "./api.js";
import { h } from "./dom.js";
import { excerpt } from "./format.js";
import { empty, heading, idLink, stacked, when } from "./parts.js";
import { editButton, newScheduleButton, switchButton } from "./schedule-actions.js";
import { outcomeOf, stateOf, timesOf } from "./schedule-parts.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

export async function render({ params: { tenant, after } }) {
  const [page, failed] = await Promise.all([
    get("v1/schedules", { tenant, after, limit: PAGE_ROWS }),
    get("v1/runs", { tenant, status: "failed", limit: 100 }),
  ]);
  const columns = [
    ["Schedule", (each) => stacked(idLink(each.id), each.source)],
    ["Status", (each) => stacked(stateOf(each), each.next_run_at && ["Next ", when(each.next_run_at)])],
    tenantColumn(),
    ["Times", (each) => stacked(timesOf(each), each.time_zone)],
    ["Last turn", (each) => lastTurn(each.last_turn, failed.data), "wide"],
    ["Actions", (each) => [switchButton(each), editButton(each)], "buttons"],
  ];
  const nothing = empty("schedules", "No schedules yet", "Run a table each night, and pay only for its new rows.");
  return [
    heading("Schedules", "Each starts a run at set times.", newScheduleButton(tenant)),
    pagedTable(columns, page, nothing),
  ];
}

function lastTurn(turn, failedRuns) {
  if (!turn) return h("span.muted", "None yet");
  const run = failedRuns.find(({ id }) => id === turn.run_id);
  const error = turn.error ?? run?.error;
  const detail = [turn.run_id && h("div", idLink(turn.run_id)), error && excerpt(error.message)];
  return stacked([outcomeOf(turn, run), " ", when(turn.scheduled_for)], detail);
}
