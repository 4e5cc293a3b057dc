// Reading JSON without changing its numbers.

/** A number with more digits than JavaScript holds becomes a value that `JSON.stringify` writes as it came. */
export function parseJson(text) {
  return JSON.parse(text, (_, value, { source = "" }) =>
    /^-?[\d.]{16,}$/.test(source) && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}
