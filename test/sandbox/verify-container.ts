// Stands in for the program of `verify`'s throwaway pod, and answers as the node's simulated kernel would have it.
import { pause } from "../support/wait.ts";
import type { ContainerContext, ContainerRunner } from "./containers.ts";

const LABEL = "pulumi-kubearmor/verify";
const LOOK_MS = 25;
/** Longer than the simulated agent takes to unload a profile. On a busy machine a time could pass with no look in it. */
const DENIED_LOOKS = 18;

export const isVerifyPod = (pod: any): boolean => pod.metadata.labels?.[LABEL] !== undefined;

export const runVerifyContainer: ContainerRunner = (context) =>
  isVerifyPod(context.pod) && context.container.name === "verify" ? probe(context) : undefined;

async function probe(context: ContainerContext): Promise<void> {
  const { pod, node, env, signal, exit } = context;
  const started = Date.now();
  let hasPolicy = false;
  for (let denied = 0; denied++ < DENIED_LOOKS; await pause(LOOK_MS, signal)) {
    hasPolicy ||= await isBlockedByAPolicy(context);
    const label = node.kernel.label(pod) ?? "";
    if (env.ENFORCER === "apparmor" && !label.includes("kubearmor-")) return exit(1, `lost-profile ${label}`);
    if (!node.kernel.attempt(pod, { run: env.MARKED! }, hasPolicy)) continue;
    denied = 0;
    if (Date.now() > started + 1000 * Number(env.RULES_SECONDS)) return exit(1, "not-denied");
  }
}

async function isBlockedByAPolicy({ pod: { metadata }, env, api }: ContainerContext): Promise<boolean> {
  const path = `/apis/security.kubearmor.com/v1/namespaces/${metadata.namespace}/kubearmorpolicies`;
  const policies = await api.list(path).catch(() => []);
  return policies.some(
    ({ spec }: any) =>
      spec.action === "Block" &&
      spec.process?.matchPaths?.some((rule: any) => rule.path === env.MARKED) &&
      Object.entries(spec.selector?.matchLabels ?? {}).every(([key, value]) => metadata.labels[key] === value),
  );
}
