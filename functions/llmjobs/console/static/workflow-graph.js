// A workflow's steps, each below those that it needs, with a line for each need.

import { h, show, svg } from "./dom.js";
import { counted, number } from "./format.js";
import { badge, toneOf } from "./parts.js";
import { linkWith } from "./place.js";

const LANES = 4;

export function graph(steps, chosen) {
  const depths = new Map();

  function depthOf(name) {
    if (!depths.has(name)) depths.set(name, Math.max(-1, ...steps[name].needs.map(depthOf)) + 1);
    return depths.get(name);
  }

  const names = Object.keys(steps);
  const nodes = new Map(names.map((name) => [name, node(name, steps[name], name === chosen)]));
  const layers = [];
  for (const name of names) (layers[depthOf(name)] ??= []).push(nodes.get(name));
  const lines = svg("svg.edges", { "aria-hidden": "true" });
  const whole = h(
    "div.graph",
    lines,
    layers.map((layer) => h("div.layer", layer)),
  );
  const edgesTo = (name) =>
    steps[name].needs.map((need) =>
      edge(nodes.get(need), nodes.get(name), [...nodes.values()], names.indexOf(need) % LANES),
    );
  // The browser places the steps, and may wrap a layer, so the lines follow what it did.
  new ResizeObserver(() => show(lines, names.map(edgesTo))).observe(whole);
  return whole;
}

function node(name, { type, status, needs, counts, reused, is_value: isValue }, isChosen) {
  const kind = isValue ? "A value" : reused > 0 && (type === "call" ? "Reused" : `${number(reused)} reused`);
  return h(
    `a.step.${toneOf(status)}`,
    { href: linkWith({ step: name }), "aria-current": isChosen && "true", "data-key": name },
    h("strong", name),
    badge(status),
    h("span.muted", [...countsInWords(type, counts), kind].filter(Boolean).join(" · ")),
    needs.length > 0 && h("span.muted", `After ${needs.join(", ")}`),
  );
}

function countsInWords(type, { total, completed, failed, cancelled }) {
  // A split's failures are the files that it could not read.
  if (type === "split")
    return [total && counted(total - failed, "part"), failed && `${counted(failed, "file")} left out`];
  return [
    type === "map" && total && `${number(completed)} of ${number(total)} completed`,
    failed > cancelled && `${number(failed - cancelled)} failed`,
    cancelled && `${number(cancelled)} cancelled`,
  ];
}

function edge(from, to, all, lane) {
  const middle = (each) => each.offsetLeft + each.offsetWidth / 2;
  const [top, bottom] = [from.offsetTop + from.offsetHeight, to.offsetTop];
  const between = all.filter((each) => each.offsetTop > top && each.offsetTop < bottom);
  let course = `C${middle(from)},${(top + bottom) / 2} ${middle(to)},${(top + bottom) / 2} ${middle(to)},${bottom}`;
  if (between.length) {
    // Around them, or it would seem to end at one. The lines from each step keep to a lane of their own.
    const sides = [...between, from, to].flatMap((each) => [each.offsetLeft, each.offsetLeft + each.offsetWidth]);
    const isLeft = middle(from) < from.offsetParent.clientWidth / 2 + 1;
    const side = isLeft ? Math.min(...sides) - 8 - 6 * lane : Math.max(...sides) + 8 + 6 * lane;
    const shift = (isLeft ? -1 : 1) * (30 + 10 * lane);
    course = `m${shift},0v6H${side}V${bottom - 10 - 2 * lane}H${middle(to) + shift}V${bottom}`;
  }
  return svg("path", { d: `M${middle(from)},${top}${course}m-4,-5l4,5l4,-5` });
}
