// One story on one node. It starts with the cure switched off, since a check that cannot see the gap is worthless.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { enforcerState, kernelReport, podKey } from "../../sdk/model/enforcer.ts";
import { policyKey, profileKey, receiptOf } from "../../sdk/model/receipt.ts";
import { podPath } from "../sandbox/api.ts";
import type { Stack } from "../support/pulumi.ts";
import { lacksAgent, MARKED, OTHER, profileOf, startNode, tryToRun, type RealNode } from "./harness/index.ts";
import { agentPod, applyPolicy, blockPolicy, containerIds, eventually, INSTALL, prober, probesOf } from "./scenario.ts";
import { deployConfined, profileNameOf, stopAgent, succeeds, touch, type Probes } from "./scenario.ts";

/** Far shorter than an agent takes to start. */
const LONGEST_PAUSE_MS = 10_000;

/** The agent loads its own profiles from the node's folder, as in 0.2.0. It still cannot unload them. */
const WITHOUT_THE_CURE = `({ type, props, opts }) => {
  if (type !== "kubernetes:apps/v1:DaemonSet") return undefined;
  const spec = pulumi.output(props.spec).apply((given) => {
    const spec = structuredClone(given);
    const { initContainers, containers, volumes } = spec.template.spec;
    const variables = [...initContainers, ...containers].flatMap(({ env }) => env);
    for (const each of variables) if (each.name === "PROFILE_WRITER") each.value = "agent";
    const { name } = volumes.find(({ hostPath }) => hostPath?.path === "/etc/apparmor.d");
    const [agent] = containers;
    agent.volumeMounts = agent.volumeMounts.filter(({ mountPath }) => !mountPath.startsWith("/etc/apparmor.d"));
    agent.volumeMounts.push({ name, mountPath: "/etc/apparmor.d" });
    return spec;
  });
  return { props: { ...props, spec }, opts };
}`;

// A rolling update replaces the agent for a change that only a transformation makes, too.
const program = (agent: object, transformation = "") => `import * as pulumi from "@pulumi/pulumi";
import { KubeArmor } from "pulumi-kubearmor";
new KubeArmor("armor", ${JSON.stringify({ ...INSTALL, verify: "off", agent: { ...agent, rollout: false } })}, { transformations: [${transformation}] });`;

const POLICIES = "/apis/security.kubearmor.com/v1/namespaces/shop/kubearmorpolicies";

const runsIn = ({ outcomes }: Probes) => outcomes.ran ?? 0;

