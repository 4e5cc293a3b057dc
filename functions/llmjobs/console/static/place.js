// Where the user is. It all lives in the URL's fragment, so any view can be bookmarked or sent on.

import { withoutBlanks } from "./api.js";

const SECTION_BY_PREFIX = new Map(
  Object.entries({
    job: "jobs",
    batch: "batches",
    wf: "workflows",
    run: "runs",
    sched: "schedules",
    pb: "provider-batches",
    erasure: "erasures",
    resp: "jobs",
  }),
);

// Where the things are that have a name, and those that have no page of their own.
const PATH_BY_KIND = {
  provider: (name) => `providers/${name}`,
  route: () => "routes",
  provider_key: () => "provider-keys",
  tenant: () => "tenants",
  key: () => "keys",
  endpoint: () => "endpoints",
  webhook_endpoint: () => "endpoints",
  dead_letter: () => "dead-letters",
};

// Each list's address as it was last seen. Every entry of the browser's history has a copy, which outlasts a reload.
let lists = {};

function rememberList() {
  const { section, id } = here();
  lists = { ...(history.state?.lists ?? lists), ...(!id && { [section]: location.hash }) };
  history.replaceState({ lists }, "");
}

addEventListener("hashchange", rememberList);
rememberList();

export function here(address = location.hash) {
  const [path, query] = address.replace(/^#\/?/, "").split("?");
  const [section, id] = path.split("/");
  return { path, section: section || "overview", id, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** The path of the screen that shows this id, if there is one. */
export function pathOf(id) {
  const section = SECTION_BY_PREFIX.get(/^([a-z]+)_[0-9a-f]{20}\w*$/.exec(id)?.[1]);
  return section && `${section}/${id.replace(/^resp_/, "job_")}`;
}

/** A link to another screen, which keeps the chosen tenant. */
export function linkTo(path, params = {}) {
  const query = String(new URLSearchParams(withoutBlanks({ tenant: here().params.tenant, ...params })));
  return `#/${path}${query && `?${query}`}`;
}

/** A link to where a thing is shown, if it is anywhere. The chosen tenant gives way to the thing's own. */
export function linkToThing(kind, id, tenant) {
  const list = PATH_BY_KIND[kind]?.(id);
  if (list) return linkTo(list, { tenant });
  return pathOf(id) && linkTo(pathOf(id), { tenant: here().params.tenant && tenant });
}

/** A link to this screen with some filters changed, from its first page. */
export function linkWith(changes) {
  return linkTo(here().path, { ...here().params, after: null, ...changes });
}

/** A link to a list with the filters and the page that it last had, unless another tenant has been chosen since. */
export function linkBack(section) {
  const last = lists[section];
  return last && here(last).params.tenant === here().params.tenant ? last : linkTo(section);
}

export function go(link) {
  location.hash = link;
}

/** Writes what the address left unsaid into it, without leaving the view. */
export function amend(changes) {
  history.replaceState(history.state, "", linkTo(here().path, { ...here().params, ...changes }));
  rememberList();
}

export function refresh() {
  dispatchEvent(new Event("refresh"));
}
