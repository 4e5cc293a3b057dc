// One schedule: what it runs, when it will, and what came of its last turns.

import { get } from "./api.js";
import { deliveriesOf, receivers } from "./deliveries.js";
import { h } from "./dom.js";
import { deleteButton } from "./erasing.js";
import { cost, moment, money, relative, words } from "./format.js";
import {
  backLink,
  card,
  copyable,
  facts,
  folded,
  heading,
  idLink,
  jsonBox,
  notice,
  stacked,
  tagList,
  textBox,
} from "./parts.js";
import { linkTo } from "./place.js";
import { progress } from "./run-progress.js";
import { editButton, switchButton } from "./schedule-actions.js";
import { outcomeOf, stateOf, timesOf } from "./schedule-parts.js";
import { table } from "./table.js";

const ERASED = "It starts no more runs, and its events are erased. Its runs stay.";
const TURN = { weekday: "short", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export async function render({ id }) {
  const [schedule, deliveries] = await Promise.all([get(`v1/schedules/${id}`), deliveriesOf(id)]);
  const { tenant, run, turns, time_zone: timeZone } = schedule;
  const reference = run.reference ?? id;
  const { data: runs } = await get("v1/runs", { tenant, reference, limit: 20 });
  const made = (turn) => runs.find((each) => each.id === turn.run_id);
  const local = (seconds) => new Date(seconds * 1000).toLocaleString("en-US", { ...TURN, timeZone });
  const all = runs.length > 0 && h("a", { href: linkTo("runs", { reference }) }, "See its runs");
  return [
    backLink("schedules", "Schedules"),
    heading(
      ["Schedule", stateOf(schedule)],
      copyable(id, "schedule's id"),
      switchButton(schedule, "normal"),
      editButton(schedule, "normal"),
      deleteButton("schedules", id, { noun: "schedule", consequence: ERASED }),
    ),
    turns.length > 0 && trouble(turns[0], made(turns[0])),
    h(
      "div.split",
      h(
        "div",
        card("Last turns", turnsTable(turns, made, local), all),
        card("What it runs", task(run, schedule.source)),
        deliveries.data.length > 0 && card("Webhooks", receivers(deliveries)),
      ),
      h("div", card("Next runs", nextRuns(schedule, local)), card("Details", details(schedule))),
    ),
  ];
}

function trouble({ status, error }, run) {
  if (run?.error) return notice("bad", h("strong", "Its last run failed"), h("p", run.error.message));
  const tone = status === "failed" ? "bad" : "warn";
  return error && notice(tone, h("strong", "Its last turn started no run"), h("p", error.message));
}

function turnsTable(turns, made, local) {
  function detail(turn) {
    const [run, error] = [made(turn), turn.error ?? made(turn)?.error];
    return [run && progress(run), error && stacked(h("code", error.code), error.message)];
  }

  const columns = [
    ["Time", (turn) => stacked(local(turn.scheduled_for), turn.run_id && idLink(turn.run_id))],
    ["Outcome", (turn) => outcomeOf(turn, made(turn))],
    ["Detail", detail, "wide"],
    ["Cost", (turn) => made(turn) && cost(made(turn).usage), "number"],
  ];
  return turns.length ? table(columns, turns) : h("p.muted", "None of its times has come yet.");
}

function nextRuns(schedule, local) {
  const entry = (at) => h("li.info", h("div.top", local(at), h("time.muted", relative(at))));
  return [
    stacked(h("strong", timesOf(schedule)), `By the clock of ${schedule.time_zone}`),
    schedule.paused
      ? h("p.muted", "None, while it is paused. Times that pass in a pause get no run.")
      : h("ol.timeline", schedule.next_runs_at.map(entry)),
  ];
}

function task(run, source) {
  return [
    facts({
      Source: h("code", source),
      Model: run.request?.model ?? run.request?.payload?.model,
      Output: run.output && h("code", run.output.s3),
      Priority: run.priority && words(run.priority),
      "Cost cap": run.max_cost_usd && `${money(run.max_cost_usd)} for each run`,
      Reuse: run.reuse === false && "Off",
      Tags: tagList(run.tags),
    }),
    run.request?.prompt && textBox(run.request.prompt),
    folded("Run as JSON", jsonBox(run)),
  ];
}

function details({ tenant, cron, created_at: createdAt }) {
  return facts({ Tenant: tenant, Cron: h("code", cron), Created: moment(createdAt) });
}
