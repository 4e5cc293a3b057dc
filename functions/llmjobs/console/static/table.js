// Tables, which turn into cards on a phone, and the links between their pages.

import { session } from "./api.js";
import { h } from "./dom.js";
import { empty } from "./parts.js";
import { here, linkWith } from "./place.js";

export const PAGE_ROWS = 25;

/** Each column is `[title, cell, look]`, or false to leave it out. The look is "number", "wide" or "buttons". */
export function table(columns, rows, footer) {
  const shown = columns.filter(Boolean);
  const head = ([title, , look = "text"]) => h(`th.${look}`, { scope: "col" }, h("span", title));
  const line = (row) =>
    h(
      "tr",
      { "data-key": row.id },
      shown.map((column) => cellOf(row, column)),
    );
  const parts = [h("thead", h("tr", shown.map(head))), h("tbody", rows.map(line)), footer && h("tfoot", line(footer))];
  return h("div.table", h("table", parts));
}

function cellOf(row, [title, cell, look = "text"]) {
  const content = cell(row);
  return h(`td.${look}`, { "data-label": title }, look === "text" && content ? h("div", content) : content);
}

export function tenantColumn() {
  return session.isAdmin && !here().params.tenant && ["Tenant", (row) => row.tenant];
}

/** `whenEmpty` speaks of the whole list, so it is shown only when the whole list is known to be empty. */
export function pagedTable(columns, page, whenEmpty) {
  const isPart = here().params.after || page.has_more;
  const nothing = isPart ? empty("next", "Nothing on this page", "Other pages may have some.") : whenEmpty;
  return h("div.card.flush", page.data.length ? table(columns, page.data) : nothing, pager(page));
}

/** `kept` are parameters that the cursor belongs to. */
export function pager(page, kept = {}) {
  const link = (text, after) => h("a.button.small", { href: linkWith({ ...kept, after }) }, text);
  const first = here().params.after && link("First page");
  const next = page.has_more && link("Next page", page.last_id);
  const onclick = (event) => event.currentTarget.closest(".card").scrollIntoView();
  return (first || next) && h("nav.pager", { "aria-label": "Pages", onclick }, first, next);
}
