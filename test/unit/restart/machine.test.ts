/** The transitions of one workload's restart: a state and an observation in, a phase and an action out. */

import { describe, expect, test } from "vitest";
import { STAMP_ANNOTATION } from "../../../sdk/model/names.ts";
import { restartPolicy } from "../../../sdk/model/policy.ts";
import { learn, next } from "../../../sdk/restart/workload/machine/index.ts";
import { activityOf, initialState } from "../../../sdk/restart/workload/machine/state.ts";
import { baselineAfter } from "../../../sdk/restart/workload/machine/watching.ts";

const NOW = 1_000_000;
const SOAK = 30_000;
const TIMEOUT = 600_000;

/** Pods named "old…" are the old ones, and lack the injection. */
const pod = (name: string, { ready = true, restarts = 0, terminating = false, stamp = undefined } = {}) => ({
  metadata: {
    name,
    uid: name,
    ...(terminating && { deletionTimestamp: "now" }),
    annotations: stamp && { [STAMP_ANNOTATION]: stamp },
  },
  spec: { nodeName: "node-1", containers: [{ name: "app" }] },
  status: {
    conditions: [{ type: "Ready", status: ready ? "True" : "False" }],
    containerStatuses: [{ name: "app", restartCount: restarts }],
  },
});
const [old1, old2, new1, new2] = ["old1", "old2", "new1", "new2"].map((name) => pod(name));
const starting = pod("new1", { ready: false });
const crashed = pod("new1", { ready: false, restarts: 1 });

function workloadOf(allPods, { replicas = 2, stamp = undefined, generation = 1 } = {}) {
  const template = {
    metadata: { annotations: stamp && { [STAMP_ANNOTATION]: stamp } },
    spec: { containers: [{ name: "app" }] },
  };
  const strategy = { type: "RollingUpdate" };
  const controller = {
    metadata: { generation },
    spec: { template, strategy },
    status: { observedGeneration: generation },
  };
  const pods = allPods.filter(({ metadata }) => !metadata.deletionTimestamp);
  const identity = {
    key: "apps/Deployment/web",
    uid: "web",
    namespace: "apps",
    name: "web",
    kind: "Deployment",
    apiVersion: "apps/v1",
  };
  return { ...identity, controller, template, replicas, replicaSets: [], pods, allPods };
}

const readyFor = (ms: number, ...names: string[]) =>
  new Map(names.map((name) => [name, { firstSeenAt: NOW - ms, ready: { since: NOW - ms, restarts: 0 } }]));

interface Row {
  state?: any;
  pods: any[];
  shape?: object;
  seen?: object;
}

function step({ state = {}, pods, shape, seen }: Row) {
  const workload: any = workloadOf(pods, shape);
  const entry = {
    uid: "web",
    method: "evict",
    replicas: workload.replicas,
    oldPods: ["old1", "old2"],
    fields: [],
    ...state.entry,
  };
  const before = Object.freeze({ ...initialState(workload, entry, NOW), ...state, entry: Object.freeze(entry) });
  const {
    state: after,
    action,
    ...rest
  } = next(before, {
    now: NOW,
    workload,
    policy: restartPolicy.parse({ until: { confined: true } }),
    soak: SOAK,
    bake: 4 * SOAK,
    warmUp: () => 0,
    injector: {
      concerns: () => true,
      statusOf: ({ metadata }) => (/^(old|bare)/.test(metadata.name) ? "stale" : "current"),
      exemption: { by: "webhook" },
    },
    stopped: false,
    redeployed: false,
    written: 0,
    serverNow: NOW,
    podTimeout: TIMEOUT,
    isNodeUp: () => true,
    gate: () => undefined,
    allowsDowntime: () => false,
    nodeState: () => "steady",
    obstacleTo: () => undefined,
    successorWouldPreempt: () => false,
    surgeWouldPreempt: () => false,
    budgets: () => [],
    ...seen,
  } as any);
  const { outcome, harm } = (action ?? {}) as any;
  const why = outcome?.reason ?? outcome?.outcome ?? harm?.reason;
  const does = [action?.type, why].filter(Boolean).join(" ");
  return { state: after, phase: activityOf(after), does, outcome, ...rest };
}

