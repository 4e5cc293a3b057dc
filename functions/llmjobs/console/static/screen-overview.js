// How the service is doing, and what needs someone's attention.

import { get, session } from "./api.js";
import { chart, legend } from "./chart.js";
import { h } from "./dom.js";
import { compact, counted, dayAndTime, duration, money, number, timeOfDay } from "./format.js";
import { icon } from "./icons.js";
import { card, chosen, empty, heading, meter, notice, stat, tabs } from "./parts.js";
import { linkTo } from "./place.js";
import { isFailing, outageNotice, providersCard } from "./providers.js";
import { explain } from "./reasons.js";
import { costInWords } from "./spending.js";

const WINDOWS = { hour: "Hour", day: "Day", week: "Week" };
const SPANS = { hour: "the last hour", day: "the last 24 hours", week: "the last 7 days" };
const GLANCE = 20;

export async function render({ params: { tenant } }) {
  const span = chosen("window", WINDOWS, "day");
  const [overview, missed, letters, providers] = await Promise.all([
    get("v1/overview", { window: span, tenant }),
    get("v1/deliveries", { tenant, limit: GLANCE }),
    session.isAdmin && !tenant && get("v1/dead_letters", { limit: GLANCE }),
    session.isAdmin && get("v1/providers"),
  ]);
  return [
    heading("Overview", `Jobs and spend over ${SPANS[span]}.`, tabs("Period", "window", WINDOWS, span)),
    overview.backlog === null &&
      notice("warn", "The sweeper has not sampled the backlog in the last 3 minutes, so these figures may be behind."),
    providers && providers.data.map((provider) => outages(provider, overview.backlog_causes)),
    h("div.alerts", alerts(overview, missed, letters)),
    h("div.stats", stats(overview)),
    h("div.pair", backlogCard(overview.backlog_causes), causesCard(overview)),
    h("div.pair", charts(overview)),
    providers && providersCard(providers.data),
  ];
}

/** Only those that hold up the jobs in view. The providers' card has the rest. */
function outages({ id, models }, { failing_targets: targets }) {
  const holdsJobs = (each) => isFailing(each) && !each.tier && targets.includes(`${id}/${each.model}`);
  return models.filter(holdsJobs).map((model) => outageNotice(id, model));
}

function alerts({ total, failures, more_still_failed: hasMore }, missed, letters) {
  const alert = (tone, href, text) => h(`a.notice.${tone}`, { href }, icon("alert"), h("span", text), icon("next"));
  const atLeast = (count, noun, more) => (more ? `${count}+ ${noun}s` : counted(count, noun));
  const open = letters ? letters.data.filter(needsSomeone(total.start)).length : 0;
  const failed = failures.reduce((sum, each) => sum + each.still_failed, 0);
  return [
    failed > 0 && alert("bad", linkTo("jobs", { status: "failed" }), atLeast(failed, "failed job", hasMore)),
    missed.data.length > 0 &&
      alert("warn", linkTo("webhooks"), atLeast(missed.data.length, "missed webhook", missed.has_more)),
    open > 0 && alert("warn", linkTo("dead-letters"), atLeast(open, "dead letter", letters.has_more)),
  ];
}

function needsSomeone(since) {
  return (letter) => letter.created_at >= since && !letter.retried_at && ["job_failed", "held"].includes(letter.action);
}

