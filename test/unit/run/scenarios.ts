/** Random fleets, budgets, policies, failures and disturbances, and the simulation that each describes. */

import * as fc from "fast-check";
import { CannotStartError } from "../../../sdk/model/errors.ts";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import { ON_DELETE, RECREATE, Simulation, START } from "../../simulation/index.ts";
import { gateOf, nthPods } from "./fleets.ts";

/** SEED and RUNS in the environment search elsewhere, or for longer. */
export const SEARCH = {
  seed: Number(process.env.SEED ?? 1),
  numRuns: Number(process.env.RUNS ?? (process.env.FULL ? 1000 : 80)),
};

export const POD_TIMEOUT_MS = 300_000;
const GROUPS = ["red", "blue"];

const between = (min, max) => fc.integer({ min, max });
const sometimes = (arbitrary, oneIn) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 });
const rolling = (maxSurge, maxUnavailable) => ({ strategy: { rollingUpdate: { maxSurge, maxUnavailable } } });

const shape = fc.constantFrom(
  ...[{}, {}, {}, RECREATE, RECREATE, rolling(0, 1), rolling(1, 0), rolling("100%", "100%"), rolling(2, "50%")].map(
    (spec) => ({ kind: "Deployment", spec }),
  ),
  ...[
    {},
    ON_DELETE,
    { podManagementPolicy: "Parallel", updateStrategy: { rollingUpdate: { maxUnavailable: "100%" } } },
  ].map((spec) => ({ kind: "StatefulSet", spec })),
  { kind: "DaemonSet", spec: {} },
  { kind: "DaemonSet", spec: { updateStrategy: { rollingUpdate: { maxUnavailable: "100%" } } } },
  { kind: "ReplicaSet", spec: {} },
);

const limit = fc.oneof(
  fc.record({ minAvailable: fc.oneof(between(1, 4), fc.constantFrom("50%", "80%", "100%")) }),
  fc.record({ maxUnavailable: fc.oneof(between(0, 2), fc.constantFrom("25%", "50%")) }),
);

/** What injection does to a workload's pods: all of them, those on one node, or all but the first. A crash comes
 * after this many soaks, so in the soak or in the bake. */
const harm = fc.record({
  fate: fc.oneof(
    fc.record({ crashAt: fc.constantFrom(0.01, 0.5, 0.95, 2, 3.9) }),
    fc.constantFrom({ error: "CreateContainerError" }, { neverReady: true }, { unschedulable: true }),
  ),
  only: fc.constantFrom(undefined, undefined, "on node-1", "after the first"),
});

const moment = between(0, 200_000);

/** What its owner does to a workload in mid-run. */
const change = fc.record({
  at: moment,
  what: fc.constantFrom({ replicas: 0 }, { replicas: 2 }, { replicas: 5 }, "redeploy"),
});

const workload = (harmOneIn) =>
  fc.record({
    shape,
    replicas: fc.constantFrom(2, 1, 1, 3, 4, 7, 0),
    startMs: between(100, 20_000),
    stopMs: fc.constantFrom(0, 500, 30_000),
    /** With it, it is behind a Service, and answers this many soaks after it is Ready. */
    listensAt: sometimes(fc.constantFrom(0.5, 3.9), 4),
    minReadySeconds: sometimes(between(1, 20), 5),
    group: fc.constantFrom(undefined, ...GROUPS),
    budget: sometimes(limit, 4),
    allowDowntime: fc.boolean(),
    stopFirst: sometimes(fc.constant(true), 8),
    priority: fc.constantFrom(0, 0, 1000),
    change: sometimes(change, 8),
    harm: harmOneIn ? sometimes(harm, harmOneIn) : fc.constant(undefined),
  });

export const scenarios = ({ failures }) =>
  fc.record({
    workloads: fc.array(workload(failures ? 5 : 0), { minLength: 1, maxLength: 10, size: "max" }),
    sharedBudgets: fc.tuple(...GROUPS.map(() => fc.option(limit, { nil: undefined }))),
    nodes: between(2, 4),
    injector: fc.constantFrom("kubearmor", "sidecar"),
    latencyMs: fc.constantFrom(2, 100),
    watchLagsMs: fc.array(fc.constantFrom(1, 1, 50, 2000), { minLength: 1, maxLength: 5 }),
    webhookDiesAtMs: failures ? sometimes(between(0, 200_000), 8) : fc.constant(undefined),
    /** With it, each pod takes a CPU, and this many are spare in the whole cluster. */
    spareCpu: sometimes(between(0, 3), 4),
    gateClosed: sometimes(fc.record({ at: moment, forMs: fc.constantFrom(8000, 100_000, Infinity) }), 4),
    paused: sometimes(fc.record({ at: moment, forMs: fc.constantFrom(3000, 60_000, 1_000_000) }), 4),
    windowMinutes: sometimes(between(1, 4), 5),
    soakMs: fc.constantFrom(5000, 30_000),
    policy: fc.record({
      prefer: fc.constantFrom("evict", "surge"),
      concurrency: fc.record({ workloads: between(1, 6), pods: between(1, 10), rampTo: sometimes(between(1, 8), 4) }),
      maxFailures: between(0, 2),
      rollback: fc.constantFrom(true, true, false),
      stages: fc.constantFrom([{ name: "all" }], [{ name: "half", percent: 50 }, { name: "rest" }], undefined),
    }),
  });

