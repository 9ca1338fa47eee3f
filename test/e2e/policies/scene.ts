import { policyDefinition } from "../../../components/objects/crds.ts";
import { policyKinds } from "../../../sdk/model/installation.ts";
import { AgentFeeds } from "../../sandbox/agent-feeds.ts";
import { AgentMonitor } from "../../sandbox/agent-monitor.ts";
import { type SandboxOptions, startSandbox, waitFor } from "../../sandbox/index.ts";

export const GROUP = "/apis/security.kubearmor.com/v1";

/** A sandbox with KubeArmor, its CRDs, and agents that serve their feeds. */
export async function startScene(options: SandboxOptions = {}) {
  const nodes = [
    { name: "aa", enforcer: "apparmor" as const },
    { name: "bpf", enforcer: "bpf" as const },
  ];
  const sandbox = await startSandbox({ nodes, ...options });
  const feeds = await new AgentFeeds(sandbox).start();
  const monitor = new AgentMonitor(sandbox, feeds);
  await sandbox.apply(policyKinds.map((kind) => policyDefinition(kind, "v1.7.4")));
  await sandbox.installKubeArmor();
  await waitFor("the CRDs", async () => (await sandbox.api.request("GET", `${GROUP}/kubearmorpolicies`)).code === 200);
  const stop = async () => {
    await feeds.stop();
    await sandbox.stop();
  };
  return { sandbox, feeds, monitor, stop };
}

export type Scene = Awaited<ReturnType<typeof startScene>>;

export const on = (node: string) => ({ pod: { nodeSelector: { "kubernetes.io/hostname": node } } });
