/** The actions that report on a workload: to the record, to its owners by Events, and to the run's log. */
import type { Baseline } from "../../../fleet/health/baseline.ts";
import { plural } from "../../../model/wording.ts";
import { noteEnding, type Ending } from "../../record.ts";
import { recordEvent } from "../events.ts";
import { gatherEvidence } from "../evidence.ts";
import { isRecorded, type Outcome } from "../machine/state.ts";
import { baselineAfter } from "../machine/watching.ts";
import type { Handler, ActionContext } from "./context.ts";

/** This many characters of a template's digest show a redeployment, and the history has room for thousands of them. */
const DIGEST_KEPT = 12;

export const evidence: Handler<"gather-evidence"> = async ({ run, state: { workload } }, { harm }) => {
  const { key, allPods } = workload;
  if (harm.hasEvidence) {
    run.progress.say(`${key} failed. ${harm.detail}`);
    return { type: "evidence", text: "" };
  }
  const pod = allPods.find(({ metadata }) => metadata.uid === harm.podUid);
  const { kept, shown } = pod ? await gatherEvidence(run, pod) : { kept: "", shown: [] };
  const detail = `${harm.detail} ${kept}`.trim();
  for (const message of [`${key} failed. ${detail}`, ...shown]) run.progress.say(message);
  await recordEvent(run, workload, "RestartFailed", detail);
  return { type: "evidence", text: kept };
};

export const finish: Handler<"finish"> = async (context, { outcome, restore }) => {
  const { run, editor, state } = context;
  await editor.restore(restore, state.workload.controller);
  if (outcome.outcome === "failed" && outcome.rolledBack) {
    run.progress.say(`${state.workload.key} was rolled back. ${outcome.aftermath}`);
    await recordEvent(run, state.workload, "RolledBack", outcome.aftermath);
  }
  const baseline = baselineAfter(state, outcome, run.serverNow());
  if (isRecorded(state))
    noteEnding(run.record, endingOf(context, outcome, baseline), outcome.outcome === "failed" ? outcome : undefined);
  return { type: "finished", outcome, baseline };
};

function endingOf({ run, state: { workload, entry } }: ActionContext, outcome: Outcome, baseline?: Baseline): Ending {
  const { stage, method, pods, startedAt, template } = entry;
  const why = "reason" in outcome && { reason: outcome.reason, detail: outcome.detail };
  const span: Ending["span"] = [startedAt, run.record.elapsed()];
  const ending = { workload: workload.key, outcome: outcome.outcome, stage, method, pods, span, ...why };
  if (!baseline) return ending;
  const { controller, replicaSets, apiVersion, uid } = workload;
  const owner = !controller && replicaSets.length === 0 ? { apiVersion, uid } : undefined;
  const { ready, restarts } = baseline;
  return { ...ending, watch: { template: template.slice(0, DIGEST_KEPT), ready, restarts, owner } };
}

export const announce: Handler<"announce"> = async ({ run, state: { workload, entry } }) => {
  await recordEvent(
    run,
    workload,
    "Restarted",
    `Replaced ${plural(entry.pods, "pod")} by ${entry.method} in stage ${entry.stage}`,
  );
  return undefined;
};
