// The pieces that screens are made of.

import { h } from "./dom.js";
import { action, toast } from "./feedback.js";
import { fullMoment, relative, shortId, words } from "./format.js";
import { icon } from "./icons.js";
import { go, here, linkBack, linkTo, linkWith, pathOf } from "./place.js";

const TONES = {
  good: ["completed", "delivered", "healthy", "active", "working"],
  bad: [
    ...["failed", "undelivered", "rejected", "unusable", "expired", "job_failed"],
    ...["circuit_open", "failing", "key_refused", "missing", "over_budget"],
  ],
  warn: ["retrying", "rate_limited", "paused", "busy", "transient", "invalid_output", "lost", "held", "erasing"],
  info: ["in_progress", "running", "validating", "finalizing", "pending", "sent_again"],
};
const SIBLINGS = {
  batches: { batches: "Batches", "provider-batches": "Provider batches" },
  providers: { providers: "Providers", routes: "Routes" },
  webhooks: { webhooks: "Missed events", endpoints: "Endpoints" },
};
const PREVIEW_CHARS = 20_000;
// The start of the texts that the reader has asked to see whole, so that they stay so when the screen is redrawn.
const unfolded = new Set();

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "neutral";
export const badge = (state, label = words(state)) => h(`span.badge.${toneOf(state)}`, label);
export const when = (seconds) => h("time", { title: fullMoment(seconds) }, relative(seconds));
export const notice = (tone, ...content) => h(`div.notice.${tone}`, content);
export const backLink = (section, title) => h("a.back", { href: linkBack(section) }, `← ${title}`);
export const stacked = (first, second) => h("div.stacked", h("div", first), second && h("div.muted", second));

export function heading(title, about, ...actions) {
  return h("div.heading", h("div", h("h1", title), h("div.muted", about)), h("div.actions", actions));
}

export function card(title, content, aside) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), content);
}

/** Marks what the address asks for, so that it is scrolled into view. */
export function sought(element) {
  element.classList.add("sought");
  return element;
}

export function empty(iconName, title, ...about) {
  return h("div.empty", icon(iconName), h("h3", title), about.length > 0 && h("p", about));
}

export function stat(label, value, note) {
  return h("div.card.stat", h("span.muted", label), h("strong", value), h("span.muted", note));
}

/** Labelled values. Those that are missing are left out. */
export function facts(values) {
  const present = Object.entries(values).filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    present.map(([label, value]) => [h("dt", label), h("dd", value)]),
  );
}

export function tagList(tags = {}) {
  const all = Object.entries(tags).map(([name, value]) => h("div", h("code", `${name}=${value}`)));
  return all.length > 0 && all;
}

export function idLink(id) {
  const path = pathOf(id);
  return path ? h("a.id", { href: linkTo(path), title: id }, shortId(id)) : h("code", id);
}

export function copyable(text, what) {
  async function copy() {
    await navigator.clipboard.writeText(text);
    toast(`Copied the ${what}.`);
  }

  return h("span.copyable", h("code", text), action(icon("copy"), copy, { look: "plain", name: `Copy the ${what}` }));
}

/** Text of any length. A browser takes seconds to lay out megabytes, so the rest waits for a click. */
export function textBox(text, look = "prose") {
  const start = text.slice(0, PREVIEW_CHARS);
  const isWhole = text === start || unfolded.has(start);
  const box = h(`pre.${look}`, { tabindex: 0, dir: look === "prose" && "auto" }, isWhole ? text : start);

  function showAll(event) {
    unfolded.add(start);
    box.textContent = text;
    box.focus();
    event.target.remove();
  }

  const label = `Show all ${text.length.toLocaleString("en-US")} characters`;
  return [box, !isWhole && h("button.small", { onclick: showAll }, label)];
}

export const jsonBox = (value) => textBox(JSON.stringify(value, null, 2), "code");
export const folded = (label, content) => h("details", h("summary", label), content);

/** Parts of a whole, each as `[tone, amount]`. */
export function meter(label, whole, ...shares) {
  const part = ([tone, amount]) => h(`span.${tone}`, { style: { width: `${whole ? (100 * amount) / whole : 0}%` } });
  return h("div.meter", { role: "img", "aria-label": label }, shares.map(part));
}

/** The value of a URL parameter if it is one of `choices`, and otherwise `fallback`. */
export function chosen(name, choices, fallback = "") {
  const value = here().params[name];
  return Object.hasOwn(choices, value) ? value : fallback;
}

/** A row of links that set one URL parameter. `resets` are changed along with it. */
export function tabs(label, name, choices, current, resets = {}) {
  const tab = ([value, text]) =>
    h("a", { href: linkWith({ ...resets, [name]: value }), "aria-current": value === current && "true" }, text);
  return h("nav.tabs", { "aria-label": label }, Object.entries(choices).map(tab));
}

/** Links between the screens that share one entry in the navigation. */
export function siblings(group) {
  const tab = ([section, text]) =>
    h("a", { href: linkTo(section), "aria-current": section === here().section && "page" }, text);
  return h("nav.tabs", { "aria-label": "Views" }, Object.entries(SIBLINGS[group]).map(tab));
}

export function menu(label, name, choices, current, resets = {}) {
  const option = ([value, text]) => h("option", { value, selected: value === current }, text);
  const onchange = (event) => go(linkWith({ ...resets, [name]: event.target.value }));
  return h("select", { "aria-label": label, onchange }, Object.entries(choices).map(option));
}
