import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { NodeLoad } from "../../../../sdk/fleet/node-load.ts";
import { requestsOf } from "../../../../sdk/fleet/resources.ts";
import { stepObstacle } from "../../../../sdk/restart/plan/step-check.ts";
import { antiAffinity, hostPort, mounts, sized } from "./fragments.ts";
import { minutesAgo, Scene } from "./scene.ts";

const URGENT = { admitted: { priority: 1000 } };
const TAINTED = { taints: [{ key: "gpu", effect: "NoSchedule" }] };
const CORDONED = { unschedulable: true };
const named = (...values) => ({
  nodeSelectorTerms: [{ matchFields: [{ key: "metadata.name", operator: "In", values }] }],
});
const pinnedTo = (node) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: named(node) } },
});

test("a pod's requests are summed as the scheduler sums them", () => {
  const asks = (cpu, rest = {}) => ({ name: "c", resources: { requests: { cpu } }, ...rest });
  const initContainers = [asks("3"), asks("1", { restartPolicy: "Always" }), asks("2500m")];
  const containers = [asks("1"), { name: "d", resources: { limits: { cpu: "500m", memory: "1Ki" } } }];
  expect(requestsOf({ containers })).toEqual({ cpu: 1500, memory: 1_024_000, pods: 1000 });
  expect(requestsOf({ containers, initContainers, overhead: { cpu: "0.1" } }).cpu).toBe(3600);
  expect(requestsOf({ containers, resources: { requests: { cpu: "4" } } }).cpu).toBe(4000);
});

test("the load that is kept as pods come, change and go equals one counted afresh", () => {
  const change = fc.record({
    pod: fc.nat(5),
    node: fc.constantFrom("a", "b", undefined),
    priority: fc.nat(2),
    fate: fc.nat(3),
  });
  const property = fc.property(fc.array(change), (changes) => {
    const { fleet } = new Scene({ a: "9", b: "9" });
    const kept = fleet.load;
    for (const { pod, node, priority, fate } of changes) {
      const metadata = { name: `${pod}`, uid: `${pod}`, deletionTimestamp: fate === 1 ? "now" : undefined };
      const status = { phase: fate === 2 ? "Failed" : "Running" };
      if (fate === 3) fleet.delete("Pod", metadata.uid);
      else fleet.set("Pod", { metadata, spec: sized("1", { nodeName: node, priority }), status });
    }
    const view = (load) => [
      [...load.pending.keys()].sort(),
      [true, false].map((terminating) => load.freeOn(fleet.node("a"), { priority: 1, terminating })),
    ];
    expect(view(kept)).toEqual(view(new NodeLoad(fleet.all("Pod"))));
  });
  return fc.assert(property, { seed: 1 });
});

describe("on full nodes", () => {
  const full = (shape = {}, nodes = ["a"]) =>
    new Scene({ a: `${nodes.length + 1}` }).add("other", ["a"]).add("web", nodes, shape);

  test("a surge is skipped, and goes ahead where there is just room", () => {
    expect(full().verdict("web")).toMatch(/^no-room: .*too little cpu.*"apps\/web" to stopFirst/);
    expect(new Scene({ a: "2", b: "1" }).add("other", ["a"]).add("web", ["a"]).verdict("web")).toBe("surge");
  });

  test("a surge waits for an autoscaler, unless it would preempt first", () => {
    const [plain, urgent] = [full(), full(URGENT)];
    plain.fleet.autoscaler = urgent.fleet.autoscaler = "Karpenter";
    expect([plain.verdict("web"), plain.notes("web")]).toEqual([
      "surge",
      [expect.stringContaining("Karpenter adds one")],
    ]);
    expect(urgent.verdict("web")).toMatch(/^no-room: .*would preempt a pod of lower priority on a/);
  });

  test.each([
    ["waits for the old pod's room", {}, "evict"],
    ["would preempt while the old pod stops", URGENT, /^no-room: .*preempt/],
    ["has a priority, but never preempts", { admitted: { priority: 1000, preemptionPolicy: "Never" } }, "evict"],
    ["has a priority, but comes only once the old pod is gone", { ...URGENT, kind: "StatefulSet" }, "evict"],
  ])("an evicted pod's successor that %s", (_, shape, verdict) => {
    expect(full(shape, ["a", "a"]).verdict("web")).toMatch(verdict);
  });

  test("stopFirst needs no spare room, whatever the priority", () => {
    expect(full(URGENT, ["a", "a"]).verdict("web", { stopFirst: ["apps/web"] })).toBe("recreate");
  });

  test.each(["Deployment", "StatefulSet", "DaemonSet"])(
    "a %s that injection makes too large keeps its pods",
    (kind) => {
      const scene = new Scene({ a: "1", b: "1" }).add("web", ["a", "b"], { kind });
      expect(scene.verdict("web")).toBe("evict");
      scene.admissions.set(`apps/${kind}/web`, { verdict: "injected", spec: sized("1100m") });
      expect(scene.verdict("web")).toMatch(/^no-room: .*too little cpu/);
    },
  );

  test("the requests that a LimitRange gave its pods count, though its template has none", () => {
    expect(full({ cpu: "0", admitted: sized("1") }).verdict("web")).toMatch(/^no-room/);
  });

  test("a pod that already waits would take the room, unless it cannot go there", () => {
    const status = { conditions: [{ type: "PodScheduled", status: "False", message: "1 Insufficient cpu" }] };
    const behind = (spec) => full({}, ["a", "a"]).add("queued", [undefined], { status, spec }).verdict("web");
    expect(behind({})).toMatch(/^no-room: .*pod apps\/queued-0 waits for room/);
    expect(behind({ nodeSelector: { pool: "gpu" } })).toBe("evict");
  });

  test.each([
    ["a surge", ["a"], "surge"],
    ["an eviction", ["a", "a"], "evict"],
  ])("%s that could preempt leaves the last free place to a pod that has yet to be bound", (_, nodes, method) => {
    const behind = (shape, spec) =>
      new Scene({ a: String(nodes.length + 2) })
        .add("low", ["a"], { spec: sized("1") })
        .add("web", nodes, { spec: sized("1"), ...shape })
        .add("queued", [undefined], { spec })
        .verdict("web");
    expect(behind(URGENT, sized("1"))).toMatch(/^no-room: .*would preempt/);
    expect(behind(URGENT, sized("2"))).toBe(method);
    expect(behind(URGENT, sized("1", { nodeSelector: { pool: "gpu" } }))).toBe(method);
    expect(behind({}, sized("1"))).toBe(method);
  });

  test("a host port that a pod of lower priority holds would be taken from it", () => {
    const scene = (shape) =>
      new Scene({ a: "9", b: "9", c: "9" })
        .add("other", ["c"], { spec: hostPort(80) })
        .add("web", ["a", "b"], { spec: hostPort(80), ...shape });
    expect(scene({}).verdict("web")).toBe("evict");
    expect(scene(URGENT).verdict("web")).toMatch(/preempt a pod of lower priority on c/);
  });
});

