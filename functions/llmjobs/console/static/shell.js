// The frame around every screen: navigation, the tenant filter and the key in use.

import { getAll, session } from "./api.js";
import { h, show } from "./dom.js";
import { toast } from "./feedback.js";
import { brand, icon } from "./icons.js";
import { go, here, linkTo, linkWith, refresh } from "./place.js";
import { ignoreRepeats } from "./repeats.js";
import { SECTIONS, Stage } from "./stage.js";

// For an admin, the names of the tenants, once they have been read.
let names = null;

export function openShell(app) {
  const main = h("main", { tabindex: -1 });
  const nav = h("nav", { "aria-label": "Screens" });
  const drawNavigation = () => show(nav, navigation());
  const picker = session.isAdmin && tenantPicker(drawNavigation);
  const stage = new Stage(main);

  function follow() {
    drawNavigation();
    stage.draw();
  }

  function onclick() {
    dispatchEvent(new Event("tenantschange"));
    refresh();
  }

  const reload = h("button.plain", { onclick, "aria-label": "Refresh", title: "Refresh" }, icon("refresh"));
  show(
    app,
    h("button.skip", { onclick: () => main.focus() }, "Skip to the content"),
    h(
      "div.shell",
      h("header.side", brand(), nav, account()),
      h("div.bar", picker || ownTenant(), finder(), reload),
      main,
    ),
  );
  ignoreRepeats();
  addEventListener("hashchange", follow);
  addEventListener("refresh", () => stage.draw());
  follow();
}

function navigation() {
  const current = SECTIONS[here().section]?.under ?? here().section;
  // Only some screens still show a deleted tenant. The others would just say that it is gone.
  const scope = names?.includes(here().params.tenant) === false ? { tenant: null } : {};
  const linkOf = (name) => linkTo(name, SECTIONS[name].outlivesTenant ? {} : scope);
  const link = ([name, { title }]) =>
    h("a", { href: linkOf(name), "aria-current": name === current && "page" }, icon(name), title);
  const links = (admin) =>
    Object.entries(SECTIONS)
      .filter(([, each]) => Boolean(each.admin) === admin && !("under" in each))
      .map(link);
  return [links(false), session.isAdmin && [h("span.group", "Admin"), links(true)]];
}

function ownTenant() {
  return h("span.scope", h("span.muted", "Tenant"), h("strong", session.me.tenant));
}

function tenantPicker(onLoaded) {
  const listOf = (section) => (SECTIONS[section]?.needsId ? "overview" : section);
  const choose = (tenant) => go(here().id ? linkTo(listOf(here().section), { tenant }) : linkWith({ tenant }));
  const select = h("select", { onchange: () => choose(select.value) });

  function draw() {
    const chosen = here().params.tenant ?? "";
    const option = (value) => h("option", { value, selected: value === chosen }, value || "All tenants");
    show(select, [...new Set(["", ...(names ?? []), chosen])].map(option));
  }

  async function load() {
    names = (await getAll("v1/tenants")).map((tenant) => tenant.id);
    draw();
    onLoaded();
  }

  function follow() {
    draw();
    const chosen = here().params.tenant;
    if (chosen && !names?.includes(chosen)) loadOrSay();
  }

  const loadOrSay = () => load().catch((error) => toast(`The tenants could not be listed. ${error.message}`, "bad"));
  addEventListener("hashchange", follow);
  addEventListener("tenantschange", loadOrSay);
  draw();
  loadOrSay();
  return h("label.scope", h("span.muted", "Tenant"), select);
}

function finder() {
  const label = "Id, reference or custom_id";
  const input = h("input", { type: "search", placeholder: label, "aria-label": label, spellcheck: "false" });

  function onsubmit(event) {
    event.preventDefault();
    if (input.value.trim()) go(linkTo("search", { q: input.value }));
    input.value = "";
  }

  return h("form.finder", { role: "search", onsubmit }, input);
}

function account() {
  const { name, role, hint } = session.me;

  function signOut() {
    session.close();
    history.replaceState(null, "", location.pathname);
    location.reload();
  }

  const who = h("span.who", h("strong", name ?? `Key ${hint && `…${hint}`}`), h("span.muted", role));
  return h("div.account", who, h("button.small", { onclick: signOut }, "Sign out"));
}
