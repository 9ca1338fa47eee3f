/** What the scenarios share: one Pulumi program, and the steps that both enforcers go through. */
import { expect } from "vitest";
import { podPath } from "../sandbox/api.ts";
import type { Exit } from "../support/processes.ts";
import { waitFor } from "../support/wait.ts";
import { application, ask, MARKED, NODE_IMAGE, NODE_NAME, PATIENCE_MS, tryToRun } from "./harness/index.ts";
import type { RealNode } from "./harness/index.ts";

export const HOST_MARKED = "/usr/local/bin/host-marked";

const HOST_POLICY = {
  kind: "KubeArmorHostPolicy",
  metadata: { name: "host" },
  rollout: false,
  spec: {
    nodeSelector: { matchLabels: { "kubernetes.io/hostname": NODE_NAME } },
    action: "Block",
    process: { matchPaths: [{ path: HOST_MARKED }] },
  },
};

/** One replica of the controller, since the node has one emulated processor. */
export const INSTALL = {
  images: { node: NODE_IMAGE },
  controller: { replicas: 1 },
  hostPolicies: true,
  readyTimeout: "20m",
};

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
new SecurityPolicy("block", ${JSON.stringify({ ...blockPolicy(blocked), rollout: false })}, { dependsOn: armor.crds });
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

/** What app/prober.go has seen. Times are in milliseconds, by the node's clock. */
export interface Probes {
  started: number;
  latest: number;
  longestPause: number;
  /** How many tries ended in "ran", in "denied" or in an error. */
  outcomes: Record<string, number>;
  gaps: { from: number; to: number; runs: number }[];
}

/** One replica, whose main process tries the marked binary first of all, and then ten times a second. */
export const prober = (name: string) =>
  application(name, { ...IN_SHOP, replicas: 1, container: { args: ["-probes", MARKED] } });

export const probesOf = (pod: any) => ask<Probes>(pod, "/probes");

/** A policy that Pulumi does not know of, so that it has no trial, and outlives `destroy`. */
export const applyPolicy = (node: RealNode, policy: object) =>
  node.apply([{ apiVersion: "security.kubearmor.com/v1", kind: "KubeArmorPolicy", ...policy }]);

/** The profile that the controller gave to a pod's first container. */
export const profileNameOf = ({ spec }: any): string =>
  spec.containers[0].securityContext.appArmorProfile.localhostProfile;

/** Has the agent go over a pod again. It gives no rules to one whose last update came before it knew its container. */
export const touch = (node: RealNode, pod: any) =>
  node.api.patch(podPath(pod), { metadata: { annotations: { touched: String(Date.now()) } } });

/** A busy emulated node can miss the webhook's timeout. A pod that is let in with no profile is replaced. */
export async function deployConfined(node: RealNode, namespace: string, workloads: any[]): Promise<void> {
  for (const workload of workloads) {
    await node.apply([workload], namespace);
    const allHaveOne = async () => {
      const pods = await node.pods(namespace, `app=${workload.metadata.name}`);
      const missed = pods.filter(({ spec }) => !spec.containers[0].securityContext?.appArmorProfile);
      for (const pod of missed) await node.remove(pod);
      return pods.length - missed.length === workload.spec.replicas;
    };
    await waitFor(`the pods of ${workload.metadata.name} to get a profile`, allHaveOne, PATIENCE_MS);
  }
  await node.deploy(namespace, workloads);
}
