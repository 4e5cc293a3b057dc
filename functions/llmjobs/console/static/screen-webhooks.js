// The events that have not reached their receiver, and sending them again.

import { get, session } from "./api.js";
import { bulkAction } from "./bulk.js";
import { deliveryBadge, dismissButton, lastReply, nextTry, redeliverButton } from "./deliveries.js";
import { h } from "./dom.js";
import { chips, DATES, filterButton, timeFilter } from "./filters.js";
import { number } from "./format.js";
import { chosen, empty, heading, idLink, menu, siblings, stacked, when } from "./parts.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

const STATUSES = { "": "All missed", retrying: "Retrying", undelivered: "Undelivered" };

export async function render({ params: { tenant, after } }) {
  const status = chosen("status", STATUSES);
  const time = timeFilter("Created");
  const filter = { status, tenant, ...time.range };
  const page = await get("v1/deliveries", { ...filter, after, limit: PAGE_ROWS });
  const plan = {
    verb: "Redeliver",
    past: "Queued",
    noun: "event",
    filter,
    scope: { Status: STATUSES[status], Tenant: session.scopeInWords(tenant), Created: time.inWords },
    note: "Each is sent now under its first event id. No model is called again.",
  };
  const dismissal = { ...plan, verb: "Dismiss", past: "Dismissed", note: "Only those whose endpoint is removed." };
  const reply = ({ last_try: made }) => [lastReply(made), made?.reply].filter(Boolean).join(" · ");
  const columns = [
    ["Event", (each) => stacked(idLink(each.source_id), each.event_type)],
    ["Status", (each) => stacked(deliveryBadge(each), nextTry(each))],
    tenantColumn(),
    ["Receiver and last reply", (each) => stacked(each.url, reply(each)), "wide"],
    ["Tries", (each) => number(each.tries), "number"],
    ["Created", (each) => when(each.created_at), "number"],
    ["Actions", (each) => redeliverButton(each) || dismissButton(each), "buttons"],
  ];
  const nothing =
    status || time.isSet
      ? empty("webhooks", "None matches these filters", "Others may have been missed.")
      : empty("check", "No missed webhooks", "No event is waiting for a receiver that refused it or did not answer.");
  const menus = [menu("Status", "status", STATUSES, status), time.menu, filterButton("Dates", DATES)];
  return [
    heading(
      "Webhooks",
      "Events that have not reached their receiver. Each is tried for 72 hours.",
      page.data.some((each) => each.endpoint_removed) && bulkAction("Dismiss all…", { ...dismissal, danger: true }),
      (page.has_more || page.data.some((each) => each.status !== "pending")) && bulkAction("Redeliver all…", plan),
    ),
    h("div.filters", siblings("webhooks"), chips(DATES), h("div.actions", menus)),
    pagedTable(columns, page, nothing),
  ];
}
