/**
 * A change that is made of steps. A kind of change says how to apply and undo one, and whose health it answers for.
 * The engine gives it stages, gates, bakes, the judge, a record, and pause and resume.
 */
import type { Harm } from "../fleet/health/symptoms.ts";
import type { Workload } from "../fleet/workload.ts";
import type { Pod } from "../model/kubernetes.ts";
import type { Pace } from "../model/pace.ts";
import type { Stop } from "../model/reasons.ts";
import type { Report, Timeline } from "../model/report.ts";
import type { ChangeId } from "../model/wave.ts";
import type { Change } from "./change.ts";
import type { Run, Session } from "./live/context.ts";
import { runChange } from "./live/session.ts";
import { decide, isDue } from "./record/decision.ts";
import { ownLease } from "./record/lease.ts";
import { COMMON_FORMAT, type RunRecord } from "./record/record.ts";
import { readRun, recordRef } from "./record/store.ts";
import { withoutSecrets } from "./record/stored-settings.ts";
import { buildReport, endedSteps } from "./report.ts";
import { StepWork } from "./step-work.ts";

export interface StepFailure {
  reason: string;
  detail: string;
  /** The pod that showed the harm, if one did. */
  pod?: Pod;
  /** The change is not to blame. The step is skipped: it has not passed, is no longer watched, and undoes nothing. */
  excused?: boolean;
}

/** One unit of a change, such as some namespaces or a node. `apply`, `finish` and `undo` are repeated after a kill. */
export interface Step {
  /** namespace/Kind/name. */
  readonly key: string;
  /**
   * The node that it changes. It then watches no pod elsewhere, answers for no workload's number of pods, and is asked
   * only at news of that node and at `wakeAt`, so that a run may have thousands. All steps of a plan have one, or none.
   */
  readonly node?: string;
  /** The steps of one lane share a stage's `atOnce`. */
  readonly lane?: string;
  /** Whether it answers for this pod's health, from its start until the run ends. */
  watches(pod: Pod): boolean;
  /** What comes before the change and does no harm, such as a download. It must give up when the run is stopped. */
  prepare?(): Promise<void>;
  /** Just before each `apply`: it notes how things stand, or finds a `failure` that keeps it from being applied. */
  begin?(): void;
  /** It is stored with the step's ending before the first write, and whenever the step comes into force. */
  memo?(): unknown;
  apply(): Promise<void>;
  /** The writes that must wait until those of `apply` are seen in force. They must then be seen too. */
  finish?(): Promise<void>;
  /** What has yet to happen before it is seen to be in force, such as "the agent on node a to be Ready". */
  awaits(): string | undefined;
  /** The same, by a fresh read of what `awaits` goes by. It is asked at the end of each bake. */
  awaitsAfresh?(): Promise<string | undefined>;
  /** What has been unknown since `at` or longer. It holds up the end of a bake, but does not begin the bake again. */
  unknown?(at: number): string | undefined;
  /** A failure that no pod's health shows. It is asked at every change, from the step's start until the run ends. */
  failure?(): StepFailure | undefined;
  /** When time alone may change what `failure` says. */
  wakeAt?(): number;
  /** A second look at any failure of this step, which may excuse it. Nothing starts meanwhile. */
  weigh?(failure: StepFailure): Promise<StepFailure>;
  /** Resolves with a sentence on what was done. `pod` showed the harm, if one did. */
  undo(pod?: Pod): Promise<string>;
}

export interface StepStage {
  name: string;
  description?: string;
  steps: Step[];
  /** In place of the pace's concurrency. `passed` is how many of the lane's steps have passed in this run. */
  atOnce?: (lane: string, passed: number) => number;
}

export interface StepPlan {
  /** By the names of the pace's stages. Finished steps are listed too, and are then only watched. */
  stages: StepStage[];
  /** The order of those steps, if it depends on how they end. Each stage is asked for once the last has been baked. */
  turns?: Iterable<StepStage>;
  /** What is expected, for the progress that the run reports. */
  timeline?: Timeline;
  /** The timeline's length, and the last bake. */
  estimatedSeconds?: number;
  /** How long a step may go without being seen in force, in milliseconds. Without it, `podTimeout`. */
  timeout?: number;
  /** The nodes of which there is news that the fleet does not show, since it was last asked. */
  news?: () => Iterable<string>;
  /** To undo one step takes every step back. */
  undoesAll?: boolean;
  /** Trouble that no step of this kind can cause. */
  excuses?: (pod: Pod, harm: Harm, workload: Workload) => boolean;
}

export interface StepChange {
  /** Stored in the record. */
  kind: string;
  /** What a wave in `after` must be of. */
  id?: ChangeId;
  /** What is being changed. With other triggers it is another change, which begins afresh. Only a digest is stored. */
  triggers: unknown[];
  pace: Pace;
  /** A run that was complete has left something, and begins afresh. */
  hasMore?: boolean;
  /**
   * It may take long, as a trial does, so the cluster's lease is taken only afterwards. If it throws, the next run calls
   * it again. What it must remember goes into the record's `notes`. If the run is stopped meanwhile, it may give the stop.
   */
  plan: (session: Session) => Promise<StepPlan | Stop>;
  /** What a run that begins afresh keeps of the last one's notes. */
  lastingNotes?: (notes: unknown) => unknown;
}

export async function runSteps(run: Run, steps: StepChange): Promise<Report> {
  const { kind, id, triggers, pace, plan, hasMore, lastingNotes } = steps;
  const { cluster, name } = run;
  const change: Change = {
    kind,
    id,
    pace,
    stageNames: pace.stages?.map((stage) => stage.name) ?? [],
    format: COMMON_FORMAT,
    settings: withoutSecrets({ ...pace, triggers: triggers as RunRecord["policy"]["triggers"] }),
    compare: () => ({ asksForMore: hasMore }),
    completeRecord: (record, stored) => ({
      ...record,
      notes: record.notes ?? lastingNotes?.(stored?.record.notes),
      // Only a step that is being undone is in flight, and another change does not have that step.
      inFlight: Object.keys(record.failed).length > 0 ? record.inFlight : {},
    }),
  };
  const read = (): ReturnType<typeof readRun<RunRecord>> =>
    readRun(cluster, recordRef(name, pace.recordNamespace), COMMON_FORMAT);
  const unstarted = async (stop?: Pick<Report, "state">): Promise<Report> => {
    const stored = await read();
    const decision = decide(stored, change);
    const head = stop ?? (typeof decision === "object" ? { ...decision, idle: true } : { state: "planned" as const });
    const past = decision === "begin" ? undefined : stored;
    return buildReport(head, change.stageNames, endedSteps(past?.history.ended ?? []), past?.record.failed ?? {});
  };
  const before = await read();
  if (!isDue(before, decide(before, change))) return unstarted();
  return runChange(run, {
    change,
    lease: ownLease(name),
    unstarted,
    work: (session) => new StepWork(session, plan),
  });
}
