/** The actions that report on a workload: to the record, to its owners by Events, and to the run's log. */
import { plural } from "../../../model/wording.ts";
import { restartCount } from "../../../fleet/pod.ts";
import { gatherEvidence } from "../evidence.ts";
import { noteEnding, type Ending } from "../../record.ts";
import { recordEvent } from "../events.ts";
import { isInFlight, isOld, isRecorded, type Outcome, type State } from "../machine/state.ts";
import { isWatchedAfter } from "../machine/watching.ts";
import type { Performer, Scene } from "./scene.ts";

/** This many characters of a template's digest show a redeployment, and the history has room for thousands of them. */
const DIGEST_KEPT = 12;

export const evidence: Performer<"gather-evidence"> = async ({ run, state: { workload } }, { harm }) => {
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

export const finish: Performer<"finish"> = async (scene, { outcome, restore }) => {
  const { run, editor, state } = scene;
  await editor.restore(restore, state.workload.controller);
  if (outcome.outcome === "failed" && outcome.rolledBack) {
    run.progress.say(`${state.workload.key} was rolled back. ${outcome.aftermath}`);
    await recordEvent(run, state.workload, "RolledBack", outcome.aftermath);
  }
  if (isRecorded(state))
    noteEnding(run.record, endingOf(scene, outcome), outcome.outcome === "failed" ? outcome : undefined);
  return { type: "finished", outcome };
};

function endingOf({ run, state }: Scene, outcome: Outcome): Ending {
  const { stage, method, pods, startedAt } = state.entry;
  const why = "reason" in outcome && { reason: outcome.reason, detail: outcome.detail };
  const isWatched = isInFlight(state) && isWatchedAfter(state, outcome);
  const span: Ending["span"] = [startedAt, run.record.elapsed()];
  const ending = { workload: state.workload.key, outcome: outcome.outcome, stage, method, pods, span };
  return { ...ending, ...why, ...(isWatched && { watch: watchOf(state) }) };
}

function watchOf(state: State): Ending["watch"] {
  const restarts = state.workload.pods.reduce((sum, pod) => sum + (isOld(state, pod) ? 0 : restartCount(pod)), 0);
  return { template: state.entry.template.slice(0, DIGEST_KEPT), restarts };
}

export const announce: Performer<"announce"> = async ({ run, state: { workload, entry } }) => {
  await recordEvent(
    run,
    workload,
    "Restarted",
    `Replaced ${plural(entry.pods, "pod")} by ${entry.method} in stage ${entry.stage}`,
  );
  return undefined;
};
