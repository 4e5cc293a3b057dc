// Events on their way to receivers: the state of each, and sending one again.

import { get, post } from "./api.js";
import { h } from "./dom.js";
import { action } from "./feedback.js";
import { relative } from "./format.js";
import { badge, stacked } from "./parts.js";

export const deliveriesOf = (id) => get("v1/deliveries", { source_id: id, limit: 100 });
export const isOpen = ({ status }) => status === "pending" || status === "retrying";

export function receivers({ data, has_more: hasMore }) {
  const row = (each) =>
    h(
      "li",
      { "data-key": each.id },
      stacked(each.url, [each.event_type, lastReply(each.last_try), nextTry(each)].filter(Boolean).join(" · ")),
      badge(each.status),
      redeliverButton(each),
    );
  return [h("ul.rows", data.map(row)), hasMore && h("p.muted", "Only the latest 100 are shown.")];
}

export const nextTry = ({ next_try_at: at }) => at && `Next try ${relative(at)}`;

export function lastReply(made) {
  if (!made) return "Not tried yet";
  return made.status_code ? `HTTP ${made.status_code}` : made.error;
}

export function redeliverButton({ id, tenant, source_id: source, status }) {
  const hasArrived = status === "delivered";

  async function redeliver() {
    const ids = [id];
    const sent = hasArrived
      ? (await post(`v1/jobs/${source}/redeliver`, { ids })).data
      : (await post("v1/bulk/redeliver", { tenant, ids })).ids;
    return sent.length ? "The webhook is queued to be sent again." : "That event is no longer waiting.";
  }

  // Only a job's event can be sent again once it has arrived.
  return (hasArrived ? source.startsWith("job_") : status !== "pending") && action("Redeliver", redeliver);
}
