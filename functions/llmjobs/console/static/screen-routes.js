// Routes: where each model name leads, and in what order.

import { ApiError, get, put } from "./api.js";
import { h } from "./dom.js";
import { action, select } from "./feedback.js";
import { askForm, textField } from "./forms.js";
import { empty, heading, siblings, stacked } from "./parts.js";
import { sourceOf } from "./providers.js";
import { removeButton, routeChain } from "./routes.js";
import { pagedTable } from "./table.js";

const MOST_TARGETS = 8;
const REMOVED =
  "New jobs go to a matching pattern, or the default provider. Queued ones wait 30 minutes, and then fail.";
const PATTERNS = "A * stands for any text. An exact name wins, and then the pattern that spells most of the name.";

export async function render() {
  const [page, providers] = await Promise.all([get("v1/routes"), get("v1/providers")]);
  const buttons = (route) => [
    action("Edit", () => edit(route.id), { name: `Edit ${route.id}` }),
    removeButton("routes", route, REMOVED),
  ];
  const columns = [
    ["Model name", (route) => stacked(h("code", route.id), sourceOf(route))],
    ["Targets", (route) => [routeChain(route, providers.data), route.problem && h("p.problem", route.problem)], "wide"],
    ["Actions", buttons, "buttons"],
  ];
  return [
    heading(
      "Routes",
      "A job tries the targets of its model's name in order. Other names go to the default provider.",
      action("New route", () => edit(), { look: "primary" }),
    ),
    h("div.filters", siblings("providers")),
    pagedTable(columns, page, empty("providers", "No routes", "Add one to give a model a name, or a fallback.")),
  ];
}

const readRoute = async (name) => (await get("v1/routes")).data.find(({ id }) => id === name);

async function edit(name) {
  const [current, providers] = await Promise.all([name && readRoute(name), get("v1/providers")]);
  if (name && !current) throw new ApiError(404, `There is no longer a route ${name}.`);
  if (!providers.data.length) throw new Error("A route needs a provider. Add one first.");

  async function submit({ route = name, targets }) {
    if (!targets) return "Nothing was changed.";
    // An order cannot be merged with another, so a change made elsewhere is not written over.
    if (JSON.stringify((await readRoute(route))?.targets) !== JSON.stringify(current?.targets)) {
      const changed = `${route} has been changed elsewhere. Go back, and edit it again.`;
      throw new ApiError(409, name ? changed : `There is already a route ${route}.`);
    }
    await put(`v1/routes/${encodeURIComponent(route)}`, { targets });
    return `Saved ${route}. It is in force within 30 s.`;
  }

  const fields = [
    !name && textField("route", "Model name", { required: true, hint: PATTERNS }),
    targetsField(providers.data.map(({ id }) => [id, id])),
  ];
  return askForm({ title: name ? `Edit ${name}` : "New route", verb: "Save", current, fields, submit });
}

function targetsField(providers) {
  const list = h("ol.targets");
  const button = (label, name, onclick) => h("button.small", { type: "button", "aria-label": name, onclick }, label);
  const more = button("Add a fallback", null, () => add({}).querySelector("select").focus());
  const limit = () => (more.hidden = list.children.length >= MOST_TARGETS);

  function add({ provider, model }) {
    const row = h(
      "li",
      Object.assign(select("provider", [["", "Provider"], ...providers], provider), { ariaLabel: "Provider" }),
      h("input", { value: model, placeholder: "Model", "aria-label": "Model", spellcheck: "false" }),
      button("↑", "Try it earlier", () => {
        row.after(row.previousSibling);
        row.querySelector("select").focus();
      }),
      button("×", "Remove the target", () => {
        row.remove();
        limit();
        more.focus();
      }),
    );
    list.append(row);
    limit();
    return row;
  }

  function draw(targets = [{}]) {
    targets.forEach(add);
    const hint = h("p.hint", "They are tried in this order. With no model, the caller's name is passed on.");
    return h("fieldset.ordered", h("legend", "Targets"), hint, list, more);
  }

  const targetIn = (row) => ({
    provider: row.querySelector("select").value,
    model: row.querySelector("input").value.trim() || null,
  });
  return { name: "targets", label: "Targets", draw, read: () => [...list.children].map(targetIn) };
}
