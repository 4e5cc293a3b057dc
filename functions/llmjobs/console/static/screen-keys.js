// API keys: making them, and revoking them.

import { get, getAll, post, remove, session } from "./api.js";
import { h } from "./dom.js";
import { action, ask } from "./feedback.js";
import { counted, now, words } from "./format.js";
import { askForm, choiceField, textField } from "./forms.js";
import { badge, copyable, empty, heading, notice, stacked, when } from "./parts.js";
import { PAGE_ROWS, pagedTable, tenantColumn } from "./table.js";

const ROLES = { member: "Member", admin: "Admin" };
const LIFETIMES = [
  ["", "Never"],
  ["3600", "In an hour"],
  ...[1, 7, 30, 90, 365].map((days) => [String(days * 86_400), `In ${counted(days, "day")}`]),
];

export async function render({ params: { tenant, after } }) {
  const page = await get("v1/keys", { tenant, after, limit: PAGE_ROWS });
  const columns = [
    [
      "Key",
      (key) => stacked([nameOf(key), key.id === session.me.id && h("span.muted", " (this one)")], h("code", key.id)),
      "wide",
    ],
    ["Ends in", (key) => key.hint && h("span.code", `…${key.hint}`)],
    tenantColumn(),
    ["Role", (key) => words(key.role)],
    ["Status", (key) => badge(stateOf(key))],
    ["Created", (key) => when(key.created_at), "number"],
    ["Expires", (key) => (key.expires_at ? when(key.expires_at) : h("span.muted", "Never")), "number"],
    [
      "Actions",
      (key) => !key.revoked_at && action("Revoke", () => revoke(key), { name: `Revoke ${nameOf(key)}` }),
      "buttons",
    ],
  ];
  return [
    heading(
      "Keys",
      "A member key sees its own tenant. An admin key sees and controls all.",
      action("New key", () => create(tenant), { look: "primary" }),
    ),
    pagedTable(columns, page, empty("keys", "No keys", "Make one to let this tenant submit jobs.")),
  ];
}

const nameOf = (key) => key.name?.trim() || "Unnamed key";

function stateOf({ revoked_at: revokedAt, expires_at: expiresAt }) {
  if (revokedAt) return "revoked";
  return expiresAt && expiresAt <= now() ? "expired" : "active";
}

async function create(tenant) {
  const tenants = (await getAll("v1/tenants")).filter((each) => !each.erasure_id).map(({ id }) => [id, id]);
  const fields = [
    textField("name", "Name", { maxlength: 100, hint: "Who or what will use it." }),
    choiceField("tenant", "Tenant", [["", "Choose one"], ...tenants], {
      initial: tenant,
      required: true,
      hint: "A new one is made under Tenants.",
    }),
    [choiceField("role", "Role", ROLES), choiceField("expires_in_seconds", "Expires", LIFETIMES)],
  ];
  const submit = ({ expires_in_seconds: seconds, ...rest }) =>
    post("v1/keys", { ...rest, expires_in_seconds: seconds && Number(seconds) });
  const made = await askForm({ title: "New key", fields, verb: "Create key", submit });
  if (!made) return null;
  const shown = [
    h("p", "Copy it now. Only its hash is stored, so it cannot be shown again."),
    copyable(made.key, "key"),
  ];
  await ask({ title: "Your new key", body: shown, dismiss: "Done" });
  return `Created a key for ${made.tenant}.`;
}

async function revoke(key) {
  const body = [
    h("p", `${nameOf(key)}, of tenant ${key.tenant}, stops working within 30 seconds. This cannot be undone.`),
    key.id === session.me.id && (await ownKeyNotice()),
  ];
  const submit = () => remove(`v1/keys/${key.id}`);
  const revoked = await ask({ title: "Revoke this key?", body, verb: "Revoke key", danger: true, submit });
  if (revoked?.schedules.length) {
    const about = h("p", "The key made or changed these schedules. If it leaked, check each, and pause or delete it.");
    const listed = h("p", revoked.schedules.join(", "));
    await ask({ title: "Its schedules are not stopped", body: [about, listed], dismiss: "Done" });
  }
  return revoked && "The key is revoked.";
}

/** Only the key in use can be the last admin key. */
async function ownKeyNotice() {
  const admins = (await getAll("v1/keys")).filter((key) => key.role === "admin" && stateOf(key) === "active");
  if (admins.some((key) => key.id !== session.me.id)) return notice("warn", "You are signed in with this key.");
  const wayBack = h("code", "llmjobs keys create --stack NAME");
  return notice(
    "bad",
    h("strong", "This is the last admin key, and you are signed in with it."),
    h("p", "Make another first. Otherwise the only way back in is ", wayBack, ", with AWS credentials."),
  );
}
