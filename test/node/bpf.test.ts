import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { verify } from "../../sdk/index.ts";
import { application, lacksAgent, MARKED, NODE_NAME, OTHER, startNode, type RealNode } from "./harness/index.ts";
import { agentPod, containerIds, eventually, HOST_MARKED, IN_SHOP, outcomes, program } from "./scenario.ts";
import { prober, probesOf, runOnHost, stopAgent, succeeds } from "./scenario.ts";

const REPLICAS = 3;
const each = (outcome: string) => Array(REPLICAS).fill(outcome);

describe.skipIf(lacksAgent)("on BPF-LSM", () => {
  let node: RealNode;
  let pods: any[];
  const web = () => node.readyPods("shop", "app=web", REPLICAS);

  beforeAll(async () => {
    node = await startNode("bpf");
    await node.vm.sh(`cp /usr/bin/true ${HOST_MARKED}`);
    await node.deploy("shop", [application("web", { ...IN_SHOP, replicas: REPLICAS })]);
    pods = await web();
  });
  afterAll(() => node?.stop());

  test("up denies the marked binary to every replica, and restarts none", async () => {
    expect(await outcomes(pods, MARKED)).toEqual(each("ran"));
    const stack = await node.stack({ program: program({ restart: {} }, [MARKED]) });
    await succeeds(stack.up());
    expect((await stack.outputs()).enforcers).toEqual({ [NODE_NAME]: "bpf" });
    await eventually(() => outcomes(pods, MARKED)).toEqual(each("denied"));
    expect(await outcomes(pods, OTHER)).toEqual(each("ran"));
    expect(containerIds(await web())).toEqual(containerIds(pods));
  });

  test("verify passes", async () => {
    const proof = await verify({ kubeconfig: node.kubeconfig, timeout: "10m" });
    expect(proof.outcome, JSON.stringify(proof)).toBe("passed");
  });

  test("a cluster policy comes and goes for every replica while a namespaced one keeps changing", async () => {
    const group = "/apis/security.kubearmor.com/v1";
    const selector = { matchExpressions: [{ key: "namespace", operator: "In", values: ["shop"] }] };
    const policy = {
      apiVersion: "security.kubearmor.com/v1",
      kind: "KubeArmorClusterPolicy",
      metadata: { name: "wide" },
    };
    const spec = { selector, action: "Block", process: { matchPaths: [{ path: OTHER }] } };
    let turn = 0;
    const touch = async () => {
      for (let left = 10; left > 0; left--) {
        const metadata = { annotations: { turn: String(++turn) } };
        await node.api.patch(`${group}/namespaces/shop/kubearmorpolicies/block`, { metadata });
      }
    };
    const amidChanges = async (write: () => Promise<unknown>) => (await touch(), Promise.all([write(), touch()]));
    for (let round = 0; round < 3; round++) {
      await amidChanges(() => node.api.post(`${group}/kubearmorclusterpolicies`, { ...policy, spec }));
      await eventually(() => outcomes(pods, OTHER)).toEqual(each("denied"));
      await amidChanges(() => node.api.delete(`${group}/kubearmorclusterpolicies/wide`));
      await eventually(() => outcomes(pods, OTHER)).toEqual(each("ran"));
    }
  });

  test("a restart of the agent leaves a gap, after which every replica and the host are denied again", async () => {
    await node.deploy("shop", [prober("prober")]);
    const [probing] = await node.pods("shop", "app=prober");
    await eventually(() => outcomes([probing], MARKED)).toEqual(["denied"]);
    await eventually(() => runOnHost(node)).toBe("denied");
    const first = (await probesOf(probing)).gaps;

    await stopAgent(node);
    const agent = await agentPod(node);
    await eventually(() => outcomes([...pods, probing], MARKED)).toEqual([...each("denied"), "denied"]);
    await eventually(() => runOnHost(node)).toBe("denied");

    // Its programs go with it, as the manual warns.
    const { gaps } = await probesOf(probing);
    expect(gaps.length).toBeGreaterThan(first.length);
    const [from, to] = [gaps[first.length]!.from, gaps.at(-1)!.to];
    const started = agent.status.containerStatuses.find(({ name }: any) => name === "kubearmor").state.running
      .startedAt;
    const steps = { created: Date.parse(agent.metadata.creationTimestamp), started: Date.parse(started), denied: to };
    console.log(
      "A new pod's gap, in seconds:",
      first.map((gap) => (gap.to - gap.from) / 1000),
    );
    console.log(
      "Seconds into the restart's gap:",
      Object.entries(steps).map(([step, at]) => [step, (at - from) / 1000]),
    );
  });
});
