// Filters that are typed, and the filter on time. Like the others, they live in the URL.

import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { action, ask, field } from "./feedback.js";
import { now } from "./format.js";
import { chosen, menu } from "./parts.js";
import { go, here, linkWith } from "./place.js";

const RECENT = { "": "Any time", hour: "Last hour", day: "Last 24 hours", week: "Last 7 days" };
const SECONDS = { hour: 3600, day: 86_400, week: 7 * 86_400 };
export const DATES = { from: "From", to: "To" };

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

/** For each of `fields` that is set, a link that clears it. */
export function chips(fields) {
  const { params } = here();

  function chip([name, label]) {
    const text = `${label}: ${params[name]}`;
    const link = { href: linkWith({ [name]: null }), "aria-label": `Remove the filter ${text}` };
    return params[name] && h("a.chip", link, text, h("span", "×"));
  }

  return Object.entries(fields).map(chip);
}

/** A recent period or a range of the browser's days, as the API's `created_after` and `created_before`. */
export function timeFilter(label) {
  const { from, to } = checkDates(here().params);
  const clearsDates = { from: null, to: null };
  if (from || to) {
    return {
      menu: menu(label, "since", { dates: "Chosen dates", ...RECENT }, "dates", clearsDates),
      inWords: [from && `From ${from}`, to && `up to and including ${to}`].filter(Boolean).join(", "),
      range: { created_after: from ? midnight(from) : null, created_before: to ? midnight(to, 1) : null },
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

function midnight(day, daysLater = 0) {
  const [year, month, date] = day.split("-").map(Number);
  return new Date(year, month - 1, date + daysLater) / 1000;
}
