/** Random fleets, budgets, policies and failures, and the simulation that each describes. */

import * as fc from "fast-check";
import { CannotStartError } from "../../../sdk/model/errors.ts";
import { parseWorkloadKey } from "../../../sdk/model/glob.ts";
import { ON_DELETE, RECREATE, Simulation } from "../../simulation/index.ts";

/** SEED and RUNS in the environment search elsewhere, or for longer. */
export const SEARCH = {
  seed: Number(process.env.SEED ?? 1),
  numRuns: Number(process.env.RUNS ?? (process.env.FULL ? 1000 : 120)),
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

/** What injection does to a workload's pods: on every node, or on one. A crash comes at this share of the soak. */
const harm = fc.record({
  fate: fc.oneof(
    fc.record({ crashAt: fc.constantFrom(0.01, 0.5, 0.95) }),
    fc.constantFrom({ error: "CreateContainerError" }, { neverReady: true }, { unschedulable: true }),
  ),
  onlyOn: sometimes(fc.constant("node-1"), 3),
});

const workload = (harmOneIn) =>
  fc.record({
    shape,
    replicas: fc.constantFrom(2, 1, 1, 3, 4, 7, 0),
    startMs: between(100, 20_000),
    stopMs: fc.constantFrom(0, 500, 30_000),
    minReadySeconds: sometimes(between(1, 20), 5),
    group: fc.constantFrom(undefined, ...GROUPS),
    budget: sometimes(limit, 4),
    allowDowntime: fc.boolean(),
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
    soakMs: fc.constantFrom(5000, 30_000),
    policy: fc.record({
      prefer: fc.constantFrom("evict", "surge"),
      concurrency: fc.record({ workloads: between(1, 6), pods: between(1, 10) }),
      maxFailures: between(0, 2),
      rollback: fc.constantFrom(true, true, false),
      stages: fc.constantFrom([{ name: "all" }], [{ name: "half", percent: 50 }, { name: "rest" }], undefined),
    }),
  });

export function stage(scenario) {
  const { nodes, injector, latencyMs, watchLagsMs, soakMs, webhookDiesAtMs } = scenario;
  let events = 0;
  const watchLagMs = () => watchLagsMs[events++ % watchLagsMs.length];
  const sim = new Simulation({ nodes, injector, latencyMs, watchLagMs });
  const workloads = scenario.workloads.map((each, index) => ({ ...each, name: `w${index}`, key: `apps/w${index}` }));

  for (const { name, shape, replicas, startMs, stopMs, minReadySeconds, group, budget, harm } of workloads) {
    const { crashAt, ...fate } = harm?.fate ?? {};
    const injected = crashAt ? { crashAfterMs: crashAt * soakMs } : fate;
    sim.add({
      name,
      kind: shape.kind,
      replicas,
      spec: { ...shape.spec, minReadySeconds },
      labels: group && { group },
      fate: { startMs, stopMs },
      injected: (pod) => ((harm?.onlyOn ?? pod.spec.nodeName) === pod.spec.nodeName ? injected : undefined),
    });
    if (budget) sim.addBudget({ name, ...budget });
  }
  GROUPS.forEach((group, index) => {
    const budget = scenario.sharedBudgets[index];
    if (budget) sim.addBudget({ name: group, matchLabels: { group }, ...budget });
  });
  sim.install();
  if (webhookDiesAtMs !== undefined) sim.clock.after(webhookDiesAtMs, () => (sim.webhook.up = false));

  const policy = {
    ...scenario.policy,
    soak: `${soakMs}ms`,
    podTimeout: `${POD_TIMEOUT_MS}ms`,
    statefulSets: "restart",
    daemonSets: "restart",
    allowDowntime: workloads.filter(({ allowDowntime }) => allowDowntime).map(({ key }) => key),
  };
  return { sim, policy, workloads };
}

/** A webhook that dies before the preflight has passed makes the run refuse to start, which is as it should be. */
export async function runUnlessRefused({ sim, policy }, client = sim.connect()) {
  try {
    return await sim.run(policy, { client });
  } catch (error) {
    if (!(error instanceof CannotStartError) || sim.webhook.up) throw error;
    // Before it refused, it may have rolled back what a killed run left in flight.
    const failed = await sim.clock.until(sim.operate(async (_, stored) => Object.keys(stored?.record.failed ?? {})));
    return { state: "halted", workloads: failed.map((key) => ({ ...parseWorkloadKey(key), outcome: "failed" })) };
  }
}
