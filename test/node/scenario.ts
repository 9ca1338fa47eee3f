/** What the scenarios share: one Pulumi program, and the steps that both enforcers go through. */
import { expect } from "vitest";
import type { Exit } from "../support/processes.ts";
import { NODE_IMAGE, NODE_NAME, PATIENCE_MS, tryToRun, type RealNode } from "./harness/index.ts";

export const HOST_MARKED = "/usr/local/bin/host-marked";

const HOST_POLICY = {
  kind: "KubeArmorHostPolicy",
  metadata: { name: "host" },
  spec: {
    nodeSelector: { matchLabels: { "kubernetes.io/hostname": NODE_NAME } },
    action: "Block",
    process: { matchPaths: [{ path: HOST_MARKED }] },
  },
};

/** One replica of the controller, since the node has one emulated processor. */
const INSTALL = { images: { node: NODE_IMAGE }, controller: { replicas: 1 }, hostPolicies: true, readyTimeout: "20m" };

/** Blocks these binaries in the namespace `shop`. */
export const blockPolicy = (blocked: string[]) => ({
  metadata: { name: "block", namespace: "shop" },
  spec: {
    selector: { matchLabels: { tier: "shop" } },
    action: "Block",
    process: { matchPaths: blocked.map((path) => ({ path })) },
  },
});

/** Installs KubeArmor with `args`, a host policy, and `blockPolicy`. */
export function program(args: object, blocked: string[]): string {
  return `import { KubeArmor, SecurityPolicy } from "pulumi-kubearmor";
const armor = new KubeArmor("armor", ${JSON.stringify({ ...INSTALL, verify: "off", ...args })});
new SecurityPolicy("block", ${JSON.stringify(blockPolicy(blocked))}, { dependsOn: armor.crds });
new SecurityPolicy("host", ${JSON.stringify(HOST_POLICY)}, { dependsOn: armor.crds });
export const { report, enforcers } = armor;`;
}

export const IN_SHOP = { labels: { tier: "shop" } };

export async function succeeds(command: Promise<Exit>): Promise<string> {
  const { code, output } = await command;
  expect(code, output).toBe(0);
  return output;
}

export const eventually = (read: () => unknown) => expect.poll(read, { timeout: PATIENCE_MS, interval: 3000 });

/** What each pod's main process gets when it runs this. */
export const outcomes = (pods: any[], ...command: string[]) =>
  Promise.all(pods.map((pod) => tryToRun(pod, ...command)));

/** They differ as soon as any container has started again. */
export const containerIds = (pods: any[]): string[] =>
  pods.map(({ status }) => status.containerStatuses[0].containerID).sort();

/** "ran" or "denied", in a shell on the node. */
export const runOnHost = async ({ vm }: RealNode) => (await vm.sh(`${HOST_MARKED} && echo ran || echo denied`)).trim();

export const agentPod = async (node: RealNode) => (await node.readyPods("kubearmor", "kubearmor-app=kubearmor", 1))[0];

/** Resolves with the old agent's pod gone, before the new one is Ready. */
export async function stopAgent(node: RealNode): Promise<void> {
  await node.remove(await agentPod(node));
}
