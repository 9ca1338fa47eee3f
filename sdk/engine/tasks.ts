/** A run of the caller's own tasks, such as a policy's rollout, with a restart's stages, gates, bakes, record and pause. */
import { milliseconds } from "../model/duration.ts";
import { parseWorkloadKey } from "../model/glob.ts";
import { LEASE } from "../model/names.ts";
import type { Report, WorkloadReport } from "../model/report.ts";
import { finalBake } from "./pace.ts";
import { resolveCount } from "../fleet/workload.ts";
import type { Run, Session } from "./live/context.ts";
import { Ramp } from "./live/ramp.ts";
import { takeLease, withSession } from "./live/session.ts";
import { decide, isDue } from "./record/decision.ts";
import { haltForFailures } from "./record/failures.ts";
import { ownLease, type Lease } from "./record/lease.ts";
import { readRun, recordRef } from "./record/store.ts";
import { buildReport, endedTasks } from "./report.ts";
import type { ScheduledTask, Stage, TurnResult } from "./scheduler.ts";
import { runStages } from "./stages.ts";
import type { Work } from "./work.ts";

export interface Task {
  /** namespace/Kind/name. */
  readonly key: string;
  /** It is repeated after a kill. */
  apply(): Promise<void>;
  /** Why it has failed, if it has. It is asked at every change, from `apply` until the run ends. */
  failure(): string | undefined;
  /** Resolves with what was done. It is repeated after a kill. */
  undo(): Promise<string>;
}

/** Its soak, bake and concurrency are those of the policy's stage of this name. */
export interface TaskStage {
  name: string;
  /** Said when it begins, in place of its name and size. */
  description?: string;
  tasks: Task[];
  /** In milliseconds, in place of the policy's. */
  soak?: number;
}

/**
 * `plan` may take long, as a trial does, so it runs under a lease of this run's own, and the cluster's is taken only
 * for the stages. It lists finished tasks too, which are then only watched. If it throws, the next run calls it again.
 */
export async function runTasks(run: Run, plan: (session: Session) => Promise<TaskStage[]>): Promise<Report> {
  const { cluster, name, policy } = run;
  const ref = recordRef(name, policy.recordNamespace);
  const unstarted = async (stop?: Pick<Report, "state">): Promise<Report> => {
    const stored = await readRun(cluster, ref);
    const decision = decide(stored, policy);
    const head = stop ?? (typeof decision === "object" ? { ...decision, idle: true } : { state: "planned" as const });
    return buildReport(head, policy, endedTasks(stored?.history.ended ?? []), stored?.record.failed ?? {});
  };
  const before = await readRun(cluster, ref);
  if (!isDue(before, decide(before, policy))) return unstarted();
  return withSession(run, {
    kind: "tasks",
    lease: ownLease(name),
    unstarted,
    execute(session, decision) {
      const work = new TaskWork(session, plan);
      return runStages(session, work, decision).finally(() => work.releaseLease());
    },
  });
}

class TaskWork implements Work {
  readonly #session: Session;
  readonly #plan: (session: Session) => Promise<TaskStage[]>;
  readonly #planned = new Map<string, WorkloadReport>();
  readonly #watched = new Map<Task, string>();
  /** The tasks that are being undone. */
  readonly #unsettled = new Map<Task, string>();
  readonly #applying = new Set<Promise<void>>();
  #lease?: Lease;

  constructor(session: Session, plan: (session: Session) => Promise<TaskStage[]>) {
    this.#session = session;
    this.#plan = plan;
  }

  /** Its tasks are known only from the plan. */
  resume(): Promise<void> {
    return Promise.resolve();
  }

