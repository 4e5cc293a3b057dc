// Saving rows for a spreadsheet.

import { h } from "./dom.js";

// Never with an exponent, which an accounting program may not read.
const PLAIN = new Intl.NumberFormat("en-US", { useGrouping: false, maximumFractionDigits: 9 });
// Such as -5 or +44 20 7946 0000. It can call nothing, so an input's cell needs no guard, as in a run's own output.
const SIGNED_NUMBER = /^\s*[+-][\d\s.,'()/:%$€£¥-]*(?:(?<=\d)[eE][+-]?\d+|(?<=[\d\s])[^\W\d]{1,5})?$/;

/** The first `inputs` columns are copied from a user's table. */
export function saveCsv(name, headings, rows, inputs = 0) {
  const lines = [headings, ...rows].map((row) => `${row.map((value, at) => cell(value, at < inputs)).join(",")}\r\n`);
  // Without the byte order mark, Excel misreads any letter outside ASCII.
  saveFile(name, "text/csv", ["\ufeff", ...lines]);
}

export function saveFile(name, type, texts) {
  const href = URL.createObjectURL(new Blob(texts, { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function cell(value, isInput) {
  if (typeof value === "number") return PLAIN.format(value);
  if (JSON.isRawJSON(value)) return value.rawJSON;
  if (value && typeof value === "object") return cell(JSON.stringify(value));
  if (typeof value !== "string") return value ?? "";
  // A caller's model name may look like a formula. Always quoted, as some spreadsheets split on semicolons.
  const isFormula = /^\s*[=+\-@]/.test(value) && !(isInput && SIGNED_NUMBER.test(value));
  return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
