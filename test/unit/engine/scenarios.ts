/** Random fleets, budgets, paces, harms and faults, as data. One scenario fits each kind of change. */

import * as fc from "fast-check";
import { ON_DELETE, RECREATE } from "../../simulation/index.ts";

export const GROUPS = ["red", "blue"];
const TWO_STAGES = [{ name: "half", percent: 50 }, { name: "rest" }];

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

/** A pod that was Ready fails after this many soaks: in the soak, or in the bake, which lasts four. */
const relapse = fc.record({
  symptom: fc.constantFrom("crashes", "crashes", "loses readiness"),
  afterSoaks: fc.constantFrom(0.01, 0.5, 0.95, 2, 3.9),
});

const failedStart = fc.record({
  symptom: fc.constant("never turns Ready"),
  fate: fc.constantFrom({ neverReady: true }, { error: "CreateContainerError" }, { unschedulable: true }),
});

/** What the change does to a workload's pods: to all, to those on one node, or to all but the first. */
const harm = fc
  .tuple(fc.oneof(relapse, failedStart), fc.constantFrom(undefined, undefined, "on node-1", "after the first"))
  .map(([effect, only]) => ({ ...effect, only }));

const moment = between(0, 200_000);

/** What its owner does to a workload in mid-run. */
const edit = fc.record({
  at: moment,
  what: fc.constantFrom({ replicas: 0 }, { replicas: 2 }, { replicas: 5 }, "redeploy"),
});

const workload = (harms, dependencies) =>
  fc.record({
    shape,
    replicas: fc.constantFrom(2, 1, 1, 3, 4, 7, 0),
    startMs: between(100, 20_000),
    stopMs: fc.constantFrom(0, 500, 30_000),
    /** With it, it is behind a Service, and answers this many soaks after it is Ready. */
    listensAt: sometimes(fc.constantFrom(0.5, 3.9), 4),
    minReadySeconds: sometimes(between(1, 20), 5),
    /** A group has a namespace, and perhaps a budget, of its own. */
    group: fc.constantFrom(undefined, ...GROUPS),
    budget: sometimes(limit, 4),
    allowDowntime: fc.boolean(),
    stopFirst: sometimes(fc.constant(true), 8),
    priority: fc.constantFrom(0, 0, 1000),
    keepsData: sometimes(fc.constant(true), 12),
    edit: sometimes(edit, 8),
    harm: harms,
    /** It is a bystander, sick for as long as the next workload is under the change. */
    dependency: dependencies,
  });

const forMs = fc.constantFrom(Infinity, Infinity, 8000, 100_000);
const pods = { forMs, count: fc.constantFrom(Infinity, 1), workload: sometimes(fc.nat(9), 3) };

/** Each fault's details. Without `workload`, it hits the one that the change last reached; without `node`, all. */
const FAULTS = {
  "a kill": { atWrite: sometimes(between(1, 12), 2) },
  "a pause": { forMs: fc.constantFrom(3000, 60_000, 1_000_000) },
  maxDuration: {},
  through: {},
  "a lost node": { how: fc.constantFrom("removed", "unreachable"), node: fc.nat(3) },
  "vanishing pods": { ...pods, successors: fc.constantFrom("refused", "unschedulable") },
  "lost readiness": { ...pods, symptom: fc.constantFrom("loses readiness", "loses readiness", "crashes") },
  "silent agents": { forMs, node: sometimes(fc.nat(3), 2) },
  "stalled sidecars": { forMs, node: sometimes(fc.nat(3), 2) },
  "a denial": { workload: pods.workload },
};

/** Only a policy has receipts, and denies anything. */
export const isOfPolicies = ({ what }: Aim) => what === "stalled sidecars" || what === "a denial";

export type Phase = "at the start" | "in a step" | "in a bake" | "in an undo" | "between runs" | "after a stage";

export interface Aim {
  what: keyof typeof FAULTS;
  phase: Phase;
}

const IN_A_RUN: Phase[] = ["at the start", "in a step", "in a bake", "in an undo"];
const INTERRUPTIONS: Aim["what"][] = ["a kill", "a pause", "maxDuration", "through"];

/** Each fault, in each phase in which it can come. Nothing is newly denied before a step. */
export const AIMS = (Object.keys(FAULTS) as Aim["what"][]).flatMap((what): Aim[] => {
  if (what === "through") return [{ what, phase: "after a stage" }];
  if (what === "a denial")
    return (["in a step", "in a bake", "between runs"] as const).map((phase) => ({ what, phase }));
  const needsARun = what === "a kill" || what === "maxDuration";
  return [...IN_A_RUN, ...(needsARun ? [] : ["between runs" as const])].map((phase) => ({ what, phase }));
});

export const isAccident = ({ what }: Aim) => !INTERRUPTIONS.includes(what);

