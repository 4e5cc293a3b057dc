// Buttons that do something, and how they ask first and report back.

import { h } from "./dom.js";
import { refresh } from "./place.js";

export function toast(message, tone = "good") {
  const note = h(`div.toast.${tone}`, message);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), tone === "good" ? 5000 : 12_000);
}

/** A button that runs `work` once at a time. If `work` resolves to a message, that is shown and the screen redrawn. */
export function action(label, work, { look = "small", name } = {}) {
  async function onclick() {
    // Not `disabled`, which would drop the keyboard's focus.
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    try {
      const message = await work();
      if (message) {
        toast(message);
        // The button stays off: until the screen is redrawn, it offers what has just been done.
        return refresh();
      }
    } catch (error) {
      toast(error.message, "bad");
    }
    button.ariaDisabled = null;
  }

  const button = h(`button.${look}`, { type: "button", onclick, "aria-label": name }, label);
  return button;
}

/**
 * A dialog with a form. `submit` gets the form's values, and the names of the fields that were edited.
 * If it throws, the dialog stays open and says why.
 * `closed` resolves to what `submit` gave, or to undefined if the user backed out.
 */
export function openDialog({ title, body, verb, submit, danger = false, dismiss = "Go back" }) {
  const problem = h("p.problem", { role: "alert" });
  const accept = verb && h(`button.${danger ? "danger" : "primary"}`, verb);
  const back = h("button", { type: "button", onclick: () => dialog.close() }, dismiss);
  let result;

  async function onsubmit(event) {
    event.preventDefault();
    if (!accept || accept.ariaDisabled) return;
    accept.ariaDisabled = "true";
    problem.textContent = "";
    const now = values();
    const edited = Object.keys({ ...atFirst, ...now }).filter((name) => now[name] !== atFirst[name]);
    result = submit(now, edited);
    try {
      await result;
      dialog.close();
    } catch (error) {
      result = undefined;
      problem.textContent = error.message;
      accept.ariaDisabled = null;
    }
  }

  const form = h("form", { onsubmit }, h("h2", title), body, problem, h("div.actions", back, accept));
  const values = () => Object.fromEntries(new FormData(form));
  const atFirst = values();
  const dialog = h("dialog", { "aria-label": title }, form);
  const closed = new Promise((resolve) => dialog.addEventListener("close", () => resolve(result)));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return { dialog, accept, back, problem, closed };
}

export const ask = (options) => openDialog(options).closed;

export function field(label, control, hint) {
  return h("label.field", label, control, hint && h("span.hint", hint));
}

/** Each choice is `[value, text]`. */
export function select(name, choices, current) {
  const option = ([value, text]) => h("option", { value, selected: value === current }, text);
  return h("select", { name, required: true }, choices.map(option));
}

export function checkbox(name, label, checked) {
  return h("label.check", h("input", { type: "checkbox", name, checked }), label);
}
