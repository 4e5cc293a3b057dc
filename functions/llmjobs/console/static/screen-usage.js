// What each tenant, model, provider, tag, day or month cost.

import { requireTenant, session, withoutBlanks } from "./api.js";
import { chart } from "./chart.js";
import { saveCsv } from "./csv.js";
import { h } from "./dom.js";
import { checkDates, DATES, filterButton } from "./filters.js";
import { compact, counted, money, number, words } from "./format.js";
import { card, chosen, empty, heading, menu, meter, notice, stat, tabs } from "./parts.js";
import { linkWith } from "./place.js";
import { costInWords } from "./spending.js";
import { table } from "./table.js";
import { addUp, dayOf, daysBetween, FIGURES, grouped, OTHER, tagNamesOf, usageOf } from "./usage-figures.js";

const PERIODS = {
  today: "Today",
  yesterday: "Yesterday",
  week: "Last 7 days",
  thirty: "Last 30 days",
  month: "This month",
  previous: "Last month",
};
const GROUPS = {
  tenant: "Tenant",
  "tenant-model": "Tenant and model",
  model: "Model",
  provider: "Provider",
  tag: "Tag",
  day: "Day",
  month: "Month",
};

export async function render({ params }) {
  const { tenant } = params;
  const { from, to } = checkDates(params);
  const period = from || to ? "dates" : chosen("period", PERIODS, "month");
  const [start, end] = period === "dates" ? chosenDates(from, to) : datesOf(period);
  const by = chosen("by", GROUPS, session.isAdmin && !tenant ? "tenant" : "model");
  const days = daysBetween(start, end);
  const tagNames = by === "tag" ? await tagNamesOf(days, tenant) : [];
  const tag = by === "tag" ? params.tag || tagNames[0] : undefined;
  const rows = await usageOf(days, { tenant, by_provider: by === "provider" || null, by_tag: tag });
  const keys = by.split("-");
  if (tenant && !keys.includes("tenant") && rows.some((row) => row.tenant_erased_at)) keys.push("tenant");
  const groups = grouped(rows, keys).sort(orderOf(by));
  const total = { names: ["Total"], ...addUp(rows) };
  const periods = period === "dates" ? { dates: "Chosen dates", ...PERIODS } : PERIODS;
  const top = heading(
    "Usage",
    `${start === end ? start : `${start} to ${end}`}, in UTC. Costs are estimated from tokens.`,
    menu("Period", "period", periods, period, { from: null, to: null }),
    filterButton("Dates", DATES, "Both days are included, in UTC."),
    rows.length > 0 && h("button", { onclick: () => save({ start, end, tenant, tag }, keys, groups) }, "Download CSV"),
  );
  if (!rows.length) {
    await requireTenant(tenant);
    const none = empty("usage", "No usage in this period", "A job shows here about a minute after it ends.");
    return [top, h("div.card", none)];
  }
  const gaps = "Some calls have no known price or token count. A sum that lacks or estimates them has ≈ before it.";
  return [
    top,
    total.incomplete && notice("info", gaps),
    h("div.stats", stats(total, rows)),
    card(
      `Cost by ${GROUPS[by].toLowerCase()}`,
      [by === "tag" && aboutTag(tag, tagNames, rows), table(columns(keys, total), groups, total)],
      tabs("Group by", "by", GROUPS, by),
    ),
    days.length > 1 && spendChart(days, rows),
  ];
}

/** The choice of a tag, and what its rows do not say by themselves. */
function aboutTag(tag, names, rows) {
  const howTo = "Set some with a request's tags, the header x-llmjobs-tags, or --tag in a command.";
  if (!tag) return notice("info", `No work in this period has a tag. ${howTo}`);
  const choices = Object.fromEntries([...names, tag].map((name) => [name, name]));
  const limit = "A tenant has passed the monthly limit on tag names or values.";
  return [
    h("label.tag-choice", "Tag", menu("Tag", "tag", choices, tag)),
    !rows.some((row) => row.tag) && notice("info", `No work in this period has the tag ${tag}.`),
    rows.some((row) => row.tag === OTHER) && notice("warn", `${limit} Work with later ones is under ${OTHER}.`),
  ];
}