describe("a pod is kept when it could not come back", () => {
  const two = () => new Scene({ a: "9", b: "9" });
  const withVolume = (spec) =>
    two()
      .object("PersistentVolume", "pv", { spec })
      .object("PersistentVolumeClaim", "data", { spec: { volumeName: "pv", accessModes: ["ReadWriteMany"] } })
      .add("web", ["a", "a"], { spec: mounts("data") });

  test.each([
    [
      "a DaemonSet's, on a node that was tainted later",
      two().add("web", ["a", "b"], { kind: "DaemonSet" }).node("b", TAINTED),
      "node b has the taint gpu",
    ],
    [
      "a DaemonSet's, on a node that it no longer selects",
      two().add("web", ["a", "b"], { kind: "DaemonSet", spec: pinnedTo("a") }),
      "node b no longer matches",
    ],
    [
      "one that matchFields pins to a cordoned node",
      two()
        .add("web", ["a", "a"], { spec: pinnedTo("a") })
        .node("a", CORDONED),
      "node a is cordoned",
    ],
    [
      "one whose volume ties it to a tainted node",
      withVolume({ nodeAffinity: { required: named("a") } }).node("a", TAINTED),
      "its volume pv ties it",
    ],
    [
      "one with a host path on a tainted node",
      two()
        .add("web", ["a", "b"], { spec: { volumes: [{ name: "d", hostPath: { path: "/d" } }] } })
        .node("b", TAINTED),
      "its data may tie it to node b",
    ],
    [
      "the second of two, when anti-affinity leaves it no node",
      two()
        .add("web", ["a", "b"], { spec: antiAffinity("web") })
        .node("b", CORDONED),
      "anti-affinity",
    ],
    [
      "one whose required companion is gone",
      two().add("web", ["a", "b"], {
        spec: { affinity: { podAffinity: antiAffinity("db").affinity.podAntiAffinity } },
      }),
      "required affinity",
    ],
  ])("%s", (_, scene, cause) => {
    expect(scene.verdict("web")).toMatch(new RegExp(`^nowhere-to-go: .*${cause}`));
  });

  test("even if its strategy is Recreate, or it must stop first", () => {
    const scene = two()
      .add("web", ["a"], { spec: pinnedTo("a") })
      .node("a", CORDONED);
    expect(scene.verdict("web", { stopFirst: ["apps/web"] })).toMatch(/^nowhere-to-go/);
  });

  test.each([
    ["a DaemonSet's, on a cordoned node", two().add("web", ["a", "b"], { kind: "DaemonSet" }).node("b", CORDONED)],
    ["one whose volume can follow it", withVolume({}).node("a", CORDONED)],
    [
      "one that admission lets tolerate the taint",
      two()
        .add("web", ["a", "a"], {
          spec: pinnedTo("a"),
          admitted: { tolerations: [{ key: "gpu", operator: "Exists" }] },
        })
        .node("a", TAINTED),
    ],
  ])("but not %s", (_, scene) => {
    expect(scene.verdict("web")).toBe("evict");
  });

  test.each([
    ["PersistentVolumeClaim", "data", { metadata: { deletionTimestamp: "now" } }, "is being deleted"],
    ["PersistentVolumeClaim", "data", { metadata: { ownerReferences: [{ uid: "web-0" }] } }, "is owned by its pod"],
    ["PersistentVolumeClaim", "data", { status: { phase: "Lost" } }, "has lost its volume"],
    ["PersistentVolume", "pv", { metadata: { deletionTimestamp: "now" } }, "has a volume that is being deleted"],
  ])("or would not find its data: %s %s with %j", (kind, name, state, cause) => {
    const scene = withVolume({}).object(kind, name, state);
    expect(scene.verdict("web")).toMatch(`claim-deleted: Its claim data ${cause}`);
    const workload = scene.workload("web");
    expect(stepObstacle(scene.situation(), { workload, method: "evict", pod: workload.pods[0] })?.what).toContain(
      cause,
    );
  });
});

