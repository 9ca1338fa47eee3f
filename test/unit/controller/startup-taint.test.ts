import { describe, expect, test } from "vitest";
import { decideOnNode } from "../../../sdk/kubearmor/injection/decision.ts";
import type { Pools } from "../../../sdk/kubearmor/injection/pools.ts";
import { STARTUP_TAINT_ANNOTATION } from "../../../sdk/kubearmor/injection/startup-taint.ts";
import { matchesNodeSelector } from "../../../sdk/fleet/node-match.ts";
import { anAgent, aNode, aPod } from "../../support/controller.ts";
import { type NodeSketch, NOW, type Sort, termsOf, world } from "./world.ts";

const KEY = "example.com/kubearmor";
const BATCH = { pool: "batch" };
const DECLARED: Pools = [{ nodeSelector: BATCH, enforcer: "apparmor" }];

const held = (sort: Sort, labels: object = BATCH): NodeSketch => ({
  sort,
  labels,
  spec: { taints: [{ key: KEY, effect: "NoSchedule" }] },
});

/** The controller learns the key from any agent. This one's node is not among the cluster's. */
function tainted(sketches: NodeSketch[], pools: Pools = []) {
  const made = world(sketches, "skip", pools);
  const agent = anAgent("elsewhere");
  agent.metadata.annotations = { [STARTUP_TAINT_ANNOTATION]: KEY };
  made.tracker.setAgent(agent);
  return made;
}

describe("a pod that waits for a node with the startup taint", () => {
  test.for<Sort>(["joining", "agentless", "unpullable", "numberedUnpullable", "broken", "apparmor"])(
    "is confined, and may go there once that is labelled, if the node is %s",
    (sort) => {
      const { admit, nodes } = tainted([held(sort)], DECLARED);
      for (const spec of [{}, { nodeSelector: BATCH }]) {
        const { outcome, pod } = admit(aPod(spec));
        expect(outcome).toBe("injected");
        const opened = aNode(nodes[0].metadata.name, "apparmor", { labels: BATCH });
        expect(matchesNodeSelector({ nodeSelectorTerms: termsOf(pod)! }, opened)).toBe(true);
      }
    },
  );

  test("is confined with no pool declared, once the node has named its enforcer", () => {
    expect(tainted([held("silent")]).admit(aPod()).outcome).toBe("injected");
  });

  test("gets no profile that could strand it, while the only node is of no known kind or will use BPF-LSM", () => {
    expect(tainted([held("joining")]).admit(aPod()).outcome).toBe("no-apparmor");
    const bpf: Pools = [{ nodeSelector: BATCH, enforcer: "bpf" }];
    expect(tainted([held("joining")], bpf).admit(aPod()).outcome).toBe("no-apparmor");
  });
});

test("held nodes, however many and however broken, cost other pods neither their profile nor a node", () => {
  const broken = (["agentless", "unpullable", "none"] as const).flatMap((sort) => Array(25).fill(held(sort)));
  const { outcome, pod } = tainted(["apparmor", ...broken]).admit(aPod());
  expect(outcome).toBe("injected");
  expect(termsOf(pod)).toEqual(termsOf(world(["apparmor"]).admit(aPod()).pod));
});

test("a pod that tolerates the taint is judged by what the node is now", () => {
  const { admit, context } = tainted([held("unpullable")], DECLARED);
  expect(admit(aPod({ tolerations: [{ operator: "Exists" }] })).outcome).toBe("agents-down");
  expect(decideOnNode(aPod(), "n0", context).outcome).toBe("agents-down");
});

test("a node counts as stranded after five minutes, or at once if it has no enforcer", () => {
  const { tracker, time, nodes } = tainted([
    held("joining"),
    held("agentless"),
    held("none"),
    held("apparmor"),
    "none",
  ]);
  for (const node of nodes) {
    tracker.setNode({ ...node, metadata: { ...node.metadata, creationTimestamp: new Date(NOW).toISOString() } });
  }
  const strandedAfter = (seconds: number) => {
    time.now += seconds * 1000;
    tracker.tick();
    return Object.fromEntries(tracker.stranded().map(({ node, reason }) => [node, reason]));
  };
  expect(strandedAfter(299)).toEqual({ n2: "no-enforcer" });
  expect(strandedAfter(1)).toEqual({ n0: "agent-down", n1: "no-agent", n2: "no-enforcer", n3: "not-removed" });
});

test("the key is an ordinary taint again once no agent removes it", () => {
  const { tracker, admit } = tainted([held("apparmor")]);
  tracker.setAgent(anAgent("elsewhere"));
  tracker.tick();
  expect([admit(aPod()).outcome, tracker.stranded()]).toEqual(["no-apparmor", []]);
});
