// Filters that are typed, and the filter on time. Like the others, they live in the URL.

import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { action, ask, field } from "./feedback.js";
import { now } from "./format.js";
import { chosen, menu } from "./parts.js";
import { amend, go, here, linkWith } from "./place.js";

const RECENT = { "": "Any time", hour: "Last hour", day: "Last 24 hours", week: "Last 7 days" };
const SECONDS = { hour: 3600, day: 86_400, week: 7 * 86_400 };
export const DATES = { from: "From", to: "To" };
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** A button that asks for the URL parameters in `fields`, which maps each to its label. */
export function filterButton(label, fields, hint) {
  const { params } = here();
  const kind = (name) => (name in DATES ? { type: "date", min: "2020-01-01", max: "2099-12-31" } : {});
  const input = ([name, text]) => field(text, h("input", { name, value: params[name], ...kind(name) }));

  async function submit(form) {
    checkDates(form);
    const values = Object.fromEntries(Object.entries(form).map(([name, value]) => [name, value.trim()]));
    go(linkWith({ ...values, ...((form.from || form.to) && { since: null, period: null }) }));
  }

  const body = () => [h("div.fields", Object.entries(fields).map(input)), hint && h("p.hint", hint)];
  const open = () => ask({ title: label, body: body(), verb: "Apply", submit });
  return action(`${label}…`, open, { look: "normal" });
}

/** For each of `fields` that is set, a link that clears it. `shown` has the values in the reader's words. */
export function chips(fields, shown = {}) {
  const params = { ...here().params, ...shown };

  function chip([name, label]) {
    const text = `${label}: ${params[name]}`;
    const link = { href: linkWith({ [name]: null }), "aria-label": `Remove the filter ${text}` };
    return params[name] && h("a.chip", link, text, h("span", "×"));
  }

  const isElsewhere = "from" in fields && params.zone !== OWN_ZONE;
  return Object.entries({ ...fields, ...(isElsewhere && { zone: "Time zone" }) }).map(chip);
}

/** A recent period or a range of days, as the API's `created_after` and `created_before`. */
export function timeFilter(label) {
  const { from, to } = checkDates(here().params);
  const clearsDates = { from: null, to: null };
  // The days' zone is in the address too, so that it shows the same things wherever it is opened.
  const zone = from || to ? (here().params.zone ?? OWN_ZONE) : undefined;
  if (zone !== here().params.zone) amend({ zone });
  if (zone) {
    return {
      menu: menu(label, "since", { dates: "Chosen dates", ...RECENT }, "dates", clearsDates),
      inWords: [from && `From ${from}`, to && `up to and including ${to}`, `in ${zone}`].filter(Boolean).join(", "),
      range: { created_after: from ? midnight(from, zone) : null, created_before: to ? midnight(to, zone, 1) : null },
      isSet: true,
    };
  }
  const since = chosen("since", RECENT);
  return {
    menu: menu(label, "since", RECENT, since),
    inWords: RECENT[since],
    range: { created_after: since ? now() - SECONDS[since] : null },
    isSet: Boolean(since),
  };
}

export function checkDates({ from, to }) {
  for (const day of [from, to].filter(Boolean)) {
    if (!/^20\d\d-\d\d-\d\d$/.test(day) || new Date(day).toJSON()?.slice(0, 10) !== day)
      throw new ApiError(400, `${day} is not a date. Write one as 2026-01-31.`);
  }
  if (from && to && from > to) throw new ApiError(400, `The first day, ${from}, is after the last, ${to}.`);
  return { from, to };
}

function midnight(day, zone, daysLater = 0) {
  const inUtc = Date.parse(day) / 1000 + daysLater * SECONDS.day;
  // The clocks may change near midnight, so each offset is tried, and the first moment that lies in the day is taken.
  const tries = [-1, 1].map((days) => inUtc - offsetAt(inUtc + days * SECONDS.day, zone));
  return Math.min(...tries.filter((moment) => moment + offsetAt(moment, zone) >= inUtc));
}

/** The seconds by which the zone's clocks are ahead of UTC. */
function offsetAt(seconds, timeZone) {
  try {
    return Date.parse(`${new Date(seconds * 1000).toLocaleString("sv-SE", { timeZone })}Z`) / 1000 - seconds;
  } catch {
    throw new ApiError(400, `${timeZone} is not a time zone. Write one as Europe/Berlin.`);
  }
}
