// What came of a batch's lines.

import { get } from "./api.js";
import { h } from "./dom.js";
import { cost, excerpt, number } from "./format.js";
import { badge, card, idLink, stacked } from "./parts.js";
import { linkTo } from "./place.js";
import { pager, table } from "./table.js";

const SHOWN = 10;
const CANCELLATIONS = ["batch_cancelled", "job_cancelled"];

export async function failuresCard(id) {
  const { data, has_more: hasMore } = await get("v1/jobs", { batch_id: id, status: "failed", limit: 5 });
  const columns = [
    ["Line", (job) => stacked(idLink(job.id), job.custom_id)],
    ["Error", (job) => problem(job.error), "wide"],
  ];
  const all = hasMore && h("a", { href: linkTo("jobs", { batch: id, status: "failed" }) }, "See all");
  return data.length > 0 && card("Failed lines", table(columns, data), all);
}

export async function resultsCard(id, after) {
  let page;
  try {
    page = await get(`v1/batches/${id}/results`, { after, limit: SHOWN });
  } catch (error) {
    if (error.status !== 404) throw error;
    return card("Results", h("p.muted", error.message));
  }
  const line = (result) => h("a", { href: linkTo(`jobs/${result.id}`) }, `Line ${number(result.line)}`);
  const columns = [
    ["Line", (result) => stacked(line(result), result.custom_id)],
    ["Status", (result) => stacked(badge(statusOf(result)), result.reused && "Reused")],
    ["Answer", answer, "wide"],
    ["Cost", (result) => cost(result.usage), "number"],
  ];
  const none = h("p.muted", after ? "No later line has a result." : "No line has a result.");
  return card("Results", page.data.length ? table(columns, page.data) : none, pager(page));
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