function chosenDates(from, to) {
  const today = dayOf(Date.now());
  return [from || `${to.slice(0, 7)}-01`, to || (from > today ? from : today)];
}

function datesOf(period) {
  const today = new Date();
  const [year, month, date] = [today.getUTCFullYear(), today.getUTCMonth(), today.getUTCDate()];
  const daysLastMonth = new Date(Date.UTC(year, month, 0)).getUTCDate();
  // As days of this month, where 0 is the last day of the month before.
  const ends = {
    today: [date, date],
    yesterday: [date - 1, date - 1],
    week: [date - 6, date],
    thirty: [date - 29, date],
    month: [1, date],
    previous: [1 - daysLastMonth, 0],
  }[period];
  return ends.map((day) => dayOf(Date.UTC(year, month, day)));
}

function orderOf(by) {
  const byName = (one, other) => one.names[0].localeCompare(other.names[0]);
  const byCost = (one, other) => other.cost_usd - one.cost_usd;
  if (by === "day" || by === "month") return (one, other) => byName(other, one);
  return by === "tenant-model" ? (one, other) => byName(one, other) || byCost(one, other) : byCost;
}

function save({ start, end, tenant, tag }, keys, groups) {
  // Each row says what it covers, so that it still does when it is pasted into an invoice.
  const scope = withoutBlanks({ start, end, tenant: keys.includes("tenant") ? null : tenant, tag_name: tag });
  saveCsv(
    `usage-by-${keys.join("-")}-${start}-${end}.csv`,
    [...Object.keys(scope), ...keys, ...FIGURES],
    groups.map((group) => [...Object.values(scope), ...group.names, ...FIGURES.map((name) => group[name])]),
  );
}

function stats(total, rows) {
  const models = `Across ${counted(new Set(rows.map((row) => row.model)).size, "model")}`;
  return [
    stat(
      "Cost",
      costInWords(total),
      total.saved_usd > 0 ? `${money(total.saved_usd)} saved against live calls` : models,
    ),
    stat("Jobs", number(total.jobs), counted(total.calls, "billable call")),
    stat("Input tokens", compact(total.input_tokens), `${compact(total.cached_tokens)} cached`),
    stat("Output tokens", compact(total.output_tokens), `${compact(total.reasoning_tokens)} reasoning`),
  ];
}

function nameOf(key, name) {
  if (key === "tenant") return h("a", { href: linkWith({ tenant: name.split(" ")[0], by: "model" }) }, name);
  return key === "tag" && (name ?? OTHER) === OTHER ? h("span.muted", name ?? "(without this tag)") : name;
}

function columns(keys, total) {
  const name = (key, at) => (row) => (row === total ? row.names[at] : nameOf(key, row.names[at]));
  const share = (row) =>
    meter(`${Math.round((100 * row.cost_usd) / total.cost_usd)}%`, total.cost_usd, ["accent", row.cost_usd]);
  return [
    ...keys.map((key, at) => [words(key), name(key, at)]),
    ["Cost", (row) => h("strong", costInWords(row)), "number"],
    ["Share of cost", (row) => row !== total && row.cost_usd > 0 && share(row), "wide"],
    total.saved_usd > 0 && ["Saved", (row) => money(row.saved_usd), "number"],
    ["Jobs", (row) => number(row.jobs), "number"],
    ["Input tokens", (row) => number(row.input_tokens), "number"],
    ["Output tokens", (row) => number(row.output_tokens), "number"],
  ];
}

function spendChart(days, rows) {
  const isLong = days.length > 120;
  const title = isLong ? "Monthly spend" : "Daily spend";
  const points = isLong ? [...new Set(days.map((day) => day.slice(0, 7)))] : days;
  const totals = new Map(grouped(rows, [isLong ? "month" : "day"]).map((each) => [each.names[0], each.cost_usd]));
  const series = [{ name: "Spend", tone: "accent", value: (point) => (totals.has(point) ? totals.get(point) : 0) }];
  const spec = { title, kind: "bars", points, series, format: money, label: String, whenEmpty: "No priced call" };
  return card(title, chart(spec));
}
