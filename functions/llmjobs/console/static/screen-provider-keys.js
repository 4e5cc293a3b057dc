// Tenants' own keys for providers. The API never gives one back, so the page never holds one.

import { get, getAll, put, remove, session } from "./api.js";
import { h } from "./dom.js";
import { action, ask } from "./feedback.js";
import { askForm, choiceField, textField } from "./forms.js";
import { badge, empty, heading, stacked, when } from "./parts.js";
import { keyField } from "./provider-settings.js";
import { testButton } from "./provider-test.js";
import { providerLink } from "./providers.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

const pathOf = (tenant) => `v1/tenants/${encodeURIComponent(tenant)}/provider_keys`;

export async function render({ params }) {
  const tenant = session.isAdmin ? params.tenant : session.me.tenant;
  const page = tenant ? await get(pathOf(tenant)) : await everyonesKeys(params.after);
  const columns = [
    ["Provider", (key) => stacked(session.isAdmin ? providerLink(key.id) : key.id, ending(key))],
    ["Status", (key) => badge(key.problem ? "unusable" : key.key_worked_at ? "working" : "not_yet_used")],
    tenantColumn(),
    ["Detail", detail, "wide"],
    ["Set", (key) => when(key.key_set_at), "number"],
    ["Actions", buttons, "buttons"],
  ];
  return [
    heading(
      "Provider keys",
      "With a key of its own, a tenant pays that provider itself, and has its own limits there.",
      action("Add a key", () => add(tenant), { look: "primary" }),
    ),
    pagedTable(columns, page, empty("keys", "No provider keys", "All calls use the operator's keys.")),
  ];
}

async function everyonesKeys(after) {
  const owners = await get("v1/tenants", { with_own_keys: true, after, limit: PAGE_ROWS });
  const pages = await Promise.all(owners.data.map(({ id }) => get(pathOf(id))));
  return { ...owners, data: pages.flatMap(({ data }) => data) };
}

const ending = ({ key_hint: hint }) => hint && h("span.code", `…${hint}`);

function detail({ problem, key_worked_at: workedAt }) {
  if (problem) return stacked(problem, "Its jobs fall back, or wait. The operator's key is not used.");
  return workedAt && h("span.muted", "Seen to work ", when(workedAt));
}

function buttons({ id, tenant }) {
  const what = `the key of ${tenant} at ${id}`;
  const body = h("p", `Its calls to ${id} will use the operator's key, and be on the operator's bill.`);
  const submit = () => remove(`${pathOf(tenant)}/${id}`).then(() => `Deleted ${what}.`);
  const discard = () => ask({ title: `Delete ${what}?`, body, verb: "Delete key", danger: true, submit });
  return [
    session.isAdmin && testButton(id, { tenant }),
    action("Replace", () => askForKey(`Replace ${what}`, [], { tenant, provider: id }), { name: `Replace ${what}` }),
    session.isAdmin && action("Delete", discard, { name: `Delete ${what}` }),
  ];
}

async function add(tenant) {
  const choice = async (name, label, all) => {
    const usable = (await all).filter((each) => !each.erasure_id && !each.settings?.bedrock_region);
    return choiceField(name, label, [["", "Choose one"], ...usable.map(({ id }) => [id, id])], { required: true });
  };
  // A member may not list the providers.
  const fields = await Promise.all([
    !tenant && choice("tenant", "Tenant", getAll("v1/tenants")),
    session.isAdmin
      ? choice(
          "provider",
          "Provider",
          get("v1/providers").then(({ data }) => data),
        )
      : textField("provider", "Provider", { required: true, hint: "Its name, as a job's attempts show it." }),
  ]);
  return askForKey(tenant ? `A key of ${tenant}` : "A tenant's key", fields, { tenant });
}

function askForKey(title, fields, known) {
  async function submit({ tenant = known.tenant, provider = known.provider, api_key }) {
    const saved = await put(`${pathOf(tenant)}/${encodeURIComponent(provider)}`, { api_key });
    return `Calls of ${saved.tenant} to ${saved.id} now use this key.`;
  }

  const hint = "It replaces any key that the tenant has there, and is never shown again. Only an admin can delete it.";
  return askForm({ title, verb: "Save", fields: [...fields, keyField({ required: true, hint })], submit });
}