const table = (rows: [string, Row, object][]) =>
  test.each(rows)("%s", (_, row, expected) => expect(step(row)).toMatchObject(expected));

const changed = { firstAt: 0, lastAt: 0 };
const closed = (ms = 0) => ({ gate: () => ({ cause: "a gate", since: NOW - ms }) });

describe("an eviction", () => {
  const begun = { recorded: true, changed, taken: new Set(["old1"]), slots: ["node-1"] };
  const soaking = { ...begun, histories: readyFor(1000, "new1") };
  const soaked = { ...soaking, soaked: true };
  const budget = { obstacleTo: () => ({ what: "a budget", ours: false }) };
  // prettier-ignore
  table([
    ["reserves a pod, and has the step cleared", { pods: [old1, old2] }, { phase: "reserving", does: "clear", state: { slots: ["node-1"], recorded: true } }],
    ["evicts once it is cleared", { state: { cleared: true }, pods: [old1, old2] }, { does: "evict" }],
    ["gives its slot back if a gate has closed meanwhile", { state: { cleared: true, reserved: [old1], slots: ["node-1"] }, pods: [old1, old2], seen: closed() }, { does: "", waitsFor: "a gate", state: { slots: [] } }],
    ["waits for a budget", { pods: [old1, old2], seen: budget }, { does: "", wakeAt: NOW + TIMEOUT, waitsOnOthers: true }],
    ["gives up on it at podTimeout", { state: { blockedSince: NOW - TIMEOUT }, pods: [old1, old2], seen: budget }, { does: "finish blocked" }],
    ["stops short when the run stops", { pods: [old1, old2], seen: { stopped: true } }, { does: "finish planned" }],
    ["never takes the last pod", { pods: [old1], shape: { replicas: 1 } }, { does: "finish planned" }],
    ["awaits its first pod", { state: begun, pods: [old2, starting] }, { phase: "awaiting-first-pod", does: "", wakeAt: NOW + TIMEOUT }],
    ["fails one that is never Ready", { state: { ...begun, progressAt: NOW - TIMEOUT }, pods: [old2, starting] }, { phase: "rolling-back", does: "gather-evidence not-ready" }],
    ["soaks it", { state: begun, pods: [old2, new1] }, { phase: "soaking", does: "", wakeAt: NOW + SOAK }],
    ["confirms the soak by a fresh read", { state: { ...begun, histories: readyFor(SOAK, "new1") }, pods: [old2, new1] }, { does: "confirm-soak" }],
    ["fails a pod that crashes in it", { state: soaking, pods: [old2, crashed] }, { phase: "rolling-back", does: "gather-evidence crashed" }],
    ["tries once more if its node is leaving", { state: soaking, pods: [old2, crashed], seen: { nodeState: () => "leaving" } }, { does: "remove" }],
    ["fails a pod that is not injected", { state: begun, pods: [old2, pod("bare")] }, { does: "gather-evidence not-injected" }],
    ["fails when pods that had passed keep being removed", { state: { ...soaked, passed: new Set(["new1"]), churn: { count: 3, since: NOW - TIMEOUT, oldLeft: 1 } }, pods: [old2] }, { does: "gather-evidence pods-removed" }],
    ["goes on to the rest", { state: soaked, pods: [old2, new1] }, { phase: "replacing-rest", does: "clear" }],
    ["finishes when all are new", { state: soaked, pods: [new1, new2] }, { does: "finish restarted" }],
    ["leaves a redeployment alone", { state: soaking, pods: [old2, new1], seen: { redeployed: true } }, { does: "finish redeployed" }],
    ["ends when it is scaled to zero", { state: soaking, pods: [], shape: { replicas: 0 } }, { does: "finish current" }],
  ]);
});

const SURGE = {
  method: "surge",
  stamp: "s",
  generation: 1,
  undo: {},
  fields: [{ field: "minReadySeconds", during: 3600 }],
};
const STAMPED = { replicas: 1, stamp: "s", generation: 2 };

