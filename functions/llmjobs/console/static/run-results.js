// What came of a run's rows: a page of them, and all of them as a file.

import { get } from "./api.js";
import { saveCsv, saveFile } from "./csv.js";
import { h } from "./dom.js";
import { action, field, openDialog, select } from "./feedback.js";
import { cost, counted, excerpt, number } from "./format.js";
import { badge, card, chosen, stacked, tabs } from "./parts.js";
import { linkTo, pathOf } from "./place.js";
import { hasReached, rowCounts } from "./run-progress.js";
import { pager, table } from "./table.js";

const SHOWN = 10;
// The API looks through some thousands of rows in one request.
const SEARCHES = 5;
// The tab holds the whole file in its memory.
const DOWNLOAD_ROWS = 200_000;
const KINDS = { failed: "Failed", stopped: "Stopped", skipped: "Skipped" };
const FORMATS = { csv: "CSV, for a spreadsheet", jsonl: "JSON Lines, with every field" };

export async function resultsCard(run, after) {
  if (!hasReached(run, "reusing"))
    return !run.ended_at && card("Results", h("p.muted", "They will appear here when the source has been read."));
  const [only, counts] = [chosen("only", KINDS), rowCounts(run)];
  const page = await find(run.id, only, after);
  const present = Object.entries(KINDS).filter(([kind]) => counts[kind] || kind === only);
  const choices = Object.fromEntries(present.map(([kind, text]) => [kind, `${text} ${number(counts[kind])}`]));
  const columns = [
    ["Row", rowLink],
    ["Status", (result) => stacked(statusOf(result), result.reused && "Reused")],
    ["Answer and input", (result) => stacked(answer(result), excerpt(cellsOf(result))), "wide"],
    ["Cost", (result) => cost(result.usage), "number"],
  ];
  const none = page.has_more
    ? `There is none up to row ${number(page.last_index + 1)}. The next page reads on.`
    : `No ${after ? "later " : ""}row matches.`;
  const content = [
    h(
      "div.filters",
      present.length > 0 && tabs("Rows", "only", { "": "All", ...choices }, only),
      pager({ ...page, last_id: page.last_index }),
    ),
    page.data.length ? table(columns, page.data) : h("p.muted", none),
  ];
  return card(
    "Results",
    content,
    action("Download…", () => download(run)),
  );
}

async function find(id, only, after, searches = SEARCHES) {
  const page = await get(`v1/runs/${id}/results`, { only, after, limit: SHOWN });
  return page.data.length || !page.has_more || searches === 1 ? page : find(id, only, page.last_index, searches - 1);
}

function rowLink({ index, job_id: job, workflow_id: workflow }) {
  const [text, child] = [`Row ${number(index + 1)}`, workflow ?? job];
  return child ? h("a", { href: linkTo(pathOf(child)) }, text) : text;
}

function statusOf({ status, stopped }) {
  return stopped ? badge("paused", "Stopped") : badge(status);
}

function answer({ error, notes, output_text: text, output_json: json, output_omitted: isOmitted }) {
  if (error) return [h("code", error.code), ": ", excerpt(error.message)];
  if (isOmitted) return "The answer is too large to show here.";
  const given = text ?? (json === null ? "" : JSON.stringify(json));
  return [given, ...notes].filter(Boolean).map((each) => h("p.excerpt", { dir: "auto" }, excerpt(each)));
}

function cellsOf({ input }) {
  const cell = ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`;
  return Object.entries(input).map(cell).join(" · ");
}

function download(run) {
  const { total } = run.counts;
  if (total > DOWNLOAD_ROWS) {
    const way = run.output ? `Its output is in ${run.output.s3}.` : "A run with an output writes them all to S3.";
    throw new Error(`The console saves up to ${number(DOWNLOAD_ROWS)} rows. ${way}`);
  }
  const status = h("p.muted", { role: "status" }, run.ended_at ? "" : "The run has not ended, so some lack an answer.");

  async function submit({ format }) {
    const results = [];
    for (let page = { has_more: true }; page.has_more;) {
      status.textContent = `Reading… ${number(results.length)} of ${number(total)}`;
      page = await get(`v1/runs/${run.id}/results`, { after: page.last_index, limit: 1000 });
      if (!dialog.open) return null;
      results.push(...page.data);
    }
    (format === "csv" ? saveTable : saveLines)(`${run.id}.${format}`, results, run.columns);
    const omitted = results.filter((result) => result.output_omitted).length;
    const lacking = omitted ? ` It lacks ${counted(omitted, "answer")} of over 2 MB.` : "";
    return `Saved ${counted(results.length, "row")}.${lacking}`;
  }

  const body = [field("Format", select("format", Object.entries(FORMATS))), status];
  const title = `Download ${counted(total, "row")}`;
  const { dialog, closed } = openDialog({ title, body, verb: "Download", stop: "Stop", submit });
  return closed;
}

function saveLines(name, results) {
  const line = (result) => `${JSON.stringify(result)}\n`;
  saveFile(name, "application/jsonl", results.map(line));
}

function saveTable(name, results, columns) {
  const given = [...new Set([...columns, ...results.flatMap((result) => Object.keys(result.input))])];
  const free = (heading) => (given.includes(heading) ? free(`result_${heading}`) : heading);
  const row = (result) => [
    ...given.map((column) => result.input[column]),
    result.stopped ? "stopped" : result.status,
    result.output_text ?? result.output_json,
    result.error?.message,
    result.finish_reason,
    result.usage.cost_usd,
    result.reused,
  ];
  const ours = ["status", "answer", "error", "finish_reason", "cost_usd", "reused"];
  saveCsv(name, [...given, ...ours.map(free)], results.map(row), given.length);
}
