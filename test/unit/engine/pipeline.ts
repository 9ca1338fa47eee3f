/** Runs a change again and again until it has ended, as a pipeline would, and lets each fault come in its phase. */

import { expect } from "vitest";
import { CannotStartError } from "../../../sdk/model/errors.ts";
import type { Progress, Report } from "../../../sdk/model/report.ts";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import type { Client } from "../../simulation/client.ts";
import { START } from "../../simulation/index.ts";
import { isServing, workloadOf } from "../../simulation/pods.ts";
import { POLICY_KINDS } from "../../simulation/selectors.ts";
import { type Kind, NEW_RULE } from "./kinds.ts";
import { isAccident, type Phase } from "./scenarios.ts";
import { build, hasReceipts, type World } from "./world.ts";

/** One process. It has no report if it was killed, or refused to start. */
export interface Run {
  from: number;
  until: number;
  report?: Report;
  wasKilled?: boolean;
  maxDurationMs?: number;
  through?: string;
}

/** A moment at which the product took all that it had touched to be in force and well, and the pods as they were. */
export interface Claim {
  at: number;
  what: "complete" | "awaiting approval" | "the next stage";
  touched: string[];
  pods: any[];
  nodes: any[];
  policies: any[];
}

export interface History extends World {
  runs: Run[];
  reports: Report[];
  claims: Claim[];
  /** The faults that came, and the phase that each really came in, and the workloads that it hit. */
  landed: { fault: any; phase: Phase; at: number; hit: string[] }[];
}

const MOST_RUNS = 10;
const LONGEST_RUN = 3 * 3_600_000;
const WINDOW_REOPENS = START + 1_800_000;

/** A `maxDuration` is set before its run begins, so a rehearsal finds the one that ends at the moment aimed at. */
export async function play(kind: Kind, scenario, beforehand?: (world: World) => Promise<void>): Promise<History> {
  const begin = async (deadline?: Deadline) => {
    const world = build(kind, scenario);
    await beforehand?.(world);
    const pipeline = new Pipeline(world, deadline);
    await pipeline.runToTheEnd();
    return pipeline;
  };
  const first = await begin();
  return (first.rehearsed ? await begin(first.rehearsed) : first).history;
}

interface Deadline {
  run: number;
  ms: number;
}

class Pipeline {
  readonly history: History;
  /** Set when a `maxDuration` was due and none was given. The rest is then not played. */
  rehearsed?: Deadline;
  #deadline?: Deadline;
  #client?: Client;
  #phase: Phase | "ended" = "at the start";
  #entries = new Map<Phase, number>();
  #resumesAt = -Infinity;
  #through?: { fault: any; stage: string };
  #seen = { starts: 0, setbacks: 0, lastStart: -Infinity };