describe("a surge", () => {
  const waiting = { entry: { method: "surge" } };
  const held = {
    entry: SURGE,
    recorded: true,
    changed,
    held: true,
    histories: readyFor(SOAK, "new1"),
    lastReadyAt: NOW - SOAK,
  };
  const soaked = { ...held, soaked: true };
  const both = { pods: [old1, new1], shape: STAMPED };
  // prettier-ignore
  table([
    ["records its hold before anything else", { state: waiting, pods: [old1], shape: { replicas: 1 } }, { does: "clear", state: { recorded: true, entry: { fields: [{ field: "minReadySeconds" }] } } }],
    ["stamps once it is cleared", { state: { ...waiting, cleared: true }, pods: [old1], shape: { replicas: 1 } }, { does: "stamp" }],
    ["is assessed afresh if its pods have changed", { state: waiting, pods: [new1], shape: { replicas: 1 } }, { does: "finish planned" }],
    ["waits for its watch to show its own write", { state: soaked, ...both, seen: { written: 3 } }, { does: "" }],
    ["releases the old pod after the soak", { state: soaked, ...both }, { does: "edit", state: { held: false } }],
    ["keeps it while a gate is closed", { state: soaked, ...both, seen: closed() }, { does: "", wakeAt: NOW + TIMEOUT }],
    ["is undone if that lasts", { state: soaked, ...both, seen: closed(TIMEOUT) }, { does: "undo-surge" }],
    ["is held again if one closes midway", { state: { ...soaked, held: false }, ...both, seen: closed() }, { does: "edit", state: { held: true } }],
    ["keeps it while its budget is overdrawn", { state: soaked, ...both, seen: { budgets: () => [{ key: "b", room: -1 }] } }, { does: "", waitsFor: "budget b" }],
    ["finishes when the old pod has gone", { state: { ...soaked, held: false }, pods: [new1], shape: STAMPED }, { does: "finish restarted" }],
    ["does not contest a stamp that was taken off", { state: held, pods: [old1], shape: { replicas: 1 } }, { does: "finish reverted" }],
    ["takes back a change that came with its own stamp", { state: held, ...both, seen: { redeployed: true } }, { does: "revert-template" }],
    ["but not somebody's later one", { state: held, ...both, shape: { ...STAMPED, generation: 3 }, seen: { redeployed: true } }, { does: "finish redeployed" }],
  ]);
});

describe("after its turn, a workload", () => {
  const watching = {
    phase: "watching",
    histories: readyFor(60_000, "new1", "new2"),
    outcome: { outcome: "restarted" },
    baseline: { at: NOW, ready: 2, restarts: 0 },
    excused: new Set(),
  };
  const ending = { ...watching, terminating: { since: NOW, announced: true } };
  // prettier-ignore
  table([
    ["waits for its old pods to go", { state: ending, pods: [new1, new2, pod("old1", { terminating: true })] }, { state: { terminating: { since: NOW } }, wakeAt: NOW + TIMEOUT }],
    ["is then watched", { state: ending, pods: [new1, new2] }, { phase: "watching", does: "", state: { terminating: undefined } }],
    ["fails on a relapse", { state: watching, pods: [crashed, new2] }, { phase: "rolling-back", state: { entry: { harm: { lasted: 60_000 } } } }],
    ["holds its rollback while the record is full of others", { state: watching, pods: [crashed, new2], seen: { rollbacksAreFull: true } }, { phase: "watching", does: "", state: { relapsed: { reason: "crashed" } } }],
    ["and then fails, though its pods seem well by then", { state: { ...watching, relapsed: { reason: "crashed" } }, pods: [new1, new2] }, { does: "gather-evidence crashed" }],
    ["fails for no relapse on a node that is leaving", { state: watching, pods: [crashed, new2], seen: { nodeState: () => "leaving" } }, { phase: "watching" }],
    ["fails when another's sickness points at it", { state: { ...watching, reported: { reason: "dependent-failed" } }, pods: [new1, new2] }, { does: "gather-evidence dependent-failed" }],
    ["waits for a pod that is missing", { state: watching, pods: [new2] }, { does: "", wakeAt: NOW + TIMEOUT, state: { unknownSince: -Infinity } }],
    ["is read afresh before it fails for that", { state: { ...watching, shortSince: NOW - TIMEOUT }, pods: [] }, { does: "look-up", state: { relapsed: { reason: "pods-lost", blamed: false } } }],
    ["has a pod's node read afresh before it fails for lost readiness", { state: watching, pods: [starting, new2] }, { does: "read-node" }],
    ["fails on a later pod that is not injected", { state: watching, pods: [new1, pod("bare")] }, { does: "gather-evidence not-injected" }],
    ["is let go once it is redeployed", { state: watching, pods: [crashed, new2], seen: { redeployed: true } }, { phase: "done" }],
  ]);
});

