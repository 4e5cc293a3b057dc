// The buttons that make a schedule, and change or pause one.

import { actingAs, get, patch } from "./api.js";
import { cronInWords } from "./cron.js";
import { h } from "./dom.js";
import { action } from "./feedback.js";
import { relative, shortId } from "./format.js";
import { askForm, jsonField, textField } from "./forms.js";
import { go, linkTo } from "./place.js";
import {
  costFields,
  otherFields,
  outputFields,
  ownerNote,
  promptFields,
  rethrowForForm,
  valuesOf,
  withValues,
} from "./run-fields.js";

const CRON_HINT = "Minute, hour, day, month and weekday, as in 30 2 * * *";

const outlook = ({ next_run_at: at }) => (at ? `Its next run starts ${relative(at)}.` : "It is paused.");

export function newScheduleButton(tenant) {
  async function submit({ cron, time_zone, ...values }) {
    const body = { cron, time_zone, run: withValues({}, values) };
    const made = await actingAs(tenant).post("v1/schedules", body).catch(rethrowForForm);
    go(linkTo(`schedules/${made.id}`));
    return `The schedule is saved. ${outlook(made)}`;
  }

  async function create() {
    const fields = [ownerNote(tenant), ...(await fieldsFor())];
    return askForm({ title: "New schedule", fields, verb: "Save", submit });
  }

  return action("New schedule", create, { look: "primary" });
}

export function editButton({ id, tenant }, look) {
  const path = `v1/schedules/${id}`;

  async function submit({ cron, time_zone, ...values }) {
    // A change replaces the whole run, so it is made to the run as it now stands.
    const run = Object.keys(values).length ? withValues((await get(path)).run, values) : undefined;
    // As the tenant, or an admin's edit would give a member's run an admin's rights.
    const send = run ? actingAs(tenant).patch : patch;
    return `The schedule is saved. ${outlook(await send(path, { cron, time_zone, run }).catch(rethrowForForm))}`;
  }

  async function edit() {
    const schedule = await get(path);
    const current = { ...valuesOf(schedule.run), cron: schedule.cron, time_zone: schedule.time_zone };
    return askForm({ title: "Edit the schedule", fields: await fieldsFor(schedule), current, verb: "Save", submit });
  }

  return action("Edit", edit, { look, name: `Edit ${shortId(id)}` });
}

export function switchButton({ id, paused }, look) {
  const verb = paused ? "Resume" : "Pause";
  const report = (now) => (now.paused ? "The schedule is paused. A run that it began goes on." : outlook(now));
  const turn = () => patch(`v1/schedules/${id}`, { paused: !paused }).then(report);
  return action(verb, turn, { look, name: `${verb} ${shortId(id)}` });
}

async function fieldsFor({ cron = "30 2 * * *", run } = {}) {
  const wording = h("p.hint", { role: "status" }, cronInWords(cron) ?? CRON_HINT);
  const oninput = ({ target }) => (wording.textContent = cronInWords(target.value) ?? CRON_HINT);
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const option = (value) => h("option", { value });
  const dates = "A table, or a folder. It may hold {{ date }}, or {{ date-1 }} for the day before.";
  return [
    [
      textField("cron", "Times, as cron", { required: true, initial: cron, oninput, spellcheck: "false" }),
      textField("time_zone", "Time zone", { required: true, initial: zone, list: "zones" }),
    ],
    h("datalist", { id: "zones" }, Intl.supportedValuesOf("timeZone").map(option)),
    wording,
    (!run || run.input.s3) && textField("input.s3", "Source in S3", { required: true, hint: dates }),
    ...(await taskFields(run)),
    outputFields(),
    costFields(),
    ...otherFields(),
  ];
}

function taskFields(run) {
  if (!run || run.request?.prompt) return promptFields();
  return [run.workflow ? jsonField("workflow", "Workflow", { required: true }) : jsonField("request", "Request")];
}
