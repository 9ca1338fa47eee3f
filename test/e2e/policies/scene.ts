import { setTimeout as sleep } from "node:timers/promises";
import { policyDefinition } from "../../../components/objects/crds.ts";
import { policyKinds } from "../../../sdk/model/installation.ts";
import { AgentFeeds } from "../../sandbox/agent-feeds.ts";
import { type Act, AgentMonitor } from "../../sandbox/agent-monitor.ts";
import { LEAN_INSTALL, type SandboxOptions, startSandbox, waitFor } from "../../sandbox/index.ts";

export const GROUP = "/apis/security.kubearmor.com/v1";

/** A sandbox with KubeArmor, its CRDs, and agents that serve their feeds. With `sidecar`, they write receipts. */
export async function startScene({ sidecar, ...options }: SandboxOptions & { sidecar?: boolean } = {}) {
  const nodes = [
    { name: "aa", enforcer: "apparmor" as const },
    { name: "bpf", enforcer: "bpf" as const },
  ];
  const sandbox = await startSandbox({ nodes, ...options });
  const feeds = await new AgentFeeds(sandbox).start();
  const monitor = new AgentMonitor(sandbox, feeds);
  await sandbox.apply(policyKinds.map((kind) => policyDefinition(kind, "v1.7.4")));
  await sandbox.installKubeArmor({ ...LEAN_INSTALL, sidecar });
  for (const plural of ["kubearmorpolicies", "kubearmorclusterpolicies"]) {
    await waitFor(plural, async () => (await sandbox.api.request("GET", `${GROUP}/${plural}`)).code === 200);
  }
  const stop = async () => {
    await feeds.stop();
    await sandbox.stop();
  };
  return { sandbox, feeds, monitor, stop };
}

export type Scene = Awaited<ReturnType<typeof startScene>>;

export const on = (node: string) => ({ pod: { nodeSelector: { "kubernetes.io/hostname": node } } });

/** Whatever a rollout makes, or marks, in the cluster. */
export async function leftovers({ sandbox: { api } }: Pick<Scene, "sandbox">): Promise<string[]> {
  const paths = [
    `${GROUP}/kubearmorpolicies`,
    `${GROUP}/kubearmorclusterpolicies`,
    "/api/v1/namespaces",
    "/api/v1/pods",
    "/api/v1/configmaps",
  ];
  const objects = (await Promise.all(paths.map((path) => api.list(path)))).flat();
  const marks = /pulumi-kubearmor[/.](rollout|superseded|widened|none|run-record)/;
  return objects
    .filter(
      ({ metadata: { deletionTimestamp, labels, annotations }, spec }) =>
        !deletionTimestamp && marks.test(JSON.stringify([labels, annotations, spec?.selector])),
    )
    .map(({ metadata }) => metadata.name);
}

/** Keeps a pod doing something until the returned function is called. That resolves with whether each was permitted. */
export function keepDoing({ monitor }: Scene, pod: any, act: Act, onDenied?: () => unknown) {
  const results: boolean[] = [];
  let going = true;
  const done = (async () => {
    for (; going; await sleep(100)) {
      results.push(await monitor.act(pod, act));
      if (!results.at(-1)) await onDenied?.();
    }
  })();
  return async () => {
    going = false;
    await done;
    return results;
  };
}