function stats({ total, backlog_causes: causes, backlog_limit: limit, oldest_job_seconds: oldest, ...sampled }) {
  const seen = jobsIn(causes);
  // The causes are read now, and the sample may be a minute old.
  const backlog = causes.is_sample ? Math.max(seen, sampled.backlog) : seen;
  const isFloor = backlog >= limit || (causes.is_sample && backlog === seen);
  const saving = total.saved_usd > 0 ? `${money(total.saved_usd)} saved against live calls` : "Estimated from tokens";
  const ended = total.completed + total.failed;
  // Rounded down, so that 100% means no failure at all.
  const rate = ended ? `${Math.floor((1000 * total.completed) / ended) / 10}% success rate` : "No job has ended";
  const [median, slow] = [total.wait_p50_seconds, total.wait_p95_seconds];
  return [
    stat(
      "Backlog now",
      number(backlog) + (isFloor ? "+" : ""),
      oldest >= 1 ? `Oldest live job: ${duration(oldest)}` : "Queued or running",
    ),
    stat("Completed", number(total.completed), rate),
    stat("Median wait", duration(median), slow === null ? "From submit to first call" : `95% within ${duration(slow)}`),
    stat("Spend", costInWords(total), total.incomplete ? "Some calls have no known price" : saving),
  ];
}

function charts({ points, window: span }) {
  const label = (point) => (span === "hour" ? timeOfDay : dayAndTime)(point.start);
  const line = (name, tone, field) => ({ name, tone, value: (point) => point[field] });
  const counts = { format: number, axis: compact, whole: true };
  const spend = {
    name: "Estimated cost",
    tone: "accent",
    value: (point) => point.cost_usd ?? (point.incomplete ? null : 0),
  };
  return [
    {
      title: "Backlog",
      kind: "lines",
      ...counts,
      series: [line("Unfinished jobs", "accent", "backlog")],
      whenEmpty: "No backlog",
    },
    {
      title: "Throughput",
      kind: "bars",
      ...counts,
      series: [
        line("Completed", "good", "completed"),
        line("Failed", "bad", "failed"),
        line("Cancelled", "neutral", "cancelled"),
      ],
      whenEmpty: "No job ended",
    },
    {
      title: "Waiting time",
      kind: "lines",
      format: duration,
      unit: (peak) => [3600, 60].find((size) => peak > 2 * size) ?? 1,
      series: [line("Median", "accent", "wait_p50_seconds"), line("95th percentile", "warn", "wait_p95_seconds")],
      whenEmpty: "No job ended",
    },
    { title: "Spend", kind: "bars", format: money, series: [spend], whenEmpty: "No priced call" },
  ].map((spec) => card(spec.title, chart({ ...spec, points, label }), legend(spec.series)));
}

const jobsIn = (causes) => causes.data.reduce((sum, { count }) => sum + count, 0);

function backlogCard(causes) {
  const jobs = jobsIn(causes);

  function row({ reason, count }) {
    const { tone, text } = explain(reason);
    const href = linkTo("jobs", { waiting: reason });
    return h("a.cause", { href }, text, meter(`${count} of ${jobs}`, jobs, [tone, count]), h("strong", number(count)));
  }

  return card(
    "Why jobs wait",
    jobs ? causes.data.map(row) : empty("check", "Nothing waits", "No job is queued or running."),
    causes.is_sample && h("span.muted", `Of the ${jobs / 2} oldest and the ${jobs / 2} newest`),
  );
}

function causesCard({ failures, more_still_failed: hasMore, backlog }) {
  const all = failures.reduce((sum, { count }) => sum + count, 0);

  function cause({ code, count, still_failed: found }) {
    const still = hasMore ? count : found;
    const content = [
      h("span", h("code", code), still < count && h("span.muted", ` ${still ? number(still) : "none"} still failed`)),
      meter(`${count} of ${all}`, all, ["bad", still], ["neutral", count - still]),
      h("strong", number(count)),
    ];
    const href = linkTo("jobs", { status: "failed", code: code === "other" ? null : code });
    return still ? h("a.cause", { href }, content) : h("div.cause", content);
  }

  const none =
    backlog === null
      ? empty("alert", "Not counted lately", "Failures are counted by the sweeper. The list of jobs is current.")
      : empty("check", "No failures", "No job failed in this period, up to about a minute ago.");
  return card(
    "Why jobs failed",
    failures.length ? failures.map(cause) : none,
    failures.length > 0 && h("span.muted", "Retried ones included"),
  );
}
