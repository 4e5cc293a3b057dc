// Saving rows for a spreadsheet.

import { h } from "./dom.js";

// Never with an exponent, which an accounting program may not read.
const PLAIN = new Intl.NumberFormat("en-US", { useGrouping: false, maximumFractionDigits: 9 });

export function saveCsv(name, headings, rows) {
  const lines = [headings, ...rows].map((row) => `${row.map(cell).join(",")}\r\n`);
  // Without the byte order mark, Excel misreads any letter outside ASCII.
  saveFile(name, "text/csv", ["\ufeff", ...lines]);
}

export function saveFile(name, type, texts) {
  const href = URL.createObjectURL(new Blob(texts, { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function cell(value) {
  if (typeof value === "number") return PLAIN.format(value);
  if (JSON.isRawJSON(value)) return value.rawJSON;
  if (value && typeof value === "object") return cell(JSON.stringify(value));
  if (typeof value !== "string") return value ?? "";
  // A caller's model name may look like a formula. Always quoted, as some spreadsheets split on semicolons.
  return `"${/^\s*[=+\-@]/.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
