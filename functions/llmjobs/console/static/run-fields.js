// The fields that say what a run does, for one that starts now and for a schedule's. Each is named by its path.

import { get, session } from "./api.js";
import { h } from "./dom.js";
import { amountField, choiceField, flagField, proseField, tagsField, textField } from "./forms.js";

const FORMATS = { jsonl: "JSON Lines", csv: "CSV", parquet: "Parquet" };
const PRIORITIES = { "": "The tenant's default", urgent: "Urgent", normal: "Normal", economy: "Economy" };

export function ownerNote(tenant = session.me.tenant) {
  return session.isAdmin && h("p.muted", `For ${tenant}. The top bar chooses the tenant.`);
}

export async function promptFields() {
  const { data: models } = await get("v1/models");
  const hint = "Name a column as {{ row.text }}. Documents are attached.";
  const option = ({ id }) => h("option", { value: id });
  return [
    textField("request.model", "Model", { required: true, list: "models" }),
    h("datalist", { id: "models" }, models.map(option)),
    proseField("request.prompt", "Prompt", { required: true, hint }),
  ];
}

export const outputFields = () => [
  textField("output.s3", "Output folder", { placeholder: "Optional: s3://…/" }),
  choiceField("output.format", "Output format", FORMATS),
];

export const otherFields = () => [
  tagsField("tags", "Tags"),
  flagField("reuse", "Reuse the answers that are already paid for", { initial: true }),
];

export const costFields = () => [
  choiceField("priority", "Priority", PRIORITIES),
  amountField("max_cost_usd", "Cost cap (USD)", { placeholder: "None" }),
];

/** A run's request by the names of the fields. */
export function valuesOf(run) {
  const within = (group) => Object.entries(run[group] ?? {}).map(([name, value]) => [`${group}.${name}`, value]);
  const tags = Object.entries(run.tags ?? {}).map((pair) => pair.join("="));
  return { ...run, ...Object.fromEntries(["input", "request", "output"].flatMap(within)), tags };
}

/** A run's request with `values` set in it. One that is null is taken out. */
export function withValues(run, values) {
  const changed = { ...run };
  for (const [path, value] of Object.entries(values)) {
    const [group, name] = path.split(".");
    changed[group] = name ? { ...changed[group], [name]: value ?? undefined } : (value ?? undefined);
  }
  return changed.output?.s3 ? changed : { ...changed, output: undefined };
}

/** The API names a field by its place in the whole request, and the forms by its place in the run. */
export function rethrowForForm(error) {
  error.param = error.param?.replace(/^run\./, "");
  error.message = error.message.replace(/^run\./, "");
  throw error;
}