describe.skipIf(lacksAgent)("a process that tries a blocked binary ten times a second", () => {
  let node: RealNode;
  let stack: Stack;
  let pod: any;
  const nodesProfiles = () => node.vm.sh("cat /sys/kernel/security/apparmor/profiles; ls /etc/apparmor.d");

  /** Waits until the agent has gone over the pod, after which it would change its profile no more. */
  async function agentHasSeenThePod(): Promise<void> {
    const agent = await agentPod(node);
    await eventually(async () => {
      await touch(node, pod);
      return node.log(agent, "kubearmor");
    }).toContain(`security rule(s) to shop/${pod.metadata.name}/`);
  }

  /** How often the binary has run since `before`, once the kernel is seen to deny it. */
  async function runsSince(before: number): Promise<number> {
    await agentHasSeenThePod();
    await eventually(() => tryToRun(pod, MARKED)).toBe("denied");
    const probes = await probesOf(pod);
    console.log(JSON.stringify(probes));
    expect(containerIds(await node.pods("shop", `app=${pod.metadata.labels.app}`))).toEqual(containerIds([pod]));
    expect(probes.outcomes.denied).toBeGreaterThan(0);
    expect(probes.longestPause).toBeLessThan(LONGEST_PAUSE_MS);
    return runsIn(probes) - before;
  }

  async function runsAcross(disturb: () => Promise<unknown>): Promise<number> {
    const before = runsIn(await probesOf(pod));
    await disturb();
    return runsSince(before);
  }

  async function runsOfFirstPod(name: string): Promise<number> {
    await deployConfined(node, "shop", [prober(name)]);
    [pod] = await node.pods("shop", `app=${name}`);
    return runsSince(0);
  }

  /** Sends SIGKILL to containers of the agent's pod, and does `meanwhile` before the kubelet can start them again. */
  async function kill(names: string[], meanwhile = async () => {}): Promise<void> {
    const agent = await agentPod(node);
    const idsIn = ({ status }: any): string[] =>
      status.containerStatuses.flatMap(({ name, containerID }: any) => (names.includes(name) ? containerID : []));
    const killed = idsIn(agent);
    expect(killed).toHaveLength(names.length);
    await node.vm.sh("systemctl stop kubelet");
    try {
      for (const id of killed) await node.vm.sh(`ctr -n k8s.io task kill -s SIGKILL ${id.split("//")[1]}`);
      await meanwhile();
    } finally {
      await node.vm.sh("systemctl start kubelet");
    }
    await eventually(async () => idsIn(await node.api.get(podPath(agent))).filter((id) => killed.includes(id))).toEqual(
      [],
    );
  }

  async function upgrade(agent: object): Promise<void> {
    const { uid } = (await agentPod(node)).metadata;
    stack.setProgram(program(agent));
    await succeeds(stack.up());
    expect((await agentPod(node)).metadata.uid).not.toBe(uid);
  }

  beforeAll(async () => {
    node = await startNode("apparmor");
    await node.apply([], "shop");
    stack = await node.stack({ program: program({}, WITHOUT_THE_CURE) });
    await succeeds(stack.up());
    await applyPolicy(node, blockPolicy([MARKED]));
  });
  afterAll(() => node?.stop());

  describe("where the agent loads its own profiles", () => {
    test("runs it in a workload's first pod", async () => {
      expect(await runsOfFirstPod("early")).toBeGreaterThan(0);
    });

    test("runs it across a restart of the agent", async () => {
      expect(await runsAcross(() => stopAgent(node))).toBeGreaterThan(0);
    });

    test("is denied under the same profile once the sidecar has taken over", async () => {
      await runsAcross(() => upgrade({}));
      expect(await profileOf(pod)).toBe(`${profileNameOf(pod)} (enforce)`);
    });
  });

  test("a profile that no pod uses any more goes", async () => {
    expect(await nodesProfiles()).toContain(profileNameOf(pod));
    await node.api.delete("/apis/apps/v1/namespaces/shop/deployments/early");
    await eventually(nodesProfiles).not.toContain(profileNameOf(pod));
  });

  test("never runs it in a workload's first pod", async () => {
    expect(await runsOfFirstPod("late")).toBe(0);
  });

  test("the node's receipt has the policy, and the kernel's denial", async () => {
    const { metadata } = await node.api.get(`${POLICIES}/block`);
    const profile = profileKey(profileNameOf(pod));
    await eventually(async () => receiptOf(await agentPod(node))).toMatchObject({
      policies: [policyKey(metadata)],
      groups: [{ policies: "1", profiles: [profile] }],
      passedThrough: [],
      seen: [podKey(pod.metadata.uid)],
      denials: expect.arrayContaining([expect.objectContaining({ profile, operation: "exec", resource: MARKED })]),
    });
  });

  test("never runs it across a kill of the agent, while another policy comes and goes", async () => {
    const comesAndGoes = async () => {
      await applyPolicy(node, { ...blockPolicy([OTHER]), metadata: { name: "other", namespace: "shop" } });
      await eventually(() => tryToRun(pod, OTHER)).toBe("denied");
      await node.api.delete(`${POLICIES}/other`);
      await eventually(() => tryToRun(pod, OTHER)).toBe("ran");
    };
    expect(await runsAcross(() => kill(["kubearmor"], comesAndGoes))).toBe(0);
  });

  test("never runs it across a kill of the agent and the sidecar", async () => {
    expect(await runsAcross(() => kill(["kubearmor", "labeller"]))).toBe(0);
  });

  test("never runs it across a restart of the agent's pod", async () => {
    expect(await runsAcross(() => stopAgent(node))).toBe(0);
  });

  test("never runs it across an upgrade", async () => {
    expect(await runsAcross(() => upgrade({ podAnnotations: { upgraded: "yes" } }))).toBe(0);
  });

  test("never runs it after a reboot", async () => {
    const { started } = await probesOf(pod);
    const agents = containerIds([await agentPod(node)]);
    await node.vm.reboot();
    await eventually(async () => containerIds([await agentPod(node)])).not.toEqual(agents);
    await eventually(async () => {
      [pod] = await node.readyPods("shop", "app=late", 1);
      return probesOf(pod).then(
        (probes) => probes.started,
        () => 0,
      );
    }).toBeGreaterThan(started);
    // No container has come and gone unseen.
    expect(pod.status.containerStatuses[0].restartCount).toBe(1);
    expect(await runsSince(0)).toBe(0);
  });

  test("runs it after destroy, although the policy is still there, and can be stopped", async () => {
    await succeeds(stack.destroy());
    await node.api.get(`${POLICIES}/block`);
    expect([await tryToRun(pod, MARKED), await profileOf(pod)]).toEqual(["ran", `${profileNameOf(pod)} (enforce)`]);
    expect(runsIn(await probesOf(pod))).toBeGreaterThan(0);
    expect([enforcerState(await node.object()), kernelReport(await node.object())]).toEqual([undefined, undefined]);
    await node.remove(pod);
  });
});