describe("a rollback", () => {
  const harm = { reason: "crashed", detail: "", blamed: true, podUid: "new1", lasted: 5000 };
  const at = (rollback, entry = {}, rest = {}) => ({
    phase: "rolling-back",
    entry: { harm, ...entry },
    failedAt: NOW,
    ...rollback,
    ...rest,
  });
  const replacing = (histories) =>
    at({ step: "replace", result: "exempt", recovery: { startedAt: NOW, suspects: new Set(["new1"]), histories } });
  const neverReady = { ...SURGE, harm: { ...harm, reason: "not-ready", lasted: 0 } };
  const ending = at({ step: "restore", result: "exempt" });
  const unplaced = (name) => ({ ...pod(name, { ready: false }), spec: { containers: [] } });
  const siblings = { passed: new Set(["new2"]), histories: readyFor(6000, "new2") };
  // prettier-ignore
  table([
    ["undoes a surge whose old pod is still there", { state: at({ step: "undo-surge" }, SURGE), pods: [old1, crashed], shape: STAMPED }, { does: "undo-surge" }],
    ["exempts the workload", { state: at({ step: "undo-surge" }), pods: [old2, crashed] }, { does: "exempt" }],
    ["unless injection cannot be to blame", { state: at({ step: "undo-surge" }, { harm: { ...harm, blamed: false } }), pods: [old2, crashed] }, { does: "finish crashed" }],
    ["tries a clean pod beside an old one that may hold a lock", { state: at({ step: "exempt", result: "exempt", undone: true }, neverReady), pods: [old1], shape: { replicas: 1 } }, { does: "roll" }],
    ["removes the harmed pod", { state: at({ step: "replace" }), pods: [old2, crashed] }, { does: "remove" }],
    ["and one that is only a little behind it", { state: at({ step: "replace" }, {}, siblings), pods: [old2, new2] }, { does: "remove" }],
    ["but not past a budget", { state: at({ step: "replace" }, {}, siblings), pods: [old2, new2], seen: { budgets: () => [{ spare: 0 }] } }, { does: "" }],
    ["gives the clean pod twice as long as the harmed one had", { state: replacing(new Map()), pods: [old2, new2] }, { does: "", wakeAt: NOW + 10_000 }],
    ["and then ends", { state: replacing(readyFor(10_000, "new2")), pods: [old2, new2] }, { does: "finish crashed" }],
    ["lifts the exemption if that pod fails too", { state: replacing(readyFor(1000, "new2")), pods: [old2, pod("new2", { restarts: 1 })] }, { does: "exempt", state: { result: "blameless" } }],
    ["does not call a pod injected that has no node yet", { state: ending, pods: [old2, unplaced("new2")] }, { outcome: { rolledBack: true, aftermath: expect.not.stringContaining("injected pod") } }],
    ["unless it is the pod that failed", { state: ending, pods: [old2, unplaced("new1")] }, { outcome: { rolledBack: false, aftermath: expect.stringContaining("injected pod new1") } }],
  ]);
});

test.each([
  [{ outcome: "restarted" }, [], "watching"],
  [{ outcome: "planned" }, ["new1"], "watching"],
  [{ outcome: "planned" }, [], "done"],
  [{ outcome: "skipped", reason: "redeployed" }, ["new1"], "done"],
  [{ outcome: "failed" }, ["new1"], "done"],
])("a turn that ends as %j with the new pods %j leads to %s", (outcome, passed, phase) => {
  const { state } = step({ state: { passed: new Set(passed) }, pods: [old1, old2] });
  const baseline = baselineAfter(state, outcome as any, NOW);
  const after = learn(state, { type: "finished", outcome, baseline } as any, NOW);
  expect(after).toMatchObject({ phase, outcome });
  expect(after).not.toHaveProperty("slots");
});
