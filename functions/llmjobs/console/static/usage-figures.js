// Reading the usage of a range of days, and adding it up.

import { get } from "./api.js";

const DAY_MS = 86_400_000;
// What the API gives in one reply, for up to about 100 pairs of tenant and model each day.
const DAYS_PER_REQUEST = 92;
const COUNTS = ["jobs", "calls", "input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens"];
const AMOUNTS = ["cost_usd", "saved_usd", "own_key_cost_usd"];
const SUMS = [...COUNTS, ...AMOUNTS];
// A spreadsheet may read the columns by their places, so a new one goes last.
export const FIGURES = [...COUNTS, "cost_usd", "saved_usd", "incomplete", "own_key_cost_usd"];
// What the API gives in the place of the tag values that are past a limit.
export const OTHER = "(other)";

export const dayOf = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);

export function daysBetween(start, end) {
  const first = Date.parse(start);
  return Array.from({ length: (Date.parse(end) - first) / DAY_MS + 1 }, (_, index) => dayOf(first + index * DAY_MS));
}

/** The rows for all `days`. Those that are too many for one reply are asked for in halves. */
async function rowsOf(path, days, query) {
  try {
    if (days.length <= DAYS_PER_REQUEST) return (await get(path, { ...query, start: days[0], end: days.at(-1) })).data;
  } catch (error) {
    if (error.param !== "start" || days.length === 1) throw error;
  }
  const half = days.length >> 1;
  return (await rowsOf(path, days.slice(0, half), query)).concat(await rowsOf(path, days.slice(half), query));
}

export async function tagNamesOf(days, tenant) {
  const used = await rowsOf("v1/usage/tags", days, { tenant });
  return [...new Set(used.map((tag) => tag.name))].sort();
}

export async function usageOf(days, query) {
  return (await rowsOf("v1/usage", days, query)).map((row) => ({
    ...row,
    tenant: tenantOf(row),
    month: row.day.slice(0, 7),
    provider: row.provider ?? "unknown",
  }));
}

/** An earlier tenant of the same name has a bill of its own. */
function tenantOf({ tenant, tenant_erased_at: erasedAt }) {
  return erasedAt ? `${tenant} (erased ${dayOf(erasedAt * 1000)})` : tenant;
}

/** What is unknown stays unknown, rather than becoming 0. Money is added in whole nanodollars, as the service does. */
export function addUp(rows) {
  function sum(name, scale) {
    const known = rows.filter((row) => row[name] !== null);
    return known.length ? known.reduce((total, row) => total + Math.round(row[name] * scale), 0) / scale : null;
  }

  return {
    ...Object.fromEntries(SUMS.map((name) => [name, sum(name, AMOUNTS.includes(name) ? 1e9 : 1)])),
    incomplete: rows.some((row) => row.incomplete),
  };
}

/** A sum for each combination of the fields in `keys`, whose values it has as `names`. */
export function grouped(rows, keys) {
  const namesOf = (row) => keys.map((key) => row[key]);
  const groups = Map.groupBy(rows, (row) => JSON.stringify(namesOf(row)));
  return [...groups.values()].map((members) => ({ names: namesOf(members[0]), ...addUp(members) }));
}
