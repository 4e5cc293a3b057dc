import { get } from "./api.js";
import { relative } from "./format.js";
import { badge, empty, heading, idLink, stacked } from "./parts.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

export async function render({ params: { tenant, after } }) {
  const page = await get("v1/schedules", { tenant, after, limit: PAGE_ROWS });
  const columns = [
    ["Schedule", (each) => stacked(idLink(each.id), each.source)],
    ["Status", (each) => badge(each.paused ? "paused" : "active")],
    tenantColumn(),
    ["Next run", (each) => relative(each.next_run_at), "wide"],
  ];
  return [
    heading("Schedules", "Each starts a run at set times."),
    pagedTable(columns, page, empty("schedules", "No schedules yet")),
  ];
}
