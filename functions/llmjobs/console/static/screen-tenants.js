// Tenants: their spend against their budget, their limits, and the switch that pauses one.

import { get, post, session } from "./api.js";
import { h } from "./dom.js";
import { deleteButton } from "./erasing.js";
import { action } from "./feedback.js";
import { counted, money, number } from "./format.js";
import { amountField, askForm, choiceField, countField, namesField, textField } from "./forms.js";
import { badge, empty, heading } from "./parts.js";
import { pauseButton } from "./pausing.js";
import { linkTo } from "./place.js";
import { costInWords, spendMeter } from "./spending.js";
import { PAGE_ROWS, pagedTable } from "./table.js";

const PRIORITIES = { urgent: "Urgent", normal: "Normal", economy: "Economy" };
const ERASED = "Its keys and work stop, and all its jobs, files and endpoints are erased. Its usage totals stay.";

export async function render({ params: { tenant, after } }) {
  const page = tenant
    ? { data: [await get(`v1/tenants/${encodeURIComponent(tenant)}`)] }
    : await get("v1/tenants", { after, limit: PAGE_ROWS });
  const columns = [
    [
      "Tenant",
      ({ id, erasure_id: erasure }) => (erasure ? id : h("a", { href: linkTo("overview", { tenant: id }) }, id)),
    ],
    ["Status", (each) => badge(stateOf(each))],
    ["Spent this month", spend],
    ["Limits", limits, "wide"],
    ["Actions", buttons, "buttons"],
  ];
  return [
    heading(
      "Tenants",
      "Each has its own jobs, keys, limits and bill.",
      action("New tenant", () => edit(), { look: "primary" }),
    ),
    pagedTable(columns, page, empty("tenants", "No tenants")),
  ];
}

function stateOf({ erasure_id: erasure, paused, spent_this_month_usd: spent, monthly_budget_usd: budget }) {
  if (erasure) return "erasing";
  if (paused) return "paused";
  return budget !== null && spent >= budget ? "over_budget" : "active";
}

function spend({ usage_this_month: usage, reserved_usd: reserved, monthly_budget_usd: budget }) {
  if (budget !== null) return spendMeter(usage, reserved, budget);
  return usage.incomplete ? costInWords(usage) : money(usage.cost_usd ?? 0);
}

function buttons(tenant) {
  const { id, erasure_id: erasure } = tenant;
  if (erasure) return h("a", { href: linkTo(`erasures/${erasure}`) }, "See the erasure");
  return [
    toggle(tenant),
    // Read anew, as the list may have been open for hours.
    action("Edit", () => get(`v1/tenants/${id}`).then(edit), { name: `Edit ${id}` }),
    id !== session.me.tenant &&
      deleteButton("tenants", id, { noun: "tenant", consequence: ERASED, look: "small", typed: true }),
  ];
}

function limits(tenant) {
  const { allowed_models: models, max_unfinished_jobs: jobs, max_in_flight: calls, retention_days: days } = tenant;
  const set = [
    models && (models.length ? `Only ${models.join(", ")}` : "No model allowed"),
    jobs && `${number(jobs)} unfinished`,
    calls && `${number(calls)} in flight`,
    tenant.requests_per_minute && `${number(tenant.requests_per_minute)} requests/min`,
    tenant.tokens_per_minute && `${number(tenant.tokens_per_minute)} tokens/min`,
    days && `kept ${counted(days, "day")}`,
    tenant.default_priority !== "normal" && `${tenant.default_priority} by default`,
  ];
  return h("span.muted", set.filter(Boolean).join(" · ") || "None");
}

function toggle({ id, paused }) {
  return pauseButton("tenants", id, paused, "No more of its calls will start. Its jobs are still accepted, and wait.");
}

function edit(tenant) {
  const naming = { required: true, maxlength: 64, hint: "Letters, digits, dots, dashes and underscores." };
  const fields = [
    !tenant && textField("id", "Name", naming),
    h("p.muted", "An empty field means no limit."),
    [
      amountField("monthly_budget_usd", "Monthly budget (USD)"),
      countField("max_unfinished_jobs", "Unfinished jobs"),
      countField("requests_per_minute", "Requests a minute"),
      countField("tokens_per_minute", "Tokens a minute"),
      countField("max_in_flight", "Calls in flight"),
      countField("retention_days", "Retention (days)"),
    ],
    namesField("allowed_models", "Allowed models", { hint: "Separated by commas." }),
    choiceField("default_priority", "Default priority", PRIORITIES, { initial: "normal" }),
  ];

  async function submit(settings) {
    const saved = await post(tenant ? `v1/tenants/${tenant.id}` : "v1/tenants", settings);
    dispatchEvent(new Event("tenantschange"));
    return `Saved ${saved.id}.`;
  }

  const title = tenant ? `Limits of ${tenant.id}` : "New tenant";
  return askForm({ title, fields, current: tenant, verb: "Save", submit });
}
