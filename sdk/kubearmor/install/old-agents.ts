/** What must stay in the cluster for as long as agents of an earlier release run, or a revert may bring them back. */
import { controllerOf } from "../../fleet/pod.ts";
import { releaseOf } from "../../model/agent-rollout.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { SCRIPTS_APP } from "../../model/installation.ts";
import type { Controller, Pod, PodTemplate } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { AGENTS, findAgents, isHalfway } from "../agents.ts";
import type { UpgradeRequest } from "../upgrade/request.ts";
import { waitUntilClear } from "./obstacles.ts";

const CONTROLLER_TIMEOUT = "1m";

const listAgents = (cluster: Cluster, namespace: string): Promise<Pod[]> =>
  cluster.list<Pod>(RESOURCES.Pod, { ...AGENTS, namespace });

/**
 * Each release of the scripts has a ConfigMap of its own. This keeps those that an agent or its DaemonSet mounts. A
 * revert may need others, so call it only when no upgrade is under way.
 */
export async function removeUnusedScripts(cluster: Cluster, namespace: string): Promise<void> {
  const labelSelector = `${KUBEARMOR_APP_LABEL}=${SCRIPTS_APP}`;
  const [scripts, daemonSets, pods] = await Promise.all([
    cluster.list(RESOURCES.ConfigMap, { namespace, labelSelector }),
    findAgents(cluster),
    listAgents(cluster, namespace),
  ]);
  const users = [...pods, ...daemonSets.map(({ spec }) => spec.template)];
  const mounted = new Set(users.flatMap(({ spec }) => spec.volumes ?? []).map(({ configMap }) => configMap?.name));
  for (const { metadata } of scripts) {
    if (!mounted.has(metadata.name)) await cluster.delete(RESOURCES.ConfigMap, metadata);
  }
}

/**
 * The DaemonSets that count agents as outdated although each has the template's release, as when a transformation edits
 * the template after its digest was taken. No upgrade replaces those.
 */
export async function poolsChangedUnseen(cluster: Cluster, namespace: string): Promise<string[]> {
  let daemonSets: Controller[] = [];
  await waitUntilClear(async () => {
    daemonSets = await findAgents(cluster);
    const unseen = daemonSets.find(({ metadata, status }) => status?.observedGeneration !== metadata.generation);
    return unseen && `kube-controller-manager has not seen the DaemonSet ${unseen.metadata.name}.`;
  }, CONTROLLER_TIMEOUT);
  const pods = await listAgents(cluster, namespace);
  const hasOneRelease = ({ metadata, spec }: Controller): boolean =>
    pods.every((pod) => controllerOf(pod)?.uid !== metadata.uid || releaseOf(pod) === releaseOf(spec.template));
  return daemonSets.filter((each) => isHalfway(each) && hasOneRelease(each)).map(({ metadata }) => metadata.name);
}

function needsOf({ spec: { volumes = [], priorityClassName } }: PodTemplate): string[] {
  const secrets = volumes.flatMap(({ secret }) => (secret ? `the Secret ${secret.secretName}` : []));
  return priorityClassName ? [...secrets, `the PriorityClass ${priorityClassName}`] : secrets;
}

/** What some running agent needs in order to start, and the wanted templates do not. */
export async function neededByOldAgents(
  cluster: Cluster,
  { namespace, pools }: Pick<UpgradeRequest, "namespace" | "pools">,
): Promise<string[]> {
  const kept = pools.flatMap(({ template }) => needsOf(template));
  const needed = new Set((await listAgents(cluster, namespace)).flatMap(needsOf));
  return [...needed].filter((each) => !kept.includes(each));
}
