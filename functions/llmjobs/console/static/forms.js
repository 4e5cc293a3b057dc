// Forms that set the API's fields: how what is typed is read, and what is sent.

import { h } from "./dom.js";
import { ask, checkbox, field, select } from "./feedback.js";
import { parseJson } from "./json.js";

/**
 * Each of `fields` is one of the kinds below, an element to show, or a list of fields that stand side by side.
 * With `current`, `submit` gets only what was changed, so that a change made elsewhere meanwhile stands. A field that
 * was emptied is null. Without `current`, it gets all that are filled in.
 */
export function askForm({ fields, current, submit, ...options }) {
  const inputs = [];

  function draw(part) {
    if (Array.isArray(part)) return h("div.fields", part.map(draw));
    if (!part?.draw) return part;
    const element = part.draw(current?.[part.name] ?? part.initial);
    inputs.push({ ...part, element, atFirst: String(textsIn(element)) });
    return element;
  }

  const body = fields.map(draw);

  async function send() {
    // What is stored is not read again, so it stands even if it could not be typed today.
    const changed = inputs.filter((input) => !current || String(textsIn(input.element)) !== input.atFirst);
    try {
      const values = changed.map((input) => [input.name, valueOf(input, current?.[input.name])]);
      return await submit(Object.fromEntries(values.filter(([, value]) => current || value !== null)));
    } catch (error) {
      throw labelled(error, inputs);
    }
  }

  return ask({ ...options, body, submit: send });
}

class Slip extends Error {}

function textsIn(element) {
  const isGiven = (control) => control.type !== "checkbox" || control.checked;
  return [...element.querySelectorAll("input, select, textarea")].filter(isGiven).map((control) => control.value.trim());
}

function valueOf({ name, element, required, read }, stored) {
  try {
    const texts = textsIn(element).filter(Boolean);
    if (required && !texts.length) throw new Slip("is required");
    return read(texts, stored);
  } catch (error) {
    throw Object.assign(error, { param: name });
  }
}

/** An error about a field calls it by its label, and puts the cursor in it. */
function labelled(error, inputs) {
  const input = inputs.find(({ name }) => `${error.param}.`.startsWith(`${name}.`));
  if (!input) return error;
  input.element.querySelector("input, select, textarea").focus();
  const prefix = `${error.param}: `;
  if (error instanceof Slip || error.message.startsWith(prefix))
    error.message = `${input.label}: ${error.message.replace(prefix, "").replace(/\.?$/, ".")}`;
  return error;
}

/** The options are a `hint`, `required`, the `initial` value for a new thing, and any other attributes. */
function typed(parse, kind = {}) {
  return (name, label, { hint, initial, ...attributes } = {}) => ({
    name,
    label,
    initial,
    required: attributes.required,
    draw: (value) => field(label, h("input", { name, value: [value].flat().join(", "), ...kind, ...attributes }), hint),
    read: ([text], stored) => (text ? parse(text, stored) : null),
  });
}

// Never type=number, which drops a comma without a word.
export const amountField = typed(amountIn, { inputmode: "decimal" });
export const countField = typed(countIn, { inputmode: "numeric" });
export const textField = typed(String);
export const secretField = typed(String, { type: "password", autocomplete: "off" });
export const tagsField = typed(tagsIn, { spellcheck: "false", placeholder: "Optional: name=value, …" });
export const namesField = typed(namesIn, { spellcheck: "false" });

/** A comma is taken only where it cannot be a decimal one. */
export function amountIn(text) {
  if (!/^\$?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,}))$/.test(text))
    throw new Slip(`${text} is not a clear amount. Use digits and a decimal point only, as in 12.50 or 1250.`);
  return Number(text.replace(/[$,]/g, ""));
}

function countIn(text) {
  if (!/^(\d+|[1-9]\d{0,2}(,\d{3})+)$/.test(text)) throw new Slip(`${text} is not a whole number`);
  return Number(text.replaceAll(",", ""));
}

/** A name with a space is taken only if it is stored already. */
function namesIn(text, stored) {
  const names = text.split(/\s*,\s*/).filter(Boolean);
  const joined = names.find((name) => /[\s;]/.test(name) && !stored?.includes(name));
  if (joined) throw new Slip(`"${joined}" looks like several names. Put a comma between them`);
  return names.length ? names : null;
}

function tagsIn(text) {
  const pairs = text.split(",").map((pair) => /^\s*(.+?)\s*=(.*)$/.exec(pair)?.slice(1));
  if (!pairs.every(Boolean)) throw new Slip("must each be written as name=value, with commas between them");
  const tags = Object.fromEntries(pairs);
  if (Object.keys(tags).length < pairs.length) throw new Slip("has one name twice");
  return tags;
}

/** As `typed`, for a text of several lines. */
function written(parse, write) {
  return (name, label, { hint, required } = {}) => ({
    name,
    label,
    required,
    draw: (value) => field(label, h("textarea", { name, required, rows: 4 }, value && write(value)), hint),
    read: ([text]) => (text ? parse(text) : null),
  });
}

export const proseField = written(String, String);
export const jsonField = written(jsonIn, (value) => JSON.stringify(value, null, 2));

function jsonIn(text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Slip(`is not JSON. ${error.message}`);
  }
}

export function filesField(name, label, { hint } = {}) {
  const input = h("input", { name, type: "file", multiple: true });
  return { name, label, draw: () => field(label, input, hint), read: ([chosen]) => (chosen ? [...input.files] : null) };
}

/** `choices` maps each value to its text, or is a list of such pairs. The value "" stands for none. */
export function choiceField(name, label, choices, { hint, initial, required = false } = {}) {
  const pairs = Array.isArray(choices) ? choices : Object.entries(choices);
  const draw = (value) => field(label, Object.assign(select(name, pairs, String(value ?? "")), { required }), hint);
  return { name, label, initial, required, draw, read: ([value]) => value ?? null };
}

export function choicesField(name, label, values, { initial, required } = {}) {
  const boxes = (chosen) => values.map((value) => checkbox(name, value, chosen?.includes(value), value));
  const draw = (chosen) => h("fieldset", h("legend", label), h("div.choices", boxes(chosen)));
  return { name, label, initial, required, draw, read: (chosen) => chosen };
}

export function flagField(name, label, { hint, initial } = {}) {
  const draw = (isOn) => h("div", checkbox(name, label, isOn), hint && h("p.hint", hint));
  return { name, label, initial, draw, read: (texts) => texts.length > 0 };
}
