// Acting on everything that a filter selects: count it in a dry run, ask, and then act on just what was counted.

import { post, withoutBlanks } from "./api.js";
import { h } from "./dom.js";
import { action, ask, openDialog } from "./feedback.js";
import { counted, number } from "./format.js";
import { facts, notice } from "./parts.js";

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
  let total = 0;
  let done = 0;

  /** Resolves to whether it got to the end. */
  async function walk(request, take) {
    let slice = { has_more: true };
    while (slice.has_more && dialog.open) {
      const body = withoutBlanks({ ...filter, ...request, after: slice.last_id });
      take((slice = await post(`v1/bulk/${verb.toLowerCase()}`, body)));
    }
    return !slice.has_more;
  }

  function count({ ids, skipped: leftOut }) {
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
    while (pending.length && (await walk({ ids: pending[0] }, record))) pending.shift();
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
    status.textContent = total ? `This will ${verb.toLowerCase()} ${counted(total, noun)}.` : `No ${noun} matches.`;
    status.after(...reasons(passedOver, noun));
    if (total) accept.textContent = `${verb} ${counted(total, noun)}`;
    accept.disabled = !total;
  } catch (error) {
    status.textContent = "The count failed, and nothing was changed.";
    problem.textContent = error.message;
  }
  await closed;
  if (!done && !skipped.length && (pending.length || !total)) return null;
  if (done === total) return `${past} ${counted(done, noun)}.`;
  const summary = `${past} ${number(done)} of ${counted(total, noun)}.`;
  const others = total - done - skipped.length;
  const rest = pending.length ? "It was stopped before the other" : "No longer matching, and so left alone:";
  const report = [reasons(skipped, noun), others > 0 && h("p", `${rest} ${counted(others, noun)}.`)];
  await ask({ title: summary, body: report, dismiss: "Done" });
  return summary;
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