function addWorkload(sim: Simulation, workload, { soakMs, spareCpu }) {
  const { name, shape, replicas, startMs, stopMs, minReadySeconds, group, budget, harm, priority } = workload;
  const { crashAt, ...fate } = harm?.fate ?? {};
  const harmed = crashAt ? { crashAfterMs: crashAt * soakMs } : fate;
  const injected = {
    "on node-1": (pod) => (pod.spec.nodeName === "node-1" ? harmed : {}),
    "after the first": nthPods((nth) => nth > 1, harmed),
  }[harm?.only];
  const takesRoom = spareCpu !== undefined && shape.kind !== "DaemonSet";
  sim.add({
    name,
    kind: shape.kind,
    replicas,
    spec: { ...shape.spec, minReadySeconds },
    labels: group && { group },
    podSpec: takesRoom ? { priority, containers: [{ name: "app", resources: { requests: { cpu: "1" } } }] } : {},
    fate: { startMs, stopMs, listenMs: (workload.listensAt ?? 0) * soakMs },
    injected: injected ?? harmed,
  });
  if (budget) sim.addBudget({ name, ...budget });
  if (workload.listensAt) sim.expose(name);
}

function disturb(sim: Simulation, { webhookDiesAtMs, paused }, workloads) {
  const at = (ms, act) => sim.clock.after(ms, act);
  const ask = (request) => sim.operate((cluster, stored) => stored && request(cluster, stored));
  if (webhookDiesAtMs !== undefined) at(webhookDiesAtMs, () => (sim.webhook.up = false));
  if (paused) {
    // A resume is meant for the pause alone, so an operator who finds the run halted or complete does not give it.
    const resume = (cluster, stored) =>
      ["running", "paused"].includes(stored.record.state) && requestResume(cluster, stored);
    at(paused.at, () => ask(requestPause));
    at(paused.at + paused.forMs, () => ask(resume));
  }
  for (const { key, shape, change } of workloads.filter((each) => each.change)) {
    const spec = change.what === "redeploy" ? { template: { metadata: { labels: { release: "2" } } } } : change.what;
    at(change.at, () => sim.edit(shape.kind, key, { spec }));
  }
}

export function stage(scenario) {
  const { nodes, injector, latencyMs, watchLagsMs, soakMs, spareCpu, gateClosed, windowMinutes } = scenario;
  const workloads = scenario.workloads.map((each, index) => ({
    ...each,
    name: `w${index}`,
    key: `apps/w${index}`,
    allowDowntime: each.allowDowntime || each.stopFirst,
    // On full nodes an owner's change may preempt, which is not the run's doing.
    change: spareCpu === undefined && each.shape.kind !== "DaemonSet" ? each.change : undefined,
  }));
  const pods = workloads.reduce((sum, { shape, replicas }) => sum + (shape.kind === "DaemonSet" ? 0 : replicas), 0);
  const cpu = spareCpu === undefined ? undefined : Math.ceil((pods + spareCpu) / nodes) || 1;
  let events = 0;
  const sim = new Simulation({
    nodes,
    cpu,
    injector,
    latencyMs,
    watchLagMs: () => watchLagsMs[events++ % watchLagsMs.length],
  });
  for (const workload of workloads) addWorkload(sim, workload, scenario);
  GROUPS.forEach((group, index) => {
    const budget = scenario.sharedBudgets[index];
    if (budget) sim.addBudget({ name: group, matchLabels: { group }, ...budget });
  });
  disturb(sim.install(), scenario, workloads);

  const named = (property) => workloads.filter((each) => each[property]).map(({ key }) => key);
  const policy = {
    ...scenario.policy,
    soak: `${soakMs}ms`,
    podTimeout: `${POD_TIMEOUT_MS}ms`,
    statefulSets: "restart",
    daemonSets: "restart",
    allowDowntime: named("allowDowntime"),
    stopFirst: named("stopFirst"),
    gates: gateClosed ? gateOf(sim, [gateClosed.at / 1000, (gateClosed.at + gateClosed.forMs) / 1000]) : [],
    windows: windowMinutes ? [{ hours: `12:00-12:0${windowMinutes}` }, { hours: "12:30-11:00" }] : [],
  };
  return { sim, policy, workloads, scenario };
}

/**
 * Runs, and runs again after each pause, as a pipeline would. Resolves with every report. There is none of a run that is
 * killed, nor of one that refuses to start, which it must if the webhook has died or there is no room for its Job.
 */
export async function runToTheEnd({ sim, policy, scenario }, client = sim.connect()) {
  const reports = [];
  for (; reports.length < 5; client = sim.connect()) {
    const report = await sim.run(policy, { client }).catch((error) => {
      if (!(error instanceof CannotStartError) || (sim.webhook.up && scenario.spareCpu === undefined)) throw error;
    });
    if (!report) return reports;
    reports.push(report);
    if (report.state !== "paused") return reports;
    const { at = 0, forMs = 0 } = scenario.paused ?? {};
    const reopensAt = START + (report.reason === "window" ? 1_800_000 : at + forMs + 1000);
    await sim.clock.until(new Promise((resolve) => sim.clock.after(reopensAt - sim.clock.now(), () => resolve(true))));
  }
  throw new Error("The run keeps pausing.");
}
