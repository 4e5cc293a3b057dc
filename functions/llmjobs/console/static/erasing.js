// The button that deletes something with all that it stores.

import { remove } from "./api.js";
import { h } from "./dom.js";
import { action, ask, field } from "./feedback.js";
import { go, linkTo } from "./place.js";

/** With `typed`, the dialog asks for the id to be typed. */
export function deleteButton(collection, id, { noun, consequence, look = "normal", typed = false }) {
  async function submit(form) {
    if (typed && form.id.trim() !== id) throw new Error(`Type ${id} to delete it.`);
    const { erasure } = await remove(`v1/${collection}/${id}`);
    go(erasure ? linkTo(`erasures/${erasure.id}`, typed ? { tenant: null } : {}) : linkTo(collection));
    return `The ${noun} is deleted.`;
  }

  const body = () => [
    h("p", `${consequence} This cannot be undone.`),
    typed && field(`Type ${id} to confirm`, h("input", { name: "id", required: true, autocomplete: "off" })),
  ];
  const open = () => ask({ title: `Delete this ${noun}?`, body: body(), verb: `Delete ${noun}`, danger: true, submit });
  return action("Delete…", open, { look, name: typed && `Delete ${id}` });
}
