import { describe, expect, test } from "vitest";
import { agentArgs } from "../../../components/settings/agent.ts";
import { taintChangeWarnings } from "../../../components/support/startup-taint.ts";
import { tolerates } from "../../../sdk/fleet/node-match.ts";
import { judgeNewPods } from "../../../sdk/kubearmor/coverage/new-pods.ts";
import { AgentNodes } from "../../../sdk/kubearmor/injection/nodes.ts";
import { describeHolds } from "../../../sdk/kubearmor/injection/startup-taint.ts";
import { chooseSamples } from "../../../sdk/kubearmor/install/verify/samples.ts";
import { anAgent, aNode } from "../../support/controller.ts";
import { installObjects } from "../../support/install-objects.ts";
import { fleetOf } from "../policies/fixtures.ts";

const KEY = "example.com/kubearmor";
const READY = { conditions: [{ type: "Ready", status: "True" }] };

const daemonSetOf = (agent: object): any => installObjects({ agent }).find(({ kind }) => kind === "DaemonSet");
const held = (name: string, enforcer?: string): any =>
  aNode(name, enforcer, { spec: { taints: [{ key: KEY, effect: "NoSchedule" }] }, status: READY });

describe("the argument", () => {
  const problemWith = (startupTaint: string) => agentArgs.safeParse({ startupTaint }).error?.issues[0]?.message;

  test.for([KEY, "kubearmor", "startup-taint.cluster-autoscaler.kubernetes.io/kubearmor", "readiness.k8s.io/armor"])(
    "may be %s",
    (key) => expect(problemWith(key)).toBeUndefined(),
  );

  test.for(["", `${KEY}:NoSchedule`, `${KEY}=true`, "a/b/c", 'a" || true || "', "x".repeat(64), "a..b/c"])(
    "may not be %j, which is no key",
    (key) => expect(problemWith(key)).toContain("expected the key alone"),
  );

  test.for([
    "node.kubernetes.io/not-ready",
    "node-role.kubernetes.io/control-plane",
    "karpenter.sh/unregistered",
    "ToBeDeletedByClusterAutoscaler",
  ])("may not be %s, which others rely on", (key) => expect(problemWith(key)).toContain("a key of your own"));

  test("is tolerated by the agent, with any value and effect, besides what tolerations names", () => {
    const own = { key: "gpu", operator: "Exists" };
    const { tolerations } = daemonSetOf({ startupTaint: KEY, tolerations: [own] }).spec.template.spec;
    const taints = [{ key: KEY, value: "true", effect: "NoExecute" }, { key: "gpu" }, { key: "other" }];
    expect(taints.map((taint) => tolerates(tolerations, taint as any))).toEqual([true, true, false]);
  });
});

describe("the preview", () => {
  const nodes = [held("new"), aNode("old", "apparmor")];
  const warnings = (from: string | undefined, to: string | undefined) =>
    taintChangeWarnings(to, { nodes, agents: [daemonSetOf({ startupTaint: from })] });

  test("names the nodes that have the taint already, when the argument is first given", () => {
    expect(warnings(undefined, KEY)).toEqual([expect.stringContaining(`The taint ${KEY} is on new already`)]);
  });

  test.for([undefined, "another"])("says that node groups must drop the taint, when the argument becomes %s", (to) => {
    expect(warnings(KEY, to)).toEqual([expect.stringMatching(/out of your node groups.*takes it off new, whether/)]);
  });

  test("has nothing to say while the argument stays", () => {
    expect([warnings(KEY, KEY), warnings(undefined, undefined)]).toEqual([[], []]);
  });
});

describe("beside nodes that enforce, a node that keeps the taint", () => {
  function scene(): AgentNodes {
    const fleet = fleetOf({});
    const daemonSet = daemonSetOf({ startupTaint: KEY });
    fleet.set("DaemonSet", { ...daemonSet, metadata: { ...daemonSet.metadata, uid: "agents" } });
    for (const node of [held("outside"), held("crashing", "pending"), held("bare", "none")]) fleet.set("Node", node);
    for (const agent of [anAgent("crashing", 0), anAgent("bare")]) fleet.set("Pod", agent);
    return new AgentNodes(fleet);
  }

  test("is named, with the cause", () => {
    expect(describeHolds(scene().holds(Date.now()))).toEqual([
      expect.stringContaining(`${KEY} keeps workloads off outside. No agent runs there.`),
      expect.stringContaining("off crashing. The agent has not come up there."),
      expect.stringContaining("off bare. The agent has no enforcer there."),
    ]);
  });

  test("does not hold up a restart, as one without the taint does", () => {
    const nodes = scene();
    expect(nodes.trouble()).toBeUndefined();
    nodes.fleet.set("Node", aNode("crashing", "pending", { status: READY }));
    expect(nodes.trouble()).toContain("not Ready on node crashing");
  });

  test("is not a place where new pods would start unconfined", async () => {
    const nodes = scene();
    nodes.fleet.set("Node", { ...nodes.node("aa")!, status: {} });
    const verdict = await judgeNewPods(undefined as never, { nodes, installed: { forbidden: [] } });
    expect(verdict).toEqual({ confined: true, detail: "BPF-LSM needs no webhook." });
  });

  test("is named by verify, which tries nothing there", () => {
    const nodes = scene();
    for (const pod of nodes.fleet.all("Pod")) pod.spec.containers = [{ name: "kubearmor", image: "agent" }];
    const { samples, notes } = chooseSamples(nodes);
    expect(samples.map(({ node }) => node)).toEqual(["aa", "bpf"]);
    expect(notes).toEqual(expect.arrayContaining([expect.stringContaining("keeps workloads off crashing")]));
  });
});
