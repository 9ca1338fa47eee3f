/** The simulation that a scenario describes, for one kind of change. */

import { isLive, isServing, workloadOf } from "../../simulation/pods.ts";
import { Simulation } from "../../simulation/index.ts";
import type { Releases } from "../../simulation/releases.ts";
import { gateOf } from "../restart/fleets.ts";
import type { Kind } from "./kinds.ts";
import { GROUPS } from "./scenarios.ts";

export const POD_TIMEOUT_MS = 300_000;

export interface World {
  kind: Kind;
  scenario: any;
  sim: Simulation;
  /** The scenario's, each with its `name`, `namespace` and `key`. */
  workloads: any[];
  /** The settings that all kinds of change take. */
  pace: object;
  bakeMs: number;
  /** Only for an upgrade of the agents. */
  releases?: Releases;
}

export const hasReceipts = ({ kind, scenario }: World) => !kind.replacesPods && scenario.policy.evidence !== "alerts";

export function build(kind: Kind, scenario): World {
  const { nodes, latencyMs, watchLagsMs, soakMs, spareCpu, gateClosed, windowMinutes, stages } = scenario;
  const workloads = scenario.workloads.map((each, index) => ({
    ...each,
    name: `w${index}`,
    namespace: each.group ?? "apps",
    key: `${each.group ?? "apps"}/w${index}`,
    allowDowntime: each.allowDowntime || each.stopFirst,
    // On full nodes an owner's edit may preempt, which is not the run's doing.
    edit: spareCpu === undefined && each.shape.kind !== "DaemonSet" ? each.edit : undefined,
  }));
  const pods = workloads.reduce((sum, { shape, replicas }) => sum + (shape.kind === "DaemonSet" ? 0 : replicas), 0);
  let events = 0;
  const sim = new Simulation({
    ...kind.settings(scenario),
    nodes,
    cpu: spareCpu === undefined ? undefined : Math.ceil((pods + spareCpu) / nodes) || 1,
    latencyMs,
    watchLagMs: () => watchLagsMs[events++ % watchLagsMs.length],
  });
  const bakeMs = 4 * soakMs;
  const pace = {
    stages,
    bake: `${bakeMs}ms`,
    podTimeout: `${POD_TIMEOUT_MS}ms`,
    gates: gateClosed ? gateOf(sim, [gateClosed.at / 1000, (gateClosed.at + gateClosed.forMs) / 1000]) : [],
    windows: windowMinutes ? [{ hours: `12:00-12:0${windowMinutes}` }, { hours: "12:30-11:00" }] : [],
  };
  const world = { kind, scenario, sim, workloads, pace, bakeMs };

  for (const workload of workloads) addWorkload(world, workload);
  GROUPS.forEach((group, index) => {
    const budget = scenario.sharedBudgets[index];
    if (budget) sim.addBudget({ name: group, namespace: group, matchLabels: { group }, ...budget });
  });
  kind.prepare?.(world);
  sim.install();
  workloads.forEach((workload, index) => {
    if (workload.dependency) addDependency(world, workload, workloads[(index + 1) % workloads.length]);
    if (workload.edit) scheduleEdit(sim, workload);
  });
  if (scenario.webhookDiesAtMs !== undefined) sim.clock.after(scenario.webhookDiesAtMs, () => (sim.webhook.up = false));
  return world;
}

function addWorkload(world: World, workload) {
  const { sim, kind, scenario } = world;
  const { name, namespace, shape, replicas, startMs, stopMs, minReadySeconds, group, budget, priority } = workload;
  const takesRoom = scenario.spareCpu !== undefined && shape.kind !== "DaemonSet";
  const container = {
    name: "app",
    image: "registry.invalid/app:1",
    ...(takesRoom && { resources: { requests: { cpu: "1" } } }),
    ...(workload.keepsData && { volumeMounts: [{ name: "data", mountPath: "/var/lib/postgresql/data" }] }),
  };
  const volumes = workload.keepsData && [{ name: "data", emptyDir: {} }];
  sim.add({
    name,
    namespace,
    kind: shape.kind,
    replicas,
    spec: { ...shape.spec, minReadySeconds },
    labels: group && { group },
    podSpec: { containers: [container], volumes, ...(takesRoom && { priority }) },
    fate: { startMs, stopMs, listenMs: (workload.listensAt ?? 0) * scenario.soakMs },
    ...(workload.harm && kind.harmed(world, workload, effectOf(workload.harm, scenario))),
  });
  if (budget) sim.addBudget({ name, namespace, ...budget });
  if (workload.listensAt) sim.expose(workload.key);
}

function effectOf({ symptom, afterSoaks = 0, only }: any, { soakMs }) {
  let first: string | undefined;
  const picks = {
    "on node-1": (pod) => pod.spec.nodeName === "node-1",
    "after the first": ({ metadata: { uid } }) => uid !== (first ??= uid),
  };
  return { symptom, afterMs: afterSoaks * soakMs, only: picks[only] ?? (() => true) };
}

function addDependency({ sim, kind, scenario }: World, bystander, provider) {
  bystander.provider = provider;
  let isChanged = false;
  const look = () => {
    const was = isChanged;
    isChanged = sim.pods(provider.key).some((pod) => (was ? isLive(pod) : isServing(pod)) && kind.holds(sim, pod));
    if (isChanged !== was) sim.clock.after(0, () => sim.ailments.review());
  };
  const { symptom, afterMs } = effectOf(bystander.dependency, scenario);
  const affects = (pod) => isChanged && workloadOf(pod) === bystander.key;
  sim.ailments.add({ cause: "dependency", symptom, afterMs, affects });
  sim.store.listen("Pod", look);
  sim.agents.listen(look);
}

function scheduleEdit(sim: Simulation, { key, shape, edit: { at, what } }) {
  const spec = what === "redeploy" ? { template: { metadata: { labels: { release: "2" } } } } : what;
  sim.clock.after(at, () => sim.edit(shape.kind, key, { spec }));
}
