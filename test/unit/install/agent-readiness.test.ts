import { describe, expect, test, vi } from "vitest";
import { awaitAgents } from "../../../sdk/kubearmor/install/agent-readiness.ts";
import {
  neededByOldAgents,
  poolsChangedUnseen,
  removeUnusedScripts,
} from "../../../sdk/kubearmor/install/old-agents.ts";
import { RELEASE_ANNOTATION } from "../../../sdk/model/agent-rollout.ts";

const namespace = "kubearmor";
const template = (release: string, spec = {}) => ({
  metadata: { annotations: { [RELEASE_ANNOTATION]: release } },
  spec: { containers: [], volumes: [{ name: "scripts", configMap: { name: `scripts-${release}` } }], ...spec },
});
const daemonSet = (status: object) => ({
  metadata: { name: "kubearmor", namespace, uid: "set", generation: 2 },
  spec: { template: template("new") },
  status: { observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, ...status },
});
function agent(release: string, spec: object = { nodeName: "node-1" }, status = {}) {
  const own = template(release, spec);
  const ownerReferences = [{ uid: "set", controller: true }];
  return { ...own, metadata: { ...own.metadata, name: "agent", ownerReferences }, status };
}
const holding = (objects: Record<string, object[]>): any => ({
  list: async ({ kind }) => objects[kind] ?? [],
  delete: vi.fn(),
});

describe("the wait for a new DaemonSet", () => {
  const wait = (objects, skipped?: string[]) =>
    awaitAgents(holding(objects), { namespace, readyTimeout: "0s", daemonSets: ["kubearmor"], skipped }, {
      log: { status() {} },
    } as any);
  const waiting = (reason: string, message?: string) =>
    agent("new", undefined, {
      containerStatuses: [{ name: "kubearmor", restartCount: 0, state: { waiting: { reason, message } } }],
    });
  const unplaced = agent("new", {}, { conditions: [{ type: "PodScheduled", message: "Too many pods" }] });

  test("ends once every agent is ready", async () => {
    await expect(wait({ DaemonSet: [daemonSet({ numberReady: 2 })] })).resolves.toBeUndefined();
  });

  test("passes over a node that is down or that an upgrade skipped, but not over all nodes", async () => {
    const Node = [{ metadata: { name: "node-1" }, status: { conditions: [{ type: "Ready", status: "Unknown" }] } }];
    const objects = { DaemonSet: [daemonSet({ numberReady: 1 })], Pod: [agent("old")] };
    await expect(wait({ ...objects, Node })).resolves.toBeUndefined();
    await expect(wait(objects, ["node-1"])).resolves.toBeUndefined();
    await expect(wait(objects, ["node-2"])).rejects.toThrow("node-1 is not Ready");
    const alone = daemonSet({ numberReady: 0, desiredNumberScheduled: 1 });
    await expect(wait({ ...objects, Node, DaemonSet: [alone] })).rejects.toThrow("node-1 is not Ready");
  });

  test("does not take a status from before the controller saw it, or a missing one, for readiness", async () => {
    const unseen = daemonSet({ observedGeneration: 1, numberReady: 0, desiredNumberScheduled: 0 });
    await expect(wait({ DaemonSet: [unseen] })).rejects.toThrow("Gave up");
    await expect(wait({})).rejects.toThrow("kubearmor/kubearmor is missing");
  });

  test.each([
    [{ Pod: [waiting("ImagePullBackOff", "no such tag")] }, /node-1 cannot start .*ImagePullBackOff: no such tag/],
    [{ Pod: [waiting("CrashLoopBackOff")] }, /node-1 crashed \(container kubearmor/],
    [{ Pod: [unplaced] }, /has no node \(Too many pods\)/],
    [{ Event: [{ message: "violates PodSecurity" }] }, /refused \(violates PodSecurity\).*daemonset kubearmor/],
  ])("names the cause when it gives up (%#)", async (objects, cause) => {
    await expect(wait({ DaemonSet: [daemonSet({ numberReady: 1 })], ...objects })).rejects.toThrow(cause);
  });
});

test("only the scripts that neither an agent nor a template mounts are removed", async () => {
  const ConfigMap = ["oldest", "old", "new"].map((release) => ({ metadata: { name: `scripts-${release}` } }));
  const cluster = holding({ ConfigMap, DaemonSet: [daemonSet({})], Pod: [agent("old")] });
  await removeUnusedScripts(cluster, namespace);
  expect(cluster.delete.mock.calls.map(([, { name }]) => name)).toEqual(["scripts-oldest"]);
});

test("a Secret or a class that only the old agents name is still needed", async () => {
  const volumes = [{ name: "tls", secret: { secretName: "ca" } }];
  const cluster = holding({ Pod: [agent("old", { volumes, priorityClassName: "ours" })] });
  const needed = (spec: object) =>
    neededByOldAgents(cluster, { namespace, pools: [{ name: "kubearmor", template: template("new", spec) }] });
  expect(await needed({})).toEqual(["the Secret ca", "the PriorityClass ours"]);
  expect(await needed({ volumes, priorityClassName: "ours" })).toEqual([]);
});

test("a template that changed under one release is told from an agent that an upgrade left", async () => {
  const unseen = (updatedNumberScheduled: number, release: string) =>
    poolsChangedUnseen(
      holding({ DaemonSet: [daemonSet({ updatedNumberScheduled })], Pod: [agent(release)] }),
      namespace,
    );
  expect([await unseen(0, "new"), await unseen(1, "old"), await unseen(2, "new")]).toEqual([["kubearmor"], [], []]);
});
