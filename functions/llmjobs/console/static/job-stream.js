// The text so far of an answer that is being streamed.

import { get } from "./api.js";

let kept = {};

/** Reads only what is new since the screen was last drawn. */
export async function textSoFar(job) {
  const attempt = `${job.id} ${job.attempts.at(-1)?.number}`;
  let { after = 0, text = "" } = kept.attempt === attempt ? kept : {};
  // A short page has caught up with the writer, which would otherwise be followed for as long as it writes.
  for (let isBehind = true; isBehind;) {
    const page = await get(`v1/jobs/${job.id}/stream`, { after });
    const more = page.data.map((chunk) => chunk.text).join("");
    text = (page.reset ? "" : text) + more;
    after = page.data.at(-1)?.sequence ?? after;
    isBehind = !page.done && (page.data.length >= 100 || more.length >= 10_000);
  }
  kept = { attempt, after, text };
  return text;
}
