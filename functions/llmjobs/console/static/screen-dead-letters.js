import { get, post } from "./api.js";
import { h } from "./dom.js";
import { action } from "./feedback.js";
import { relative } from "./format.js";
import { badge, empty, folded, heading, idLink, stacked, textBox, when } from "./parts.js";
import { PAGE_ROWS, pagedTable } from "./table.js";

const MEANINGS = {
  sent_again: "Its work was unfinished, so it was sent again.",
  job_failed: "Its job had no attempts left, and failed.",
  obsolete: "Its work had already moved on.",
  held: "The sweeper could not act on it, and kept it.",
};

export async function render({ params: { after } }) {
  const page = await get("v1/dead_letters", { after, limit: PAGE_ROWS });
  const columns = [
    ["About", (letter) => stacked(letter.source_id ? idLink(letter.source_id) : "Unreadable", `${letter.queue} queue`)],
    ["Outcome", (letter) => badge(letter.action)],
    ["Detail", (letter) => [MEANINGS[letter.action], folded("Message", textBox(letter.body, "code"))], "wide"],
    ["Arrived", (letter) => when(letter.created_at), "number"],
    ["Actions", retryButton, "buttons"],
  ];
  return [
    heading("Dead letters", "Messages of all tenants that SQS gave up on in the last 14 days."),
    pagedTable(columns, page, empty("check", "No dead letters", "SQS has not given up on any message.")),
  ];
}

function retryButton(letter) {
  if (letter.retried_at) return h("span.muted", `Retried ${relative(letter.retried_at)}`);

  async function retry() {
    const { action: outcome } = await post(`v1/dead_letters/${letter.id}/retry`);
    return outcome === "obsolete" ? "Its work had already ended or gone, so nothing ran." : "It is sent again.";
  }

  return ["job_failed", "held"].includes(letter.action) && action("Retry", retry);
}
