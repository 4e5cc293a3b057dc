// Numbers and times as people read them. What is unknown shows as a dash, never as 0.

const UNKNOWN = "–";

const WHOLE = new Intl.NumberFormat("en-US");
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });
const USD = { style: "currency", currency: "USD" };
const DOLLARS = new Intl.NumberFormat("en-US", USD);
const CENTS = new Intl.NumberFormat("en-US", { ...USD, maximumSignificantDigits: 2 });
const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const DAY = { month: "short", day: "numeric" };

const known = (format) => (value) => (value == null ? UNKNOWN : format(value));
const dated = (options) => known((seconds) => new Date(seconds * 1000).toLocaleString("en-US", options));

export const now = () => Math.floor(Date.now() / 1000);
export const number = known(WHOLE.format);
export const compact = known(COMPACT.format);
export const money = known((usd) => (usd && usd < 0.1 ? CENTS : DOLLARS).format(usd));
export const timeOfDay = dated(TIME);
export const dayAndTime = dated({ ...DAY, ...TIME });
export const moment = dated({ ...DAY, ...TIME, second: "2-digit" });
export const fullMoment = dated({ dateStyle: "medium", timeStyle: "long" });

const UNITS = [
  [86_400, "d"],
  [3600, "h"],
  [60, "min"],
];
const unitUpTo = (seconds) => UNITS.find(([size]) => seconds >= size) ?? [1, "s"];

export const duration = known((seconds) => {
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [size, unit] = unitUpTo(seconds);
  return `${Number((seconds / size).toFixed(seconds < 10 * size ? 1 : 0))} ${unit}`;
});

export const milliseconds = known((length) => (length < 60_000 ? `${number(length)} ms` : duration(length / 1000)));

export const relative = known((seconds) => {
  const gap = Math.abs(now() - seconds);
  if (gap < 2) return "now";
  // A unit is used only from three of it, so that a whole number is never far out.
  const [size, unit] = unitUpTo(gap / 3);
  const rough = `${Math.round(gap / size)} ${unit}`;
  return seconds < now() ? `${rough} ago` : `in ${rough}`;
});

export const cost = (usage) => (usage.incomplete && usage.cost_usd != null ? "≈ " : "") + money(usage.cost_usd);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (code) => code.charAt(0).toUpperCase() + code.slice(1).replaceAll("_", " ");
export const shortId = (id) => `${id.split("_")[0]}_…${id.slice(-10)}`;
export const excerpt = (text) => (text.length > 240 ? `${text.slice(0, 240).toWellFormed()}…` : text);
