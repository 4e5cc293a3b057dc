// Saving rows for a spreadsheet.

import { h } from "./dom.js";

// Never with an exponent, which an accounting program may not read.
const PLAIN = new Intl.NumberFormat("en-US", { useGrouping: false, maximumFractionDigits: 9 });

export function saveCsv(name, headings, rows) {
  const text = [headings, ...rows].map((row) => `${row.map(cell).join(",")}\r\n`).join("");
  // Without the byte order mark, Excel misreads any letter outside ASCII.
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function cell(value) {
  if (typeof value === "number") return PLAIN.format(value);
  if (typeof value !== "string") return value ?? "";
  // A caller's model name may look like a formula. Always quoted, as some spreadsheets split on semicolons.
  return `"${/^\s*[=+\-@]/.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
