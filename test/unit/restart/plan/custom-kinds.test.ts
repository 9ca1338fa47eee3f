// Owners that are named like built-in kinds, and pods that claim devices.
import { describe, expect, test } from "vitest";
import { makePlan } from "../../../../sdk/restart/plan/plan.ts";
import { Scene } from "./scene.ts";

const owned = (apiVersion: string, kind: string, name = "custom") => ({
  ownerReferences: [{ apiVersion, kind, name, uid: "custom", controller: true }],
});
const KRUISE = "apps.kruise.io/v1beta1";
const CONSENT = { allowOperatorOwned: ["apps/custom"], statefulSets: "skip", daemonSets: "skip" };

describe.each([
  [KRUISE, "StatefulSet"],
  [KRUISE, "DaemonSet"],
  ["batch.volcano.sh/v1alpha1", "Job"],
  ["example.com/v1", "Deployment"],
  ["example.com/v1", "Node"],
])("%s %s", (apiVersion, kind) => {
  const scene = new Scene({ a: "9", b: "9" }).add("pods", ["a", "b"], { metadata: owned(apiVersion, kind) });

  test("is left to its operator, whatever is allowed for the built-in kind", () => {
    expect(scene.verdict("custom")).toMatch(/^operator-owned: /);
  });

  test("is evicted once allowOperatorOwned names it, whatever is allowed for the built-in kind", () => {
    expect(scene.verdict("custom", CONSENT)).toBe("evict");
  });
});

test("a built-in workload is listed although a custom one has its kind and name", () => {
  const scene = new Scene({ a: "9", b: "9" })
    .add("logs", ["a", "b"], { kind: "DaemonSet" })
    .add("pods", ["a", "b"], { metadata: owned(KRUISE, "DaemonSet", "logs") });
  expect(makePlan(scene.situation()).workloads.get("apps/DaemonSet/logs")?.outcome).toBe("planned");
});

test.each(["a", "b"])("each pod of Kruise's DaemonSet is judged by its own node: %s is tainted", (tainted) => {
  const scene = new Scene({ a: "9", b: "9" });
  for (const node of ["a", "b"]) {
    const nodeSelectorTerms = [{ matchFields: [{ key: "metadata.name", operator: "In", values: [node] }] }];
    const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
    scene.add(`on-${node}`, [node], { spec: { affinity }, metadata: owned(KRUISE, "DaemonSet") });
  }
  expect(scene.verdict("custom", CONSENT)).toBe("evict");
  scene.node(tainted, { taints: [{ key: "gpu", effect: "NoSchedule" }] });
  expect(scene.verdict("custom", CONSENT)).toMatch(new RegExp(`^nowhere-to-go: .*node ${tainted} has the taint`));
});

describe("a pod that claims a device", () => {
  const spec = { resourceClaims: [{ name: "gpu", resourceClaimTemplateName: "gpu" }] };
  const training = (...nodes: string[]) => new Scene({ a: "9", b: "9", spare: "9" }).add("train", nodes, { spec });

  test("is not surged, since no second device may be free", () => {
    expect(training("a").verdict("train")).toMatch(/^needs-downtime: .*claim devices/);
    expect(training("a", "b").verdict("train", { prefer: "surge" })).toBe("evict");
    expect(training("a", "b").verdict("train", { stopFirst: ["apps/train"] })).toBe("recreate");
  });

  test("stays while its own node is closed, whatever room the others have", () => {
    const scene = training("a", "b").node("b", { unschedulable: true });
    expect(scene.verdict("train")).toMatch(/^nowhere-to-go: .*devices.*node b, which is cordoned/);
    expect(scene.verdict("train", { stopFirst: ["apps/train"] })).toMatch(/^nowhere-to-go: .*node b/);
  });

  test("stays while another pod waits for a device", () => {
    const status = { conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }] };
    const scene = training("a", "b").add("queued", [undefined], { spec, status });
    expect(scene.verdict("train")).toMatch(/^no-room: .*pod apps.queued-0 waits for a device/);
  });
});