describe("just before a step", () => {
  const surge = (scene, name) => ({ workload: scene.workload(name), method: "surge" as const });

  test("two surges that each fit alone take turns", () => {
    const scene = (cpus) => new Scene({ a: cpus }).add("one", ["a"]).add("two", ["a"]);
    const obstacle = (it, ...others) =>
      stepObstacle(
        it.situation(),
        surge(it, "one"),
        others.map((name) => surge(it, name)),
      );
    expect(obstacle(scene("3"))).toBeUndefined();
    expect(obstacle(scene("3"), "two")).toMatchObject({ ours: true });
    expect(obstacle(scene("4"), "two")).toBeUndefined();
  });

  test("a pod with room to spare waits while it could push another of the run's into preempting", () => {
    const scene = new Scene({ a: "3", b: "9" }).add("one", ["a"]).add("two", ["a"], { ...URGENT, spec: pinnedTo("a") });
    expect(stepObstacle(scene.situation(), surge(scene, "one"), [surge(scene, "two")])).toMatchObject({ ours: true });
  });

  test("a node that has filled up since the plan is seen", () => {
    const scene = new Scene({ a: "2" }).add("web", ["a"], URGENT);
    expect(stepObstacle(scene.situation(), surge(scene, "web"))).toBeUndefined();
    scene.add("other", ["a"]);
    expect(stepObstacle(scene.situation(), surge(scene, "web"))).toMatchObject({
      what: expect.stringContaining("preempt"),
      ours: false,
    });
  });
});

describe("owners and operators", () => {
  const one = () => new Scene({ a: "9" });

  test.each([
    ["30m", 10, /^do-not-disrupt: .*after 2026-06-01T12:20:00/],
    ["1h30m", 89, /^do-not-disrupt/],
    ["30m", 31, "evict"],
    ["false", 1, "evict"],
    ["until friday", 999, /^do-not-disrupt: .*its owner/],
    ["9999999999999999h", 1, /^do-not-disrupt: .*its owner/],
  ])("do-not-disrupt %j, on pods that started %i minutes ago", (value, age, verdict) => {
    const metadata = { annotations: { "karpenter.sh/do-not-disrupt": value } };
    expect(
      one()
        .add("web", ["a", "a"], { metadata, status: { startTime: minutesAgo(age) } })
        .verdict("web"),
    ).toMatch(verdict);
  });

  test.each([
    [{ spec: { paused: true } }, /^paused: .*kubectl argo rollouts promote -n apps web/],
    [{ status: { pauseConditions: [{ reason: "CanaryPauseStep" }] } }, /^paused/],
    [{}, "evict"],
  ])("an Argo Rollout with %j", (state, verdict) => {
    expect(one().add("web", ["a", "a"], { kind: "Rollout" }).object("Rollout", "web", state).verdict("web")).toMatch(
      verdict,
    );
  });

  test.each([
    ["kustomize-controller", "Apply", /^would-overlap: .*kustomize-controller/],
    ["argocd-controller", "Update", "recreate"],
    ["kubectl", "Apply", "recreate"],
  ])("stopFirst, where %s owns the default strategy by %s", (manager, operation, verdict) => {
    const scene = one().add("web", ["a"]);
    const { metadata, spec } = scene.fleet.get("Deployment", "web")!;
    spec.strategy = { type: "RollingUpdate" };
    metadata.managedFields = [{ manager, operation, fieldsV1: { "f:spec": { "f:strategy": { "f:type": {} } } } }];
    expect(scene.verdict("web", { stopFirst: ["apps/web"] })).toMatch(verdict);
  });

  test("the one pod behind a webhook that would refuse its successor is never taken down", () => {
    const scene = one().add("web", ["a"], { kind: "StatefulSet" });
    const backend = { webhook: "guard.example.com", namespace: "apps", selector: { app: "web" } };
    scene.fleet.webhookBackends.push({
      ...backend,
      blocks: { namespaceSelector: {}, objectSelector: { matchLabels: { app: "other" } } },
    });
    expect(scene.verdict("web", { allowDowntime: ["apps/web"] })).toBe("evict");
    scene.fleet.webhookBackends.push({ ...backend, blocks: { namespaceSelector: {}, objectSelector: {} } });
    expect(scene.verdict("web", { allowDowntime: ["apps/web"] })).toMatch(/^admission-refused: .*guard.example.com/);
  });
});
