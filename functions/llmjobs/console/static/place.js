// Where the user is. It all lives in the URL's fragment, so any view can be bookmarked or sent on.

import { withoutBlanks } from "./api.js";

const SECTION_BY_PREFIX = new Map(
  Object.entries({ job: "jobs", resp: "jobs", batch: "batches", wf: "workflows", erasure: "erasures" }),
);

export function here() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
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

/** A link to this screen with some filters changed, from its first page. */
export function linkWith(changes) {
  return linkTo(here().path, { ...here().params, after: null, ...changes });
}

export function go(link) {
  location.hash = link;
}

export function refresh() {
  dispatchEvent(new Event("refresh"));
}
