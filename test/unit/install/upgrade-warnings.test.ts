import { describe, expect, test, vi } from "vitest";
import { replacedBy } from "../../../components/objects/agent-updates.ts";
import { agentArgs } from "../../../components/settings/agent.ts";
import { bpfGapWarning, lastGapWarning, looseProfilesWarning } from "../../../components/support/agent-warnings.ts";
import { readEarlierAgents } from "../../../sdk/kubearmor/install/earlier-agents.ts";
import { RECEIPT_ANNOTATION } from "../../../sdk/model/receipt.ts";
import { anAgent, aNode, aPod } from "../../support/controller.ts";
import { installObjects } from "../../support/install-objects.ts";

const node = (name: string, enforcer: string, labels = {}) =>
  aNode(name, enforcer, { labels: { "kubernetes.io/os": "linux", ...labels } });
const daemonSets = (args: object = {}): any[] => installObjects(args).filter(({ kind }) => kind === "DaemonSet");

describe("an upgrade from 0.2.0", () => {
  const nodes = [node("old", "apparmor"), node("done", "apparmor"), node("modern", "bpf")];
  const upgraded = anAgent("done");
  upgraded.metadata.annotations = { [RECEIPT_ANNOTATION]: "" };
  const agents = [anAgent("old"), upgraded, anAgent("modern")];
  const RELEASED = { spec: { template: { metadata: {} } } };

  async function found(daemonSet: any, pods: any[] = []) {
    const list = vi.fn(async (_type, _query, keep) => [...agents, ...pods].map(keep));
    return { nodes, earlier: await readEarlierAgents({ list } as any, [daemonSet]), reads: list.mock.calls.length };
  }

  const CAPABLE = { capabilities: { add: ["NET_BIND_SERVICE"] } };
  function running(name: string, securityContext: object, { profile = `kubearmor-shop-${name}-app`, on = "old" } = {}) {
    const annotations = { "container.apparmor.security.beta.kubernetes.io/app": `localhost/${profile}` };
    const ownerReferences = [
      { apiVersion: "apps/v1", kind: "ReplicaSet", name: `${name}-5d9c7b6f4`, controller: true },
    ];
    return aPod({ nodeName: on, containers: [{ name: "app", securityContext }] }, { annotations, ownerReferences });
  }

  test("names the AppArmor nodes whose agents will empty their rules, also when it is taken up again", async () => {
    const halfway = { ...daemonSets()[0], status: { updatedNumberScheduled: 1, currentNumberScheduled: 3 } };
    for (const daemonSet of [RELEASED, halfway]) {
      expect(lastGapWarning(agentArgs.parse({}), await found(daemonSet))).toContain(
        "one last time on the AppArmor nodes (old).",
      );
    }
  });

  test("does not call it the last gap if the agents are to go on unloading profiles", async () => {
    expect(lastGapWarning(agentArgs.parse({ unsafeUnloadProfiles: true }), await found(RELEASED))).toBeUndefined();
  });

  test("lists each workload that has the loose profile for a capability alone, and what its new pods lose", async () => {
    const pods = [
      running("web", CAPABLE),
      running("web", CAPABLE),
      running("vpn", { capabilities: { add: ["NET_ADMIN"] } }),
      running("plain", { capabilities: { add: [] } }),
      running("csi", { ...CAPABLE, privileged: true }),
      running("own", CAPABLE, { profile: "custom" }),
      running("renamed", CAPABLE, { profile: "kubearmor-shop_renamed_app_0f" }),
      running("elsewhere", CAPABLE, { on: "done" }),
      { ...running("finished", CAPABLE), status: { phase: "Succeeded" } },
    ];
    expect(looseProfilesWarning(await found(RELEASED, pods))).toMatch(
      /container: shop\/vpn and shop\/web\. Their running pods keep it.*may not mount.*`privileged: true`/,
    );
  });

  test("is not spoken of, and no pod is read, once it is over", async () => {
    const after = await found(daemonSets()[0], [running("web", CAPABLE)]);
    expect([lastGapWarning(agentArgs.parse({}), after), looseProfilesWarning(after), after.reads]).toEqual([
      undefined,
      undefined,
      0,
    ]);
  });
});

describe("the gap on BPF-LSM", () => {
  const nodes = [node("a", "apparmor"), node("b", "bpf"), node("g", "bpf", { pool: "gpu" })];
  const pool = (rest = {}) => ({ nodePools: [{ name: "gpu", nodeSelector: { pool: "gpu" }, ...rest }] });
  const warning = (from: object, to: object) => bpfGapWarning(replacedBy(daemonSets(to), daemonSets(from)), nodes);

  test.each<[string, object, object, string]>([
    ["a new version", { version: "v1.7.3" }, {}, "b and g"],
    ["a label that is taken off the pods", { agent: { podLabels: { team: "a" } } }, {}, "b and g"],
    ["a change to one pool", pool(), pool({ enforcer: "apparmor" }), "g"],
  ])("is announced for %s", (_, from, to, names) => {
    expect(warning(from, to)).toContain(`the BPF-LSM nodes (${names}).`);
  });

  test("is not announced by an update that keeps the agents' pods", () => {
    const others = [{}, { agent: { maxUnavailable: 3 } }, { defaultPosture: { file: "block" } }];
    expect(others.map((to) => warning({}, to))).toEqual(others.map(() => undefined));
  });
});
