import { expect, test } from "vitest";
import { ClusterView } from "../../../sdk/kubearmor/controller/cluster-view.ts";
import { anAgent, aNode } from "../../support/controller.ts";
import { waitFor } from "../../support/wait.ts";
import { silenceLog } from "./silence.ts";
import { NOW, oneOf, requiring, type Sort, world } from "./world.ts";

function oneNode(sort: Sort) {
  const { tracker, time } = world([sort]);
  const fitnessAfter = (seconds: number) => {
    time.now += seconds * 1000;
    tracker.tick();
    return tracker.index.get("n0")?.fitness;
  };
  return { tracker, fitnessAfter };
}

test("a node is joining from the moment that its agent's pod is made, and down if no label comes", () => {
  const { tracker, fitnessAfter } = oneNode("agentless");
  expect(fitnessAfter(0)).toBe("unserved");
  const { metadata } = anAgent("n0");
  const spec = { containers: [], ...requiring({ matchFields: [oneOf("metadata.name", "n0")] }) };
  tracker.setAgent({ metadata: { ...metadata, creationTimestamp: new Date(NOW).toISOString() }, spec } as any);
  expect([fitnessAfter(299), fitnessAfter(1)]).toEqual(["joining", "down"]);
});

test("a label is believed while its agent turns Ready, and not for long after the agent has died", () => {
  const { tracker, fitnessAfter } = oneNode("apparmor");
  tracker.setAgent(anAgent("n0", NOW));
  expect([fitnessAfter(29), fitnessAfter(1)]).toEqual(["loads", "down"]);
});

test("the gap between two agents of a rollout does not make the cluster look mixed", () => {
  const { tracker, fitnessAfter } = oneNode("apparmor");
  tracker.deleteAgent("agent-n0");
  expect([fitnessAfter(29), fitnessAfter(1)]).toEqual(["down", "unserved"]);
  tracker.setAgent(anAgent("n0"));
  expect(fitnessAfter(0)).toBe("loads");
});

test("of two agents on a node either may go, and the other counts", () => {
  const { tracker, fitnessAfter } = oneNode("apparmor");
  const second = anAgent("n0");
  tracker.setAgent({ ...second, metadata: { ...second.metadata, uid: "second" } });
  tracker.deleteAgent("second");
  expect(fitnessAfter(60)).toBe("loads");
});

test("a pod that only wears the agent's label is no agent", () => {
  const { tracker, fitnessAfter } = oneNode("agentless");
  const pod = anAgent("n0");
  tracker.setAgent({ ...pod, metadata: { ...pod.metadata, ownerReferences: [] } });
  expect(fitnessAfter(0)).toBe("unserved");
});

test("a node that is registered anew under its name outlives the old one's deletion", () => {
  const { tracker, fitnessAfter } = oneNode("apparmor");
  const node = aNode("n0", "bpf");
  tracker.setNode({ ...node, metadata: { ...node.metadata, uid: "anew" } });
  tracker.deleteNode("node-n0");
  expect(fitnessAfter(0)).toBe("other");
});

test("when a watch is lost for good, nothing is known until everything has been read again", async () => {
  silenceLog();
  const watches: { handler: any; stopped: boolean }[] = [];
  const timers: (() => void)[] = [];
  const cluster: any = {
    async watch(_type, _query, handler) {
      const watch = watches[watches.push({ handler, stopped: false }) - 1]!;
      return () => (watch.stopped = true);
    },
  };
  const view = new ClusterView(cluster, { now: () => NOW, after: (_, callback) => (timers.push(callback), () => {}) });
  void view.follow();
  await waitFor("the first lists", () => view.known);
  watches[1]!.handler.fail(new Error("gone"));
  timers.pop()!();
  await waitFor("it to forget", () => !view.known);
  expect(watches.map(({ stopped }) => stopped)).toEqual([true, true, true, true]);
  timers.pop()!();
  await waitFor("the second lists", () => view.known);
  expect(watches).toHaveLength(8);
});
