// What came of a batch's lines.

import { get } from "./api.js";
import { h } from "./dom.js";
import { cost, excerpt, number } from "./format.js";
import { badge, card, idLink, sought, stacked } from "./parts.js";
import { linkTo } from "./place.js";
import { pager, table } from "./table.js";

const SHOWN = 10;
const FAILURES_SHOWN = 5;
const CANCELLATIONS = ["batch_cancelled", "job_cancelled"];

export async function failuresCard(id) {
  const { data, has_more: hasMore } = await get("v1/jobs", { batch_id: id, status: "failed", limit: FAILURES_SHOWN });
  const columns = [
    ["Line", (job) => stacked(idLink(job.id), job.custom_id)],
    ["Error", (job) => problem(job.error), "wide"],
  ];
  const all = hasMore && h("a", { href: linkTo("jobs", { batch: id, status: "failed" }) }, "See all");
  return data.length > 0 && card("Failed lines", table(columns, data), all);
}

/** The lines that never became jobs. They all have the same reason, so one shows whether a filter takes them. */
export async function unstartedCard(id, { status, code, customId } = {}) {
  const query = { unstarted: true, custom_id: customId, limit: FAILURES_SHOWN };
  const page = await get(`v1/batches/${id}/results`, query).catch(unlessGone);
  const [first] = page?.data ?? [];
  if (!first || (status && status !== statusOf(first)) || (code && code !== first.error.code)) return null;
  const columns = [
    ["Line", lineName],
    ["Reason", (result) => problem(result.error), "wide"],
  ];
  const all = page.has_more && h("a", { href: linkTo(`batches/${id}`, { after: page.last_id }) }, "Show the rest");
  return card("Lines that never started", table(columns, page.data), all);
}

function unlessGone(error) {
  if (error.status !== 404) throw error;
}

function lineName({ id, line, custom_id: customId, started }) {
  const text = `Line ${number(line)}`;
  return stacked(started ? h("a", { href: linkTo(`jobs/${id}`) }, text) : text, customId);
}

export async function resultsCard(id, after) {
  let page;
  try {
    page = await get(`v1/batches/${id}/results`, { after, limit: SHOWN });
  } catch (error) {
    if (error.status !== 404) throw error;
    return card("Results", h("p.muted", error.message));
  }
  const columns = [
    ["Line", lineName],
    ["Status", (result) => stacked(badge(statusOf(result)), result.reused && "Reused")],
    ["Answer", answer, "wide"],
    ["Cost", (result) => cost(result.usage), "number"],
  ];
  const none = h("p.muted", after ? "No later line has a result." : "No line has a result.");
  const results = card("Results", page.data.length ? table(columns, page.data) : none, pager(page));
  return after ? sought(results) : results;
}

function statusOf({ error }) {
  if (!error) return "completed";
  return CANCELLATIONS.includes(error.code) ? "cancelled" : "failed";
}

function answer({ error, preview }) {
  if (error) return problem(error);
  return preview
    ? h("p.excerpt", { dir: "auto" }, excerpt(preview))
    : h("span.muted", "The line's job has the answer.");
}

const problem = ({ code, message }) => stacked(h("code", code), excerpt(message));
