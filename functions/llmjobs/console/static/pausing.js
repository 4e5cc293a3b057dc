// The button that pauses or resumes a provider or a tenant.

import { post } from "./api.js";
import { h } from "./dom.js";
import { action, ask } from "./feedback.js";

export function pauseButton(collection, id, isPaused, consequence, look) {
  const turn = (verb, message) => post(`v1/${collection}/${id}/${verb}`).then(() => message);
  if (isPaused) return action("Resume", () => turn("resume", `Resumed ${id}.`), { look, name: `Resume ${id}` });
  const submit = () => turn("pause", `Paused ${id}.`);
  const pause = () => ask({ title: `Pause ${id}?`, body: h("p", consequence), verb: "Pause", submit });
  return action("Pause", pause, { look, name: `Pause ${id}` });
}
