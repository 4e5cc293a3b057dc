// Having a worker make one call to a provider, and showing what came of it.

import { get, post } from "./api.js";
import { h, show } from "./dom.js";
import { action, openDialog } from "./feedback.js";
import { askForm, choiceField, textField } from "./forms.js";
import { facts, notice } from "./parts.js";
import { refresh } from "./place.js";

const ENDPOINTS = { "": "Chat, or what it last served", "/v1/embeddings": "Embeddings", "/v1/responses": "Responses" };

/** With a `tenant`, the call has that tenant's key. */
export function testButton(id, { tenant, look } = {}) {
  const path = `v1/providers/${id}/tests`;
  const what = tenant ? `the key of ${tenant} at ${id}` : id;

  async function test() {
    const fields = [
      h("p", "A worker makes one call of one token, even if the provider is paused."),
      textField("model", "Model", { hint: "The provider's own name. If empty, one that is in use." }),
      choiceField("endpoint", "Endpoint", ENDPOINTS),
    ];
    const submit = (values) => post(path, { ...values, tenant });
    const begun = await askForm({ title: `Test ${what}`, verb: "Test", fields, submit });
    if (!begun) return;
    const body = h("div.outcome", { role: "status" }, notice("info", "Waiting for a worker to make the call…"));
    const { dialog, closed } = openDialog({ title: `The test of ${what}`, body, dismiss: "Done" });
    let made = begun;
    try {
      while (made.status === "queued" && dialog.open) {
        await new Promise((resolve) => setTimeout(resolve, 700));
        made = await get(`${path}/${made.id}`);
      }
      show(body, outcome(made));
    } catch (error) {
      show(body, notice("warn", `What came of it is not known. ${error.message}`));
    }
    await closed;
    // A test can show that a key is refused, or end an outage.
    refresh();
  }

  return action("Test", test, { look, name: `Test ${what}` });
}

function outcome({ status, status_code: reply, code, message, model, own_key: isOwn, tenant }) {
  return [
    status === "completed"
      ? notice("good", h("strong", "The provider answered."))
      : notice("bad", h("strong", "The test failed"), h("p", message)),
    facts({
      Model: model,
      Key: isOwn ? `The own key of ${tenant}` : "The operator's",
      Reply: reply && `HTTP ${reply}`,
      Code: code && h("code", code),
    }),
  ];
}
