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
      if (outdatesScreen(error)) refresh();
    }
    button.ariaDisabled = null;
  }

  const button = h(`button.${look}`, { type: "button", onclick, "aria-label": name }, label);
  return button;
}

const outdatesScreen = (error) => error.isInDoubt || [404, 409].includes(error.status);

/**
 * A dialog with a form, whose values `submit` gets. If that throws, the dialog stays open and says why.
 * It cannot be left while it sends, unless it has a `stop`, which names the button that then leaves it.
 * `closed` resolves to what `submit` gave, or to undefined if the user backed out.
 */
export function openDialog({ title, body, verb, submit, danger = false, dismiss = "Go back", stop }) {
  const problem = h("p.problem", { role: "alert" });
  const accept = verb && h(`button.${danger ? "danger" : "primary"}`, verb);
  const back = h("button", { type: "button", onclick: () => dialog.close() }, dismiss);
  let result;

  function setSending(isSending) {
    accept.ariaDisabled = isSending ? "true" : null;
    if (stop) back.textContent = stop;
    else back.disabled = isSending;
    // Escape too. A browser lets a page refuse that only once, unless it knows this attribute.
    dialog.setAttribute("closedby", back.disabled ? "none" : "closerequest");
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (!accept || accept.ariaDisabled) return;
    setSending(true);
    problem.textContent = "";
    try {
      result = submit(Object.fromEntries(new FormData(form)));
      await result;
      dialog.close();
    } catch (error) {
      result = undefined;
      problem.textContent = error.message;
      // A long form may have it out of sight.
      problem.scrollIntoView({ block: "nearest" });
      setSending(false);
      if (outdatesScreen(error)) dialog.addEventListener("close", refresh);
    }
  }

  const form = h("form", { onsubmit }, h("h2", title), body, problem, h("div.actions", back, accept));
  const oncancel = (event) => back.disabled && event.preventDefault();
  const dialog = h("dialog", { "aria-label": title, oncancel }, form);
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

export function checkbox(name, label, checked, value) {
  return h("label.check", h("input", { type: "checkbox", name, checked, value }), label);
}
