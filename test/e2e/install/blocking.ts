// A Block policy, and what the simulated kernel of an AppArmor node makes of it.
import { waitFor, type Sandbox } from "../../sandbox/index.ts";

export const APT = { run: "/usr/bin/apt" };

export function blockPolicy(name: string, matchLabels: object, { run } = APT, more: object = {}): object {
  const spec = { selector: { matchLabels }, process: { matchPaths: [{ path: run }] }, action: "Block", ...more };
  return { apiVersion: "security.kubearmor.com/v1", kind: "KubeArmorPolicy", metadata: { name }, spec };
}

export const mayRun = (sandbox: Sandbox, pod: any, act = APT): boolean =>
  sandbox.nodes.get(pod.spec.nodeName)!.kernel.permits(pod, act);

/** Resolves once the pod cannot run apt, under a policy that has the name of its app. */
export async function blockApt(sandbox: Sandbox, pod: any): Promise<void> {
  const { namespace, labels } = pod.metadata;
  await sandbox.apply(blockPolicy(labels.app, { app: labels.app }), namespace);
  await waitFor(`apt to be blocked in ${pod.metadata.name}`, () => !mayRun(sandbox, pod));
}

/** Whether the running pod could have run apt at any moment of `work`, however short. */
export function hasGap(sandbox: Sandbox, pod: any, work: () => Promise<unknown>): Promise<boolean> {
  return hasGapOn(sandbox, pod.spec.nodeName, () => [pod], work);
}

/** The same for pods that may not be there yet. */
export async function hasGapOn(sandbox: Sandbox, node: string, pods: () => any[], work: () => Promise<unknown>) {
  const { kernel, agent } = sandbox.nodes.get(node)!;
  const isOpen = (pod) => kernel.label(pod) !== undefined && mayRun(sandbox, pod);
  let gap = false;
  const unfollow = kernel.follow(() => (gap ||= pods().some(isOpen)));
  await work();
  await agent.idle;
  unfollow();
  return gap;
}
