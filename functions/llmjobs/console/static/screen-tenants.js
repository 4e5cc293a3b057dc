// Tenants: their spend against their budget, their limits, and the switch that pauses one.

import { get, post, session } from "./api.js";
import { h } from "./dom.js";
import { deleteButton } from "./erasing.js";
import { action, ask, field, select } from "./feedback.js";
import { counted, money, number } from "./format.js";
import { badge, empty, heading } from "./parts.js";
import { pauseButton } from "./pausing.js";
import { linkTo } from "./place.js";
import { costInWords, spendMeter } from "./spending.js";
import { PAGE_ROWS, pagedTable } from "./table.js";

const NUMBERS = {
  monthly_budget_usd: ["Monthly budget (USD)", { min: 0, step: "any" }],
  max_unfinished_jobs: ["Unfinished jobs", { min: 1 }],
  max_in_flight: ["Calls in flight", { min: 1 }],
  retention_days: ["Retention (days)", { min: 1 }],
};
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
    days && `kept ${counted(days, "day")}`,
    tenant.default_priority !== "normal" && `${tenant.default_priority} by default`,
  ];
  return h("span.muted", set.filter(Boolean).join(" · ") || "None");
}

function toggle({ id, paused }) {
  return pauseButton("tenants", id, paused, "No more of its calls will start. Its jobs are still accepted, and wait.");
}

function edit(tenant) {
  const numberField = ([name, [label, bounds]]) =>
    field(label, h("input", { name, type: "number", value: tenant?.[name], ...bounds }));
  const models = tenant?.allowed_models?.join(", ");
  const body = [
    !tenant &&
      field(
        "Name",
        h("input", { name: "id", required: true, maxlength: 64 }),
        "Letters, digits, dots, dashes and underscores.",
      ),
    h("p.muted", "An empty field means no limit."),
    h("div.fields", Object.entries(NUMBERS).map(numberField)),
    field("Allowed models", h("input", { name: "allowed_models", value: models }), "Separated by commas."),
    field(
      "Default priority",
      select("default_priority", Object.entries(PRIORITIES), tenant?.default_priority ?? "normal"),
    ),
  ];

  // Only what was edited is sent, so that a change made elsewhere meanwhile stands.
  async function submit(form, edited) {
    const settings = Object.fromEntries(edited.map((name) => [name, settingOf(name, form[name].trim())]));
    const saved = await post(tenant ? `v1/tenants/${tenant.id}` : "v1/tenants", settings);
    dispatchEvent(new Event("tenantschange"));
    return `Saved ${saved.id}.`;
  }

  return ask({ title: tenant ? `Limits of ${tenant.id}` : "New tenant", body, verb: "Save", submit });
}

function settingOf(name, text) {
  if (name in NUMBERS) return text ? Number(text) : null;
  if (name !== "allowed_models") return text;
  const models = text.split(/\s*,\s*/).filter(Boolean);
  return models.length ? models : null;
}
