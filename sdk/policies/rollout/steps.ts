/** A rollout's stages as the engine's steps: one for each stage's namespaces, and one for each of its nodes. */
import type { Session } from "../../engine/live/context.ts";
import { DONE } from "../../engine/record/record.ts";
import type { StepPlan, StepStage } from "../../engine/steps.ts";
import { runsToCompletion } from "../../fleet/health/baseline.ts";
import { hasAnotherCause } from "../../fleet/health/symptoms.ts";
import { milliseconds } from "../../model/duration.ts";
import { listSome, plural } from "../../model/wording.ts";
import { Evidence } from "../in-force/evidence.ts";
import { POSTURES_WITNESS } from "./change.ts";
import { NewDenials } from "./denials.ts";
import { type Enforcement, StageStep } from "./enforcement.ts";
import { firstLists, withBorrowedRules } from "./lending.ts";
import { idOf } from "./names.ts";
import { NODE_LANE, NodeEnforcement, NodeStep } from "./nodes/step.ts";
import { notesOf } from "./notes.ts";
import { readChanges, removeStages } from "./objects.ts";
import { awaitRevert } from "./revert.ts";
import type { RolloutSubject } from "./rollout.ts";
import type { SharedSetting } from "./setting.ts";
import type { PlannedStage } from "./stages.ts";
import type { Survey } from "./survey.ts";
import { watchSuspensions } from "./suspensions.ts";

/** Nodes go one at a time at first. Each that passes lets another go at once, up to this share of all. */
const MOST_NODES_AT_ONCE = 0.1;

function describe({ name, namespaces, nodes }: PlannedStage): string {
  const places = [
    namespaces.length > 0 && `in ${listSome(namespaces)}`,
    nodes.length > 0 && `on ${plural(nodes.length, "node")}`,
  ];
  return `Stage ${name}: enforcing ${places.filter(Boolean).join(", and ")}.`;
}

/** `lookAround` stops the run if the change has come to restrict more than was tried. */
export async function planSteps(
  session: Session,
  { scope, rollout, openFeeds }: RolloutSubject,
  { restrictions, nodes }: Survey,
  lookAround: () => Promise<void>,
): Promise<StepPlan> {
  const { cluster, name, pace, record } = session;
  const planned = notesOf(session)?.stages ?? [];
  const forPods = planned.filter(({ namespaces }) => namespaces.length > 0);
  const nodeCount = planned.flatMap((stage) => stage.nodes).length;
  const wanted = [
    ...withBorrowedRules(scope.changes, firstLists(restrictions)),
    ...(scope.postures ? [POSTURES_WITNESS] : []),
  ];
  const shared: SharedSetting = {
    session,
    accept: rollout.accept,
    timeout: milliseconds(rollout.probe.timeout),
    suspension: await watchSuspensions(session, [...scope.changes, ...scope.nodeChanges]),
    async revert(silent = []) {
      pods.isReverted = true;
      await removeStages(cluster, idOf(name));
      const told = await Promise.all([forPods.length > 0 && awaitRevert(pods, silent), hosts.awaitReturn()]);
      return told.filter(Boolean).join(" ");
    },
  };
  const evidence = new Evidence(restrictions.nodes, scope.config, () => session.serverNow());
  const setting = { ...shared, restrictions, evidence };
  const pods: Enforcement = {
    ...setting,
    changes: await readChanges(cluster, idOf(name), wanted),
    denials: new NewDenials(setting, openFeeds),
    renewals: new Map(),
    lookAround,
  };
  const hosts = new NodeEnforcement(shared, nodes, openFeeds);
  const stageSteps = new Map(forPods.map((stage) => [stage, new StageStep(pods, forPods, stage)]));

  // Since the last run, Pulumi may have written a policy or a posture as it was before the stages.
  if (Object.keys(record.view.failed).length === 0) {
    const isDone = ({ key }: StageStep): boolean =>
      record.endings.findLast(({ workload }) => workload === key)?.outcome === DONE;
    await [...stageSteps.values()].findLast(isDone)?.restore();
    await hosts.write();
  }

  const atOnce: StepStage["atOnce"] = (lane, passed) =>
    lane === NODE_LANE ? Math.max(1, Math.min(passed, Math.floor(nodeCount * MOST_NODES_AT_ONCE))) : 1;
  return {
    // A stage with nothing in it is listed too, since `through` may name it.
    stages: (pace.stages ?? []).map(({ name }) => {
      const stage = planned.find((each) => each.name === name);
      if (!stage) return { name, steps: [] };
      const steps = [stageSteps.get(stage) ?? [], stage.nodes.map((node) => new NodeStep(hosts, node))].flat();
      return { name, description: describe(stage), steps, atOnce };
    }),
    timeout: shared.timeout,
    undoesAll: true,
    news: () => hosts.takeNews(),
    // A node's step watches all of its pods, and among those some Job always fails for reasons of its own.
    excuses: (pod, harm, workload) =>
      hasAnotherCause(pod, harm) ||
      (harm.reason === "crashed" && runsToCompletion(workload, pod) && restrictions.ofPod(pod).length === 0),
  };
}
