// One story on one node, under a process that tries a blocked binary ten times a second.
import { afterAll, beforeAll, describe, expect } from "vitest";
import { releaseOf } from "../../sdk/model/agent-rollout.ts";
import { runCommand } from "../support/command.ts";
import type { Stack } from "../support/pulumi.ts";
import { story } from "../support/story.ts";
import { lacksAgent, MARKED, NODE_NAME, PATIENCE_MS, startNode, tryToRun, type RealNode } from "./harness/index.ts";
import { agentPod, applyPolicy, blockPolicy, containerIds, INSTALL } from "./scenario.ts";
import { deployConfined, prober, probesOf, succeeds } from "./scenario.ts";

const STARTUP = { key: "example.com/kubearmor", effect: "NoSchedule" };
const DAEMON_SET = "/apis/apps/v1/namespaces/kubearmor/daemonsets/kubearmor";
/** Other names for the one image of the agent that the node has. */
const [GOOD, BAD] = ["mirror.test/kubearmor:good", "mirror.test/kubearmor:bad"];
/** Far shorter than an agent takes to start. */
const LONGEST_PAUSE_MS = 10_000;

/** The real agent, which exits a minute after its sidecar has seen it enforce. */
const FAULTY = '/KubeArmor/kubearmor "$@" & until [ -e /tmp/labelled ]; do sleep 1; done; sleep 60; exit 1';
const WITH_THE_FAULT = `({ type, props, opts }) => {
  if (type !== "kubernetes:apps/v1:DaemonSet") return undefined;
  const spec = pulumi.output(props.spec).apply((given) => {
    const spec = structuredClone(given);
    spec.template.spec.containers[0].command = ${JSON.stringify(["bash", "-c", FAULTY, "agent"])};
    return spec;
  });
  return { props: { ...props, spec }, opts };
}`;

function program(image?: string): string {
  const rollout = { soak: "10s", bake: image === BAD ? "5m" : "20s" };
  const images = { ...INSTALL.images, agent: image };
  const args = { ...INSTALL, hostPolicies: false, images, agent: { startupTaint: STARTUP.key, rollout } };
  return `import * as pulumi from "@pulumi/pulumi";
import { KubeArmor } from "pulumi-kubearmor";
new KubeArmor("armor", ${JSON.stringify(args)}, { transformations: [${image === BAD ? WITH_THE_FAULT : ""}] });`;
}

const agentOf = ({ spec }: any) => ({ image: spec.containers[0].image, command: spec.containers[0].command });

describe.skipIf(lacksAgent)("upgrades of the agent", () => {
  let node: RealNode;
  let stack: Stack;
  let pod: any;
  const test = story(3 * PATIENCE_MS);
  const command = (...words: string[]) => runCommand(...words, "--kubeconfig", node.kubeconfig);

  async function expectDeniedThroughout(): Promise<void> {
    const probes = await probesOf(pod);
    console.log(JSON.stringify(probes));
    expect(Object.keys(probes.outcomes)).toEqual(["denied"]);
    expect(probes.longestPause).toBeLessThan(LONGEST_PAUSE_MS);
    expect(containerIds(await node.pods("shop", "app=prober"))).toEqual(containerIds([pod]));
    expect(await tryToRun(pod, MARKED)).toBe("denied");
  }

  beforeAll(async () => {
    node = await startNode("apparmor");
    await node.apply([], "shop");
    stack = await node.stack({ program: program() });
  });
  afterAll(() => node?.stop());

  test("an install opens a node that joined with the startup taint", async () => {
    await node.api.patch(`/api/v1/nodes/${NODE_NAME}`, { spec: { taints: [STARTUP] } });
    await succeeds(stack.up());
    expect((await node.object()).spec.taints).toBeUndefined();
    await applyPolicy(node, blockPolicy([MARKED]));
    await deployConfined(node, "shop", [prober("prober")]);
    [pod] = await node.pods("shop", "app=prober");
    await expectDeniedThroughout();
  });

  test("a good one passes, and the binary is denied throughout", async () => {
    const { image } = agentOf(await agentPod(node));
    await node.vm.sh(`ctr -n k8s.io images tag ${image} ${GOOD} ${BAD}`);
    stack.setProgram(program(GOOD));
    console.log(await succeeds(stack.up()));
    expect(agentOf(await agentPod(node))).toEqual({ image: GOOD });
    expect(await succeeds(command("status", "--run", "agents"))).toMatch(/The run is complete\.\nNodes: 1 upgraded\./);
    await expectDeniedThroughout();
  });

  test("one whose agent exits a minute after it is up is reverted, and the binary is denied throughout", async () => {
    const good = await agentPod(node);
    stack.setProgram(program(BAD));
    const { code, output } = await stack.up();
    console.log(output);
    expect(code).not.toBe(0);
    expect(output).toContain(`The old agent is up again on 1 node (${NODE_NAME})`);

    const [back, { spec }] = [await agentPod(node), await node.api.get(DAEMON_SET)];
    expect(back.metadata.uid).not.toBe(good.metadata.uid);
    for (const each of [back, spec.template]) {
      expect([releaseOf(each), agentOf(each)]).toEqual([releaseOf(good), { image: GOOD }]);
    }
    const shown = await command("status");
    console.log(shown.output);
    expect(shown).toMatchObject({ code: 1, output: expect.stringContaining(`${NODE_NAME} (reverted)`) });
    await expectDeniedThroughout();
  });

  test("no later update brings it back, until it is resumed", async () => {
    const { uid } = (await agentPod(node)).metadata;
    const { code, output } = await stack.up("--refresh");
    expect([code === 0, output]).toEqual([false, expect.stringContaining("pulumi-kubearmor resume")]);
    expect(agentOf((await node.api.get(DAEMON_SET)).spec.template)).toEqual({ image: GOOD });
    expect((await agentPod(node)).metadata.uid).toBe(uid);
    await expectDeniedThroughout();
    expect(await succeeds(command("resume"))).toContain("tries it again, from its canaries");
    expect(await succeeds(command("pause"))).toContain("replaces no further agent");
  });
});
