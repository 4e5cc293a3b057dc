// Drawing the screen that the URL names, and keeping it fresh or saying that it is not.

import { ApiError, requireTenant, session } from "./api.js";
import { h, show } from "./dom.js";
import { moment, now } from "./format.js";
import { icon } from "./icons.js";
import { serviceNotices } from "./notices.js";
import { here, linkWith, refresh } from "./place.js";
import { readersHold, replace } from "./redraw.js";

// Each screen is a module, loaded when first wanted, whose `render(place)` resolves to its content.
// What it marks as `.sought` is scrolled into view when the address changes.
// One that is `under` another, or under nothing, has no link of its own in the navigation.
export const SECTIONS = {
  overview: { title: "Overview", refreshSeconds: 30 },
  jobs: { title: "Jobs", detail: "job" },
  batches: { title: "Batches", detail: "batch", refreshSeconds: 10 },
  "provider-batches": { title: "Provider batches", detail: "provider-batch", under: "batches", refreshSeconds: 30 },
  workflows: { title: "Workflows", detail: "workflow", refreshSeconds: 10 },
  runs: { title: "Runs", detail: "run", refreshSeconds: 10 },
  schedules: { title: "Schedules", detail: "schedule", refreshSeconds: 30 },
  webhooks: { title: "Webhooks", refreshSeconds: 30 },
  endpoints: { title: "Endpoints", under: "webhooks", refreshSeconds: 60 },
  "provider-keys": { title: "Provider keys", refreshSeconds: 30 },
  usage: { title: "Usage", outlivesTenant: true },
  search: { title: "Search", under: null, outlivesTenant: true },
  erasures: { title: "Erasure", detail: "erasure", needsId: true, under: null, outlivesTenant: true },
  providers: { title: "Providers", detail: "provider", admin: true, refreshSeconds: 15 },
  routes: { title: "Routes", under: "providers", admin: true, refreshSeconds: 30 },
  "dead-letters": { title: "Dead letters", admin: true, refreshSeconds: 60 },
  tenants: { title: "Tenants", admin: true, refreshSeconds: 60 },
  keys: { title: "Keys", admin: true, refreshSeconds: 60 },
  audit: { title: "Audit trail", admin: true, outlivesTenant: true },
};
const REFUSALS = { 400: "That does not work", 403: "Not allowed", 404: "Not found" };

export class Stage {
  #turn = 0;
  #timer;
  #path;
  #address;
  #drawnAt;

  constructor(main) {
    this.main = main;
  }

  async draw({ unasked = false } = {}) {
    const { main } = this;
    const place = here();
    const turn = ++this.#turn;
    const section = Object.hasOwn(SECTIONS, place.section) ? SECTIONS[place.section] : {};
    clearTimeout(this.#timer);
    if (place.path !== this.#path) {
      show(main, skeleton());
      document.title = `${section.title ?? "Not found"} · llmjobs`;
      scrollTo(0, 0);
      if (this.#path !== undefined) main.focus({ preventScroll: true });
      this.#path = place.path;
    }
    main.setAttribute("aria-busy", !unasked);
    const { content, seconds, error } = await render(section, place, unasked).catch((error) => ({ error }));
    if (turn !== this.#turn) return;
    main.setAttribute("aria-busy", false);
    if (error && unasked && !REFUSALS[error.status]) {
      this.#markStale(error.message);
      this.#drawAgainIn(15);
    } else if (unasked && readersHold(main)) {
      this.#drawAgainIn(0);
    } else {
      replace(main, error ? failure(error) : content);
      if (location.hash !== this.#address) main.querySelector(".sought")?.scrollIntoView({ block: "nearest" });
      this.#address = location.hash;
      this.#drawnAt = now();
      if (seconds) this.#drawAgainIn(seconds);
    }
  }

  #drawAgainIn(seconds) {
    const again = () => {
      const hold = readersHold(this.main);
      if (hold) this.#markStale(`It does not refresh while ${hold}.`);
      if (hold || document.hidden) this.#drawAgainIn(0.5);
      else this.draw({ unasked: true });
    };
    this.#timer = setTimeout(again, seconds * 1000);
  }

  #markStale(reason) {
    const text = `This is how things stood on ${moment(this.#drawnAt)}. ${reason}`;
    const shown = this.main.querySelector(".stale");
    if (shown?.firstChild.textContent === text) return;
    shown?.remove();
    const button = h("button.small", { onclick: refresh }, "Refresh now");
    this.main.append(h("div.notice.warn.stale", { role: "alert" }, h("span", text), button));
  }
}

async function render(section, place, unasked) {
  const { tenant } = place.params;
  let seconds = section.refreshSeconds;
  // An empty screen would pass for good news about a tenant whose name is merely mistyped.
  const [screen] = await Promise.all([load(section, place), !section.outlivesTenant && requireTenant(tenant)]);
  const content = await Promise.all([
    serviceNotices(tenant, { mayBeOld: unasked }),
    screen.render({ ...place, refreshIn: (wanted) => (seconds = wanted) }),
  ]);
  return { content, seconds };
}

function load(section, { section: name, id }) {
  if (!section.title || (id ? !(section.detail && /^[\w-]+$/.test(id)) : section.needsId))
    throw new ApiError(404, "There is no such page.");
  if (section.admin && !session.isAdmin) throw new ApiError(403, "This page needs an admin key.");
  return import(`./screen-${id ? section.detail : name}.js`).catch(() => {
    throw new Error("This page could not be loaded. The console may have been updated since you opened it.");
  });
}

function skeleton() {
  return h("div.skeleton", { role: "status", "aria-label": "Loading" }, h("div"), h("div"), h("div"));
}

function failure(error) {
  const title = REFUSALS[error.status];
  // A browser remembers that a module failed to load, so only a reload can ask again.
  const again = error instanceof ApiError ? refresh : () => location.reload();
  return h(
    "div.card.empty.bad",
    { role: "alert" },
    icon("alert"),
    h("h1", title ?? "This did not load"),
    h("p", error.message),
    title ? wayOut(error) : h("button", { onclick: again }, "Try again"),
  );
}

function wayOut({ status, param }) {
  if (status === 400) return h("a.button", { href: `#/${here().path}` }, "Clear the filters");
  if (status === 404 && param === "tenant_id" && here().params.tenant)
    return h("a.button", { href: linkWith({ tenant: null }) }, "Leave this tenant");
  return h("a.button", { href: "#/" }, "Go to the overview");
}