  constructor(world: World, deadline?: Deadline) {
    this.history = { ...world, runs: [], reports: [], claims: [], landed: [] };
    this.#deadline = deadline;
    const { sim, scenario } = world;
    const fault = scenario.faults.find(({ what }) => what === "through");
    this.#through = fault && { fault, stage: scenario.stages?.[0].name ?? "canary" };
    for (const kind of ["Pod", "Deployment", "DaemonSet", "MutatingWebhookConfiguration", ...POLICY_KINDS]) {
      sim.store.listen(kind, () => this.#followWitness());
    }
  }

  async runToTheEnd() {
    const { runs, scenario } = this.history;
    while (runs.length < MOST_RUNS) {
      const { report, wasKilled } = await this.#run();
      if (this.rehearsed || (!wasKilled && report?.state !== "paused")) return void (this.#phase = "ended");
      this.#enter("between runs");
      const reopensAt = report?.reason === "window" ? WINDOW_REOPENS : 0;
      const resumedAt = report?.reason === "operator" ? this.#resumesAt + 1000 : 0;
      await this.#waitUntil(Math.max(this.#now() + scenario.gapMs, reopensAt, resumedAt));
    }
    throw new Error("The change keeps pausing.");
  }

  async #run() {
    const { sim, kind, runs, reports } = this.history;
    const maxDurationMs = this.#deadline?.run === runs.length ? this.#deadline.ms : undefined;
    const run: Run = { from: this.#now(), until: Infinity, maxDurationMs, through: this.#through?.stage };
    runs.push(run);
    const client = (this.#client = sim.connect());
    void client.killed.then(() => (run.wasKilled = true));
    this.#enter("at the start");
    const pace = { through: run.through, maxDuration: maxDurationMs && `${maxDurationMs}ms` };
    const onProgress = ({ message }: Progress) => message?.startsWith("Baking") && this.#enter("in a bake");
    const cancel = sim.clock.after(LONGEST_RUN, () => expect.fail("The run has not ended after three hours."));
    run.report = await kind.run(this.history, pace, { client, onProgress }).catch((error) => this.#refused(error));
    cancel();
    run.until = this.#now();
    this.#client = undefined;
    if (run.report) reports.push(run.report);
    if (run.report?.state === "complete" && !run.report.idle) this.#claim("complete");
    if (run.report?.reason === "through") this.#approve();
    return run;
  }

  /** A run must refuse to start if the webhook has died, its Job has no room, or too much of the cluster is down. */
  #refused(error: unknown): undefined {
    const { sim, scenario, landed } = this.history;
    const isUnfit = landed.some(({ fault }) => fault.what === "a lost node" || fault.what === "silent agents");
    if (!(error instanceof CannotStartError) || (sim.webhook.up && scenario.spareCpu === undefined && !isUnfit))
      throw error;
  }

  #approve() {
    this.#claim("awaiting approval");
    this.history.landed.push({ fault: this.#through!.fault, phase: "after a stage", at: this.#now(), hit: [] });
    this.#through = undefined;
  }

  #claim(what: Claim["what"]) {
    const { sim, claims } = this.history;
    const at = this.#now();
    const touched = [...sim.witness.starts].filter(([, startedAt]) => startedAt < at).map(([key]) => key);
    const policies = POLICY_KINDS.flatMap((kind) => sim.store.all(kind));
    claims.push({ at, what, touched, pods: sim.store.all("Pod"), nodes: sim.store.all("Node"), policies });
  }

  #followWitness() {
    const { sim, kind } = this.history;
    const { starts, relapses, undoings } = sim.witness;
    const seen = this.#seen;
    if (starts.size > seen.starts && this.#now() > seen.lastStart) {
      if (kind.followsABake(this.history)) this.#claim("the next stage");
      seen.lastStart = this.#now();
      this.#enter("in a step");
    }
    seen.starts = starts.size;
    const setbacks = undoings.length + relapses.filter(({ cause }) => cause === "crash" || cause === "change").length;
    if (setbacks > seen.setbacks && this.#client) this.#enter("in an undo");
    seen.setbacks = setbacks;
  }

  #enter(phase: Phase) {
    const { sim, scenario, kind, bakeMs } = this.history;
    const nth = (this.#entries.get(phase) ?? 0) + 1;
    this.#entries.set(phase, nth);
    this.#phase = phase;
    const { stepMs, undoMs } = kind.lengths(scenario);
    const length = {
      "at the start": 10 * scenario.latencyMs,
      "in a step": stepMs,
      "in a bake": bakeMs,
      "in an undo": undoMs,
      "between runs": scenario.gapMs,
    }[phase];
    for (const fault of scenario.faults.filter((each) => each.phase === phase && each.nth === nth)) {
      sim.clock.after(fault.share * length, () => {
        if (this.#phase === "ended") return;
        if (isAccident(fault)) this.#strike(fault);
        else this.#interrupt(fault);
      });
    }
  }

  #land(fault: any, hit: string[] = []) {
    if (this.#phase !== "ended") this.history.landed.push({ fault, phase: this.#phase, at: this.#now(), hit });
  }

  #interrupt(fault: any) {
    const { runs } = this.history;
    const client = this.#client;
    if (fault.what === "a pause") return this.#pause(fault);
    if (!client) return;
    if (fault.what === "a kill") {
      void client.killed.then(() => this.#land(fault));
      if (fault.atWrite) client.killAtWrite = client.writes + fault.atWrite;
      else client.kill();
    } else if (this.#deadline) {
      this.#land(fault);
    } else {
      this.rehearsed = { run: runs.length - 1, ms: Math.max(1, Math.ceil(this.#now() - runs.at(-1)!.from)) };
      client.kill();
    }
  }

  /** A resume is meant for the pause alone, so an operator who finds the run halted or complete does not give it. */
  #pause(fault: any) {
    const { sim } = this.history;
    const ask = (request) => this.#phase !== "ended" && sim.operate(request);
    // The look and the request take no time, or the run could halt between them.
    const patch = async (_, { namespace, name }, change) => {
      const { state } = JSON.parse(sim.get("ConfigMap", `${namespace}/${name}`).data.record);
      if (state === "running" || state === "paused") sim.edit("ConfigMap", `${namespace}/${name}`, change);
    };
    const resume = (_, stored) => requestResume({ patch } as any, stored);
    const pause = (cluster, stored) => {
      this.#land(fault);
      this.#resumesAt = this.#now() + fault.forMs;
      sim.clock.after(fault.forMs, () => ask(resume));
      return requestPause(cluster, stored);
    };
    if (sim.store.all("ConfigMap").length > 0) return void ask(pause);
    // Nothing can be asked of a run until it has a record.
    const unlisten = sim.store.listen("ConfigMap", () => {
      unlisten();
      void ask(pause);
    });
  }

  /** A fault that finds nothing to hit has not landed. */
  #strike(fault: any) {
    const { sim, workloads } = this.history;
    const latest = [...sim.witness.starts.keys()].findLast((key) => !key.startsWith("node "));
    const key = (fault.workload === undefined && latest) || workloads[(fault.workload ?? 0) % workloads.length].key;
    const nodes = sim.store.all("Node").map(({ metadata }) => metadata.name);
    const picked = fault.node === undefined ? [] : [nodes[fault.node % nodes.length]];
    const denied = sim.pods(key).find((pod) => isServing(pod) && sim.agents.blocks(pod, NEW_RULE));
    const strikes = {
      "a lost node": () => sim.loseNode(picked[0], fault.how),
      "vanishing pods": sim.pods(key).length > 0 && (() => sim.vanish(key, fault.successors, fault.count)),
      "lost readiness": sim.pods(key).length > 0 && (() => sim.sicken(key, fault.symptom, fault.count)),
      "silent agents": sim.webhook.injector === "kubearmor" && (() => sim.silenceAgents(...picked)),
      "stalled sidecars": hasReceipts(this.history) && (() => sim.agents.stall(...picked)),
      "a denial": denied && (() => sim.agents.attempt(denied, NEW_RULE)),
    };
    if (!strikes[fault.what]) return;
    const onNode = sim.store.all("Pod").filter(({ spec }) => spec.nodeName === picked[0]);
    const hitsPods = fault.what === "vanishing pods" || fault.what === "lost readiness";
    this.#land(fault, fault.what === "a lost node" ? onNode.map(workloadOf) : hitsPods ? [key] : []);
    const mend = strikes[fault.what]();
    if (fault.forMs < Infinity) sim.clock.after(fault.forMs, mend);
  }

  #now() {
    return this.history.sim.clock.now();
  }

  #waitUntil(time: number) {
    const { clock } = this.history.sim;
    return clock.until(new Promise<void>((resolve) => clock.after(time - clock.now(), resolve)));
  }
}
