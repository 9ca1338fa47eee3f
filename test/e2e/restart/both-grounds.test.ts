// Five scenarios, each on the real control plane and on the simulation, from the same objects and before the same judge.
// Most tests of the engine run on the simulation alone, so its controllers must not drift from Kubernetes'.

import { expect, test } from "vitest";
import { isConfined, isReady, workloadOf } from "../../sandbox/index.ts";
import { Simulation } from "../../simulation/index.ts";
import { budget, daemonSet, deployment, replicaSet, statefulSet } from "../../support/workloads.ts";
import { outcomes, useScenes } from "./scene.ts";

const scene = useScenes();
const POLICY = {
  statefulSets: "restart",
  daemonSets: "restart",
  soak: "200ms",
  preflight: false,
  stages: [{ name: "all" }],
} as const;

interface Scenario {
  objects: any[];
  policy?: object;
  /** How the confined pods behave. */
  confined?: object;
  expected: object;
}

const SCENARIOS: Record<string, Scenario> = {
  evictions: {
    objects: [
      deployment("web", { replicas: 3 }),
      budget("web", { minAvailable: 2 }),
      replicaSet("old"),
      daemonSet("logs"),
    ],
    expected: {
      outcomes: { web: "restarted evict", old: "restarted evict", logs: "restarted evict" },
      minReady: { web: 2, old: 1, logs: 2 },
      made: { web: 3, old: 2, logs: 3 },
    },
  },
  surges: {
    objects: [
      deployment("solo", { replicas: 1 }),
      deployment("pinned", { replicas: 4 }),
      budget("pinned", { maxUnavailable: 0 }),
    ],
    expected: {
      outcomes: { solo: "restarted surge", pinned: "restarted surge" },
      minReady: { solo: 1, pinned: 4 },
      made: { solo: 1, pinned: 4 },
    },
  },
  "stop-first": {
    objects: [deployment("lock", { replicas: 1 }), statefulSet("db", { replicas: 1 })],
    policy: { stopFirst: ["*/lock", "*/db"] },
    expected: {
      outcomes: { lock: "restarted recreate", db: "restarted evict" },
      outages: ["db", "lock"],
      mostAtOnce: { lock: 1, db: 1 },
    },
  },
  "crash-in-soak": {
    objects: [
      deployment("solo", { replicas: 1 }),
      statefulSet("db", { replicas: 3 }),
      budget("db", { maxUnavailable: 1 }),
    ],
    // The soak is never waited out.
    policy: { soak: "1m" },
    confined: { crashAfterMs: 1500 },
    expected: {
      outcomes: { solo: "failed crashed", db: "failed crashed" },
      minReady: { solo: 1, db: 2 },
      made: { solo: 1, db: 2 },
      confined: 0,
    },
  },
  "crash-in-bake": {
    objects: [deployment("solo", { replicas: 1 })],
    // Nor is the bake.
    policy: { bake: "5m" },
    confined: { crashAfterMs: 8000 },
    expected: { outcomes: { solo: "failed crashed" }, made: { solo: 2 }, outages: ["solo"], confined: 0 },
  },
};

function summary(report, { minReady, outages, brokenBudgets, pods }, left: any[], specs: any[]) {
  const short = (name: string) => name.split("/")[1];
  const byWorkload = (measure) =>
    Object.fromEntries(
      [...Map.groupBy(pods, ({ workload }) => short(workload))].map(([name, own]) => [name, measure(own)]),
    );
  const existsAt = (time) => (pod) => (pod.createdAt ?? 0) <= time && time < (pod.goneAt ?? Infinity);
  return {
    outcomes: outcomes(report),
    outages: outages.map(short),
    brokenBudgets,
    minReady: Object.fromEntries(Object.entries(minReady).map(([name, least]) => [short(name), least])),
    made: byWorkload((own) => own.filter(({ createdAt }) => createdAt).length),
    mostAtOnce: byWorkload((own) => Math.max(...own.map((pod) => own.filter(existsAt(pod.createdAt ?? 0)).length))),
    confined: left.filter(isConfined).length,
    ready: left
      .filter(isReady)
      .map((pod) => workloadOf(pod).name)
      .sort(),
    specs: specs.map(({ strategy, minReadySeconds }) => ({ strategy, minReadySeconds })),
  };
}

const deploymentsOf = ({ objects }: Scenario) =>
  objects.filter(({ kind }) => kind === "Deployment").map(({ metadata }) => metadata.name);

async function simulate(namespace: string, scenario: Scenario) {
  const sim = new Simulation().deploy(namespace, scenario.objects);
  sim.behave = (pod) => isConfined(pod) && scenario.confined;
  const watcher = sim.watch();
  const report = await sim.run({ ...POLICY, ...scenario.policy });
  const { minReady, pods, ...verdict } = watcher.verdict();
  const isOwn = (name: string) => name.startsWith(`${namespace}/`);
  const own = {
    ...verdict,
    minReady: Object.fromEntries(Object.entries(minReady).filter(([name]) => isOwn(name))),
    pods: pods.filter(({ workload }) => isOwn(workload)),
  };
  const left = sim.store
    .all("Pod")
    .filter(({ metadata }) => metadata.namespace === namespace && !metadata.deletionTimestamp);
  return summary(
    report,
    own,
    left,
    deploymentsOf(scenario).map((name) => sim.get("Deployment", `${namespace}/${name}`).spec),
  );
}

async function onTheSandbox(namespace: string, scenario: Scenario) {
  const real = await scene(namespace, scenario.objects);
  real.behave((pod) => isConfined(pod) && scenario.confined);
  const report = await real.run({ ...POLICY, ...scenario.policy });
  await real.sandbox.settled(namespace);
  const specs = await Promise.all(
    deploymentsOf(scenario).map(async (name) => (await real.get("deployments", name)).spec),
  );
  return summary(report, await real.verdict(), real.pods(), specs);
}

test.each(Object.keys(SCENARIOS))("the simulation and the sandbox agree on %s", async (name) => {
  const scenario = SCENARIOS[name];
  const [simulated, real] = [await simulate(name, scenario), await onTheSandbox(name, scenario)];
  expect(real).toMatchObject({ brokenBudgets: [], outages: [], ...scenario.expected });
  expect(simulated).toMatchObject(scenario.expected);
  // How long an old pod lingers beside its successor is up to the kubelets.
  expect({ ...simulated, mostAtOnce: undefined }).toEqual({ ...real, mostAtOnce: undefined });
});