  async plan(): Promise<Stage[]> {
    const session = this.#session;
    const stages = await this.#plan(session);
    this.#lease = await takeLease(session, LEASE);
    const ended = endedTasks(session.record.endings);
    const { failed } = session.record.view;
    const scheduled = stages.map((stage) => {
      for (const task of stage.tasks) {
        const failure = failed[task.key];
        this.#planned.set(task.key, { ...parseWorkloadKey(task.key), outcome: "planned", stage: stage.name });
        if (failure?.rolledBack === false) void this.#undo(task, stage.name, failure.detail);
        else if (ended.get(task.key)?.outcome === "restarted") this.#watched.set(task, stage.name);
      }
      return this.#stageOf({
        ...stage,
        tasks: stage.tasks.filter((task) => !this.#watched.has(task) && !failed[task.key]),
      });
    });
    void session.waiters.until(() => this.#undoFailed()).catch((error: Error) => session.stops.fail(error));
    const total = scheduled.flatMap(({ tasks }) => tasks.map(({ key }) => ({ workload: key, from: 0, to: 0 })));
    session.progress.expect({ spans: total, budgets: [] });
    return scheduled;
  }

  unsettled(): string | undefined {
    return this.#unsettled.values().next().value;
  }

  isWatching(): boolean {
    return this.#watched.size > 0;
  }

  unconfirmed(): Promise<undefined> {
    return Promise.resolve(this.#undoFailed());
  }

  end(): ReturnType<Work["end"]> {
    this.#watched.clear();
    return { workloads: new Map([...this.#planned, ...endedTasks(this.#session.record.endings)]) };
  }

  async releaseLease(): Promise<void> {
    await this.#lease?.release();
  }

  #stageOf({ name, description, tasks, soak }: TaskStage): Stage {
    const { policy } = this.#session;
    const own = policy.stages?.find((stage) => stage.name === name);
    const limit = own?.concurrency?.workloads ?? policy.concurrency.workloads;
    const workloads = Math.max(1, resolveCount(limit, tasks.length, Math.floor));
    const rampTo = own?.concurrency?.rampTo ?? policy.concurrency.rampTo;
    const pace = { name, soak: soak ?? milliseconds(own?.soak ?? policy.soak) };
    return {
      name,
      description,
      ramp: new Ramp({ workloads, rampTo, pods: Infinity, podsPerNode: Infinity }, finalBake(policy, name)),
      tasks: tasks.map((task): ScheduledTask => ({
        key: task.key,
        offer: () => ({ start: () => this.#run(task, pace) }),
      })),
      hasRoom: (limits, running) => running < limits.workloads,
    };
  }

  async #run(task: Task, { name: stage, soak }: { name: string; soak: number }): Promise<TurnResult> {
    const { clock, gates, record, stops, waiters } = this.#session;
    await gates.read();
    if (gates.closed ?? stops.current) return "again";
    const startedAt = record.elapsed();
    const applying = task.apply();
    this.#applying.add(applying);
    await applying.finally(() => this.#applying.delete(applying));
    this.#watched.set(task, stage);
    // It is stored at once, so that the next run watches it whatever becomes of this one.
    const note = (): void => record.noteTask(task.key, { stage, outcome: "restarted", startedAt });
    note();
    await record.save();
    const soakedAt = clock.now() + soak;
    await waiters.until((wait) => {
      wait.until(soakedAt);
      this.#undoFailed();
      return wait.now >= soakedAt || stops.isUrgent || !this.#watched.has(task) || undefined;
    });
    if (!this.#watched.has(task)) return "ended";
    note();
    return "succeeded";
  }

  #undoFailed(): undefined {
    for (const [task, stage] of this.#watched) {
      const failure = task.failure();
      if (failure !== undefined) void this.#undo(task, stage, failure);
    }
  }

  async #undo(task: Task, stage: string, detail: string): Promise<void> {
    const { policy, progress, record, stops, waiters } = this.#session;
    const note = (said: string, rolledBack: boolean): void =>
      record.noteTask(task.key, { stage, outcome: "failed", startedAt: record.elapsed(), detail: said, rolledBack });
    this.#watched.delete(task);
    this.#unsettled.set(task, `the rollback of ${task.key}`);
    note(detail, false);
    const halt = haltForFailures(record.view, policy);
    if (halt) stops.add(halt);
    progress.say(`${task.key} failed. ${detail}`);
    try {
      await record.save();
      // A later task may build on this one, and what it wrote after the undo would stay.
      await Promise.allSettled(this.#applying);
      if (policy.rollback) note(`${detail} ${await task.undo()}`, true);
    } catch (error) {
      stops.fail(error as Error);
    }
    this.#unsettled.delete(task);
    waiters.wake();
  }
}