/** It comes when its phase begins for the `nth` time, and this `share` of the phase has passed. */
const fault = ({ what, phase }: Aim) =>
  fc.record({
    what: fc.constant(what),
    phase: fc.constant(phase),
    nth: phase === "in a step" ? fc.constantFrom(1, 1, 1, 2, 3) : fc.constantFrom(1, 1, 1, 1, 2),
    share: fc.constantFrom(0, 0.1, 0.5, 0.9),
    ...FAULTS[what],
  });

const anyOf = (aims: Aim[]) => fc.oneof(...aims.map(fault));
const interruption = anyOf(AIMS.filter((aim) => !isAccident(aim) && aim.phase !== "between runs"));

/** The fault that is aimed at comes first. A run has one `maxDuration`, one `through`, and one operator. */
function faults(aim: Aim | undefined, harmless: boolean) {
  const others = harmless ? AIMS.filter((each) => !isAccident(each)) : AIMS;
  const needed = aim ? [fault(aim), ...(aim.phase === "between runs" ? [interruption] : [])] : [];
  return fc
    .tuple(fc.tuple(...needed), fc.array(anyOf(others), { maxLength: aim ? 2 : 1 }))
    .map((lists) => lists.flat())
    .map((all) => all.filter(({ what }, at) => what === "a kill" || all.findIndex((f) => f.what === what) === at));
}

export interface Focus {
  /** A fault that every scenario has. */
  aim?: Aim;
  /** The change harms nothing, and nothing in the cluster fails. */
  harmless?: boolean;
}

export function scenarios({ aim, harmless = false }: Focus) {
  const unlessHarmless = (arbitrary, oneIn) => (harmless ? fc.constant(undefined) : sometimes(arbitrary, oneIn));
  // Nothing is undone without harm, while much harm would end most runs before the other phases.
  const harmOneIn = aim?.phase === "in an undo" ? 2 : aim ? 10 : 5;
  return fc.record({
    workloads: fc.array(workload(unlessHarmless(harm, harmOneIn), unlessHarmless(relapse, 16)), {
      minLength: aim ? 2 : 1,
      maxLength: aim ? 6 : 10,
      size: "max",
    }),
    sharedBudgets: fc.tuple(...GROUPS.map(() => fc.option(limit, { nil: undefined }))),
    nodes: between(2, 4),
    latencyMs: fc.constantFrom(2, 100),
    watchLagsMs: fc.array(fc.constantFrom(1, 1, 50, 2000), { minLength: 1, maxLength: 5 }),
    webhookDiesAtMs: unlessHarmless(moment, 8),
    /** With it, each pod takes a CPU, and this many are spare in the whole cluster. */
    spareCpu: sometimes(between(0, 3), 4),
    gateClosed: sometimes(fc.record({ at: moment, forMs: fc.constantFrom(8000, 100_000, Infinity) }), 4),
    windowMinutes: sometimes(between(1, 4), 5),
    soakMs: fc.constantFrom(5000, 30_000),
    stages: fc.constantFrom(undefined, TWO_STAGES, ...(aim?.what === "through" ? [] : [[{ name: "all" }]])),
    faults: faults(aim, harmless),
    /** From the end of an unfinished run until the next. */
    gapMs: fc.constantFrom(1000, 30_000, 900_000),
    restart: fc.record({
      injector: fc.constantFrom("kubearmor", ...(aim?.what === "silent agents" ? [] : ["sidecar"])),
      prefer: fc.constantFrom("evict", "surge"),
      concurrency: fc.record({ workloads: between(1, 6), pods: between(1, 10), rampTo: sometimes(between(1, 8), 4) }),
      maxFailures: fc.constantFrom(0, 0, 1, 2),
      rollback: fc.constantFrom(true, true, false),
    }),
    policy: fc.record({
      selects: fc.constantFrom("every pod", "every pod", "one namespace", "all but the last workload"),
      replacesAnother: fc.boolean(),
      /** What the nodes tell. Only a receipt can show that a node is slow. */
      evidence: fc.constantFrom("receipts", "receipts", "receipts without denials", "alerts"),
      loadMs: fc.array(fc.constantFrom(50, 50, 2000, 20_000), { minLength: 1, maxLength: 3 }),
    }),
  });
}

/** What is wrong with a release of the agents itself. */
const defect = fc
  .tuple(
    fc.oneof(relapse, fc.constantFrom({ symptom: "never turns Ready" }, { missing: true }, { deniesNothing: true })),
    fc.constantFrom(undefined, undefined, "on node-1", "after the first"),
  )
  .map(([effect, only]) => ({ ...effect, only }));

/** The same, with what only an upgrade of the agents needs. */
export function upgradeScenarios(focus: Focus) {
  const upgrade = fc.record({
    kernels: between(1, 2),
    maxUnavailable: fc.constantFrom(undefined, 2, "100%"),
    defect: focus.harmless ? fc.constant(undefined) : sometimes(defect, focus.aim?.phase === "in an undo" ? 2 : 5),
  });
  return fc
    .tuple(scenarios(focus), between(1, 6), upgrade)
    .map(([common, nodes, own]) => ({ ...common, nodes, upgrade: own }));
}
