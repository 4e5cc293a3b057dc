// A tenant's webhook endpoints, and the secret that signs what goes to a job's own URL.

import { get, post, remove, session } from "./api.js";
import { h } from "./dom.js";
import { action, ask } from "./feedback.js";
import { askForm, choiceField, choicesField, flagField, textField } from "./forms.js";
import { card, copyable, empty, heading, notice, siblings, stacked } from "./parts.js";
import { pagedTable } from "./table.js";

export async function render({ params: { tenant = session.me.tenant, after } }) {
  const page = await get("v1/webhook_endpoints", { tenant, after, limit: 100 });
  const button = (label, work, endpoint) =>
    action(label, () => work(tenant, endpoint), { name: `${label} ${endpoint.name}` });
  const buttons = (each) => Object.entries(ACTIONS).map(([label, work]) => button(label, work, each));
  const columns = [
    ["Endpoint", (each) => stacked(each.name, each.url)],
    ["Events", (each) => stacked(each.event_types.join(", "), `Signed with ${each.signing_secret_hint}`), "wide"],
    ["Actions", buttons, "buttons"],
  ];
  const others = session.isAdmin ? " Choose another tenant in the top bar." : "";
  return [
    heading(
      "Endpoints",
      `Where the events of ${tenant} are sent.${others}`,
      action("New endpoint", () => edit(tenant), { look: "primary" }),
    ),
    h("div.filters", siblings("webhooks")),
    pagedTable(columns, page, empty("webhooks", `${tenant} has no endpoints`, "Add one to hear of all its work.")),
    ownUrlCard(tenant),
  ];
}

const ACTIONS = { Test: test, Edit: edit, Rotate: rotate, Remove: discard };
const pathOf = (endpoint) => `v1/webhook_endpoints/${endpoint.id}`;

async function edit(tenant, endpoint) {
  // Read anew, as the list may have been open for hours.
  const current = endpoint && (await get(pathOf(endpoint), { tenant }));
  const { data: types } = await get("v1/webhook_event_types");
  const fields = [
    textField("name", "Name", { required: true, maxlength: 256 }),
    textField("url", "URL", { required: true, type: "url" }),
    choicesField("event_types", "Events", types, { required: true }),
  ];
  const submit = (values) => post(current ? pathOf(current) : "v1/webhook_endpoints", values, { tenant });
  const title = current ? "Edit the endpoint" : "New endpoint";
  const saved = await askForm({ title, fields, current, verb: "Save", submit });
  if (saved?.signing_secret) await showSecret(saved.signing_secret, "Copy it now. It is not shown again.");
  return saved && `Saved ${saved.name}.`;
}

async function test(tenant, endpoint) {
  const types = endpoint.event_types.map((type) => [type, type]);
  const fields = [
    h("p", `One signed sample goes to ${endpoint.url}, and is not tried again.`),
    choiceField("event_type", "Event", types),
  ];
  const submit = (values) => post(`${pathOf(endpoint)}/test`, values, { tenant });
  const sent = await askForm({ title: `Test ${endpoint.name}`, fields, verb: "Send", submit });
  if (!sent) return;
  const wasTaken = sent.status_code >= 200 && sent.status_code < 300;
  const reply = notice(wasTaken ? "good" : "bad", `It answered HTTP ${sent.status_code}.`);
  await ask({ title: `The receiver ${wasTaken ? "took" : "refused"} the event`, body: reply, dismiss: "Done" });
}

async function rotate(tenant, endpoint) {
  const made = await askToRotate(`${pathOf(endpoint)}/rotate_secret`, tenant);
  if (made) await showSecret(made.signing_secret, "Copy it now. It is not shown again.");
  return made && `${endpoint.name} has a new secret.`;
}

function discard(tenant, endpoint) {
  const body = h("p", `Nothing more goes to ${endpoint.url}. Events that are still being tried end as undelivered.`);
  const submit = () => remove(pathOf(endpoint), { tenant }).then(() => `Removed ${endpoint.name}.`);
  return ask({ title: `Remove ${endpoint.name}?`, body, verb: "Remove endpoint", danger: true, submit });
}

function ownUrlCard(tenant) {
  const reveal = (made) => made && showSecret(made.secret, "It signs what goes to a webhook_url.");
  const show = () => get("v1/webhook_secret", { tenant }).then(reveal);
  const renew = () => askToRotate("v1/webhook_secret/rotate", tenant).then(reveal);
  return card(
    "A job's own URL",
    h("p.muted", "Events for a request's ", h("code", "webhook_url"), " are signed with one secret for the tenant."),
    h("div.actions", action("Show the secret", show), action("Rotate the secret", renew)),
  );
}

function askToRotate(path, tenant) {
  const overlap = flagField("keep_old_secret_active_for_24_hours", "Sign with the old secret too for 24 hours", {
    initial: true,
    hint: "Clear this after a leak. The receiver then refuses events until it has the new secret.",
  });
  const submit = (values) => post(path, values, { tenant });
  return askForm({ title: "Rotate the secret?", fields: [overlap], verb: "Rotate secret", submit });
}

function showSecret(secret, about) {
  return ask({ title: "Signing secret", body: [h("p", about), copyable(secret, "secret")], dismiss: "Done" });
}
