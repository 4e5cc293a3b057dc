// Starting a run: say what it does, see its estimate, and only then spend.

import { actingAs, ApiError } from "./api.js";
import { h } from "./dom.js";
import { action } from "./feedback.js";
import { askForm, countField, filesField, textField } from "./forms.js";
import { go, linkTo } from "./place.js";
import { estimateFacts } from "./run-estimate.js";
import {
  costFields,
  otherFields,
  outputFields,
  ownerNote,
  promptFields,
  rethrowForForm,
  withValues,
} from "./run-fields.js";

// Small enough for a slow line to send one before the request times out.
const PART_BYTES = 2 ** 21;

export const newRunButton = (tenant) => action("New run", () => describe(tenant), { look: "primary" });

async function describe(tenant) {
  const api = actingAs(tenant);
  const status = h("p.muted", { role: "status" });
  // By file, its id, so that mending the prompt uploads nothing again.
  const uploaded = new Map();

  async function inputOf(files) {
    for (const file of files.filter((each) => !uploaded.has(each)))
      uploaded.set(file, await upload(api, file, (text) => (status.textContent = text)));
    const documents = files.map((file) => ({ file_id: uploaded.get(file) }));
    return files.length > 1 ? { documents } : documents[0];
  }

  async function submit({ files, ...values }) {
    if (!files === !values["input.s3"]) throw new Error("Give either files or an address in S3.");
    try {
      const run = withValues({ input: files && (await inputOf(files)) }, values);
      status.textContent = "Estimating…";
      const estimate = await api.send("v1/estimates", { run }).catch(rethrowForForm);
      // On the way back from the estimate, an error without words keeps this dialog open, with all that was typed.
      return (await askToStart(api, run, estimate)) ?? Promise.reject(new Error());
    } finally {
      status.textContent = "";
    }
  }

  const fields = [
    ownerNote(tenant),
    filesField("files", "Files", { hint: "One table (CSV, Excel, Parquet or JSON Lines), or documents." }),
    textField("input.s3", "Or an address in S3", { placeholder: "s3://bucket/rows.csv" }),
    ...(await promptFields()),
    outputFields(),
    countField("sample", "Rows to sample", { placeholder: "All" }),
    ...otherFields(),
    status,
  ];
  return askForm({ title: "New run", fields, verb: "Estimate", submit });
}

function askToStart(api, run, estimate) {
  async function submit(values) {
    const { id } = await api.post("v1/runs", withValues(run, values));
    go(linkTo(`runs/${id}`));
    return "The run has started.";
  }

  const fields = [h("div.estimate", estimateFacts(estimate)), costFields()];
  return askForm({ title: "Start this run?", fields, verb: "Start run", submit });
}

/** Resolves to the file's id. */
async function upload(api, file, report) {
  const { name: filename, size: bytes } = file;
  if (!bytes) throw new ApiError(400, `${filename} is empty.`, "files");
  const { id } = await api.send("v1/uploads", { filename, bytes, purpose: "user_data" });
  const partIds = [];
  for (let at = 0; at < bytes; at += PART_BYTES) {
    report(`Uploading ${filename}… ${Math.floor((100 * at) / bytes)}%`);
    const form = new FormData();
    form.set("data", file.slice(at, at + PART_BYTES));
    partIds.push((await api.send(`v1/uploads/${id}/parts`, form)).id);
  }
  return (await api.send(`v1/uploads/${id}/complete`, { part_ids: partIds })).file.id;
}
