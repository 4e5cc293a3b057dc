// Acting on everything that a filter selects: count it in a dry run, ask, and then act on just what was counted.

import { post, withoutBlanks } from "./api.js";
import { h } from "./dom.js";
import { action, ask, openDialog, toast } from "./feedback.js";
import { counted, number } from "./format.js";
import { facts, idLink, notice } from "./parts.js";

const PARENTS_SHOWN = 10;

/** `plan` has a `verb` that names the route, its `past`, a `noun`, a `filter`, its `scope` in words and a `note`. */
export function bulkAction(label, plan) {
  return action(label, () => run(plan), { look: plan.danger ? "normal" : "primary" });
}

async function run({ verb, past, noun, filter, scope, note, danger }) {
  const status = h("p.lead", { role: "status" }, "Counting…");
  // The ids in each reply of the dry run, until they have been acted on.
  const pending = [];
  const skipped = [];
  const passedOver = [];
  // By batch, workflow or run, how many of the selected jobs only it can act on.
  const leftTo = new Map();
  let total = 0;
  let done = 0;
  // Kept when a request fails, so that the next press repeats just that request.
  let after = null;
  let isInDoubt = false;

  /** Resolves to whether it got to the end. */
  async function walk(request, take) {
    do {
      if (!dialog.open) return false;
      const slice = await post(`v1/bulk/${verb.toLowerCase()}`, withoutBlanks({ ...filter, ...request, after }));
      take(slice);
      after = slice.has_more ? slice.last_id : null;
    } while (after);
    return true;
  }

  function count({ ids, skipped: leftOut, left_to_parents: parents }) {
    for (const [id, jobs] of Object.entries(parents)) leftTo.set(id, (leftTo.get(id) ?? 0) + jobs);
    passedOver.push(...leftOut);
    if (ids.length) pending.push(ids);
    total += ids.length;
    status.textContent = `Counting… ${number(total)} so far`;
  }

  function record(slice) {
    done += slice.ids.length;
    skipped.push(...slice.skipped);
    status.textContent = `${past} ${number(done)} of ${number(total)}…`;
  }

  async function submit() {
    isInDoubt = false;
    try {
      while (pending.length && (await walk({ ids: pending[0] }, record))) pending.shift();
    } catch (error) {
      isInDoubt = error.isInDoubt;
      throw error;
    }
  }

  const body = [status, facts(scope), h("p.muted", note)];
  const { dialog, accept, problem, closed } = openDialog({
    title: `${verb} ${noun}s`,
    body,
    verb,
    submit,
    danger,
    stop: "Stop",
  });
  accept.disabled = true;
  try {
    await walk({ dry_run: true }, count);
    const none = leftTo.size || passedOver.length ? `None can be ${past.toLowerCase()} here.` : `No ${noun} matches.`;
    status.textContent = total ? `This will ${verb.toLowerCase()} ${counted(total, noun)}.` : none;
    status.after(...reasons(passedOver, noun), ...(leftTo.size ? [parentsNotice(leftTo, dialog)] : []));
    if (total) accept.textContent = `${verb} ${counted(total, noun)}`;
    accept.disabled = !total;
  } catch (error) {
    status.textContent = "The count failed, and nothing was changed.";
    problem.textContent = error.message;
  }
  // If it was stopped during a request, that request's failure comes out here.
  await closed.catch((error) => toast(error.message, "bad"));
  if (isInDoubt) {
    const about = h("p", "The last reply was lost. The list shows what is left.");
    await ask({ title: `${past} at least ${number(done)} of ${counted(total, noun)}.`, body: about, dismiss: "Done" });
    return null;
  }
  if (!done && !skipped.length && (pending.length || !total)) return null;
  if (done === total) return `${past} ${counted(done, noun)}.`;
  const summary = `${past} ${number(done)} of ${counted(total, noun)}.`;
  const others = total - done - skipped.length;
  const rest = pending.length ? "It was stopped before the other" : "No longer matching, and so left alone:";
  const report = [reasons(skipped, noun), others > 0 && h("p", `${rest} ${counted(others, noun)}.`)];
  await ask({ title: summary, body: report, dismiss: "Done" });
  return summary;
}

function parentsNotice(leftTo, dialog) {
  const onclick = (event) => event.target.matches("a") && dialog.close();
  const line = ([id, jobs]) => h("p", { onclick }, idLink(id), `: ${counted(jobs, "job")}`);
  const rest = leftTo.size > PARENTS_SHOWN && h("p", `And ${number(leftTo.size - PARENTS_SHOWN)} more.`);
  const title = h("strong", "These are retried from the page of their batch, workflow or run");
  return notice("info", title, [...leftTo].slice(0, PARENTS_SHOWN).map(line), rest);
}

function reasons(skipped, noun) {
  const groups = Map.groupBy(skipped, ({ tenant, code }) => `${tenant} ${code}`);
  return [...groups.values()].map((group) =>
    notice(
      "warn",
      h("strong", `Skipped ${counted(group.length, noun)} of ${group[0].tenant}`),
      h("p", group[0].message),
    ),
  );
}
