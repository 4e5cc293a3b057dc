import { get } from "./api.js";
import { h } from "./dom.js";
import { chips } from "./filters.js";
import { cost, counted, number, words } from "./format.js";
import { badge, chosen, empty, heading, idLink, menu, meter, stacked, when } from "./parts.js";
import { waitingFor } from "./reasons.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

const NAMES = ["queued", "in_progress", "completed", "failed", "cancelled"];
const STATUSES = { "": "Any status", ...Object.fromEntries(NAMES.map((name) => [name, words(name)])) };

export async function render({ params: { tenant, reference, after } }) {
  const status = chosen("status", STATUSES);
  const page = await get("v1/workflows", { tenant, status, reference, after, limit: PAGE_ROWS });
  const columns = [
    ["Workflow", (each) => stacked(idLink(each.id), each.reference)],
    ["Status", (each) => stacked(badge(each.status), each.priority !== "normal" && words(each.priority))],
    tenantColumn(),
    ["Steps", progress, "wide"],
    ["Cost", (each) => cost(each.usage), "number"],
    ["Created", (each) => when(each.created_at), "number"],
  ];
  const nothing =
    status || reference
      ? empty("workflows", "No workflows match", "Try another filter.")
      : empty("workflows", "No workflows yet", "Send steps to ", h("code", "/v1/workflows"), ", and follow them here.");
  return [
    heading(
      "Workflows",
      "Steps that depend on one another, each run as jobs.",
      chips({ reference: "Reference" }),
      menu("Status", "status", STATUSES, status),
    ),
    pagedTable(columns, page, nothing),
  ];
}

function progress({ steps, waiting_for: reason }) {
  const all = Object.values(steps);
  const count = (status) => all.filter((step) => step.status === status).length;
  const done = `${number(count("completed"))} of ${counted(all.length, "step")} completed`;
  const others = ["failed", "skipped", "cancelled"].filter(count).map((status) => `${count(status)} ${status}`);
  const unrun = count("skipped") + count("cancelled");
  return h(
    "div.progress",
    meter(done, all.length, ["good", count("completed")], ["bad", count("failed")], ["neutral", unrun]),
    h("span.muted", [done, ...others, reason && waitingFor(reason)].filter(Boolean).join(" · ")),
  );
}
