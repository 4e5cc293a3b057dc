// What a run should cost: before it starts, and beside what it has spent.

import { get } from "./api.js";
import { h, show } from "./dom.js";
import { counted, money, number } from "./format.js";
import { card, facts, folded } from "./parts.js";
import { hasReached } from "./run-progress.js";

// It does not change and may take seconds, so it is asked for once, and the page does not wait for it.
let remembered = {};

export function estimateCard(run) {
  if (!hasReached(run, "feeding")) return null;
  if (remembered.id !== run.id) remembered = { id: run.id, asked: get(`v1/runs/${run.id}/estimate`) };
  const box = h("div.estimate", h("p.muted", "Working it out…"));
  remembered.asked.then(
    (estimate) => show(box, estimateFacts(estimate, [run.priority === "economy" ? "economy" : "normal"])),
    (error) => {
      remembered = {};
      show(box, h("p.muted", error.message));
    },
  );
  return card("Estimate", box);
}

export function estimateFacts(estimate, priorities = ["normal", "economy"]) {
  const { requests, reused, cost_usd: costs, assumptions } = estimate;
  const about = (priority) =>
    priorities.includes(priority) &&
    (costs[priority] === null ? "Unknown, as the model has no price" : h("strong", `About ${money(costs[priority])}`));
  const input = estimate.input_tokens + estimate.picture_tokens;
  return [
    facts({
      Cost: about("normal"),
      "In economy": about("economy"),
      Calls: number(requests),
      Reused: reused > 0 && `${counted(reused, "row")}, at no cost`,
      Tokens: requests > 0 && `${number(input)} in, ${number(estimate.output_tokens)} out`,
    }),
    estimate.incomplete && h("p.muted", "Something could not be priced or measured, so it may cost more."),
    assumptions.length > 0 &&
      folded(
        "What it assumes",
        assumptions.map((text) => h("p.hint", text)),
      ),
  ];
}
