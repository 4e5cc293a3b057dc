// Events on their way to receivers: the state of each, and sending one again.

import { ApiError, get, post } from "./api.js";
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
      deliveryBadge(each),
      redeliverButton(each),
    );
  return [h("ul.rows", data.map(row)), hasMore && h("p.muted", "Only the latest 100 are shown.")];
}

export const deliveryBadge = ({ status }) => badge(status, status === "pending" ? "Being sent" : undefined);

export function nextTry({ status, next_try_at: at, endpoint_removed: isRemoved }) {
  if (isRemoved) return "Its endpoint is removed";
  return status === "retrying" && `Next try ${relative(at)}`;
}

export function lastReply(made) {
  if (!made) return "Not tried yet";
  return made.status_code ? `HTTP ${made.status_code}` : made.error;
}

export function redeliverButton({ id, tenant, source_id: source, status, endpoint_removed: isRemoved }) {
  const hasArrived = status === "delivered";

  async function redeliver() {
    const ids = [id];
    const reply = hasArrived
      ? await post(`v1/jobs/${source}/redeliver`, { ids })
      : await post("v1/bulk/redeliver", { tenant, source_id: source, ids });
    if (reply.skipped?.length) throw new ApiError(409, reply.skipped[0].message);
    const sent = reply.data ?? reply.ids;
    return sent.length ? "The webhook is queued to be sent again." : "That event is no longer waiting.";
  }

  // Only a job's event can be sent again once it has arrived.
  return !isRemoved && (hasArrived ? source.startsWith("job_") : status !== "pending") && action("Redeliver", redeliver);
}

export function dismissButton({ id, tenant, source_id: source, endpoint_removed: isRemoved }) {
  const dismiss = () => post("v1/bulk/dismiss", { tenant, source_id: source, ids: [id] });
  const report = ({ ids }) => (ids.length ? "The event is dismissed." : "That event was no longer listed.");
  return isRemoved && action("Dismiss", () => dismiss().then(report));
}
