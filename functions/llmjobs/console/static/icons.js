import { h, svg } from "./dom.js";

const PATHS = {
  overview: "M4 4v16h16M8 15l4-5 3 3 5-6",
  jobs: "M9 6h11M9 12h11M9 18h11M4.5 6h.01M4.5 12h.01M4.5 18h.01",
  batches: "m12 4 8 4-8 4-8-4zM4 12l8 4 8-4M4 16l8 4 8-4",
  webhooks: "M20 4 4 10l7 3 3 7zM20 4l-9 9",
  usage: "M12 3v18M16.5 7H10a2.5 2.5 0 0 0 0 5h4a2.5 2.5 0 0 1 0 5H7",
  "dead-letters": "M4 6h16v12H4zM4 7l8 6 8-6",
  tenants: "M5 20V4h9v16M14 10h5v10M3 20h18M8.5 8h2M8.5 12h2M8.5 16h2",
  keys: "M11 13l8-8M16 8l3 3M12 16a4 4 0 1 1-8 0 4 4 0 0 1 8 0",
  workflows: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  runs: "M4 5h16v14H4zM4 10h16M4 14.5h16M10 5v14",
  schedules: "M20 12a8 8 0 1 1-16 0 8 8 0 0 1 16 0M12 7.5V12l3 2",
  providers: "M4 5h16v6H4zM4 13h16v6H4zM7.5 8h.01M7.5 16h.01",
  "provider-keys": "M6 11h12v9H6zM8.5 11V8a3.5 3.5 0 0 1 7 0v3M12 14.5v2",
  audit: "M6 3h12v18H6zM9.5 8h5M9.5 12h5M9.5 16h3",
  refresh: "M19.5 13a7.6 7.6 0 1 1-2-6.2L20 9M20 4v5h-5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  check: "m5 12.5 5 5 9-11",
  alert: "M12 4 3 20h18zM12 10v4M12 17h.01",
  next: "m9 6 6 6-6 6",
};

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}

export function brand() {
  return h("span.brand", h("img", { src: new URL("icon.svg", import.meta.url), alt: "" }), "llmjobs");
}
