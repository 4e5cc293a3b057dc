// The text so far of an answer that is being streamed.

import { get } from "./api.js";
import { h } from "./dom.js";
import { number } from "./format.js";

const SHOWN_CHARS = 20_000;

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

/** The end of the text, where the new words are. The box stays at its end unless the reader has scrolled up. */
export function growingBox(text) {
  // In steps, so that the text does not shift under its reader at each redraw.
  const cut = Math.max(0, Math.floor(text.length / SHOWN_CHARS) - 1) * SHOWN_CHARS;
  return [
    cut > 0 && h("p.muted", `The first ${number(cut)} characters are shown when the job ends.`),
    h("pre.prose.growing", { tabindex: 0, dir: "auto" }, text.slice(cut).toWellFormed()),
  ];
}
