// Swapping a screen's content under its reader.

import { show } from "./dom.js";

const FOCUSABLE = "a, button, input, select, summary, [tabindex]";

/** What the reader is doing that a swap would break, if anything. */
export function readersHold(main) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(main, true)) return "text is selected";
  if (document.querySelector("dialog")) return "a dialog is open";
  return main.querySelector(".plot:is(:hover, :focus)") && "a chart is being read";
}

/** Keeps the keyboard's place, open sections and scrolled boxes. */
export function replace(main, content) {
  const all = (selector) => [...main.querySelectorAll(selector)];
  const focused = document.activeElement;
  const alike = () => all(FOCUSABLE).filter((each) => identity(each) === identity(focused));
  const rank = main.contains(focused) ? alike().indexOf(focused) : -1;
  const opened = all("details[open] > summary").map(identity);
  const scrolls = all("pre").map((box) => box.scrollTop);
  const isFollowed = all(".growing").every((box) => box.scrollHeight - box.clientHeight - box.scrollTop < 4);
  show(main, content);
  for (const summary of all("summary")) summary.parentNode.open ||= opened.includes(identity(summary));
  all("pre").forEach((box, index) => (box.scrollTop = scrolls[index] ?? 0));
  if (isFollowed) for (const box of all(".growing")) box.scrollTop = box.scrollHeight;
  if (rank < 0) return;
  // Never the same button of another row, where a second Enter would act on something else.
  const neighbour = rowOf(focused) && all(FOCUSABLE).find((each) => rowOf(each) === rowOf(focused));
  (alike()[rank] ?? neighbour ?? main).focus({ preventScroll: true });
}

const rowOf = (element) => element.closest("[data-key]")?.dataset.key;

function identity(element) {
  // A box's text grows while an answer streams.
  const name = element.getAttribute("aria-label") ?? (element.matches("pre") ? "" : element.textContent);
  return `${rowOf(element)} ${name}`;
}
