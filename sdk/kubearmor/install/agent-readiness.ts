/** Waits for the agents of new DaemonSets, and says what keeps them if they do not come. */
import { failedToStart, stuckStarting } from "../../fleet/health/symptoms.ts";
import { conditionOf, controllerOf, isReady } from "../../fleet/pod.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { Controller, KubeObject, Node, Pod } from "../../model/kubernetes.ts";
import { command, excerpt, plural } from "../../model/wording.ts";
import { AGENTS, findAgents } from "../agents.ts";
import { nodeMeantFor } from "../injection/fitness.ts";
import { waitUntilClear } from "./obstacles.ts";
import type { Progress } from "./progress.ts";

export interface AgentsWait {
  namespace: string;
  readyTimeout: string;
  /** The names of the DaemonSets. */
  daemonSets: string[];
  /** Nodes that an upgrade has left as they were. Neither they nor nodes that are down are waited for. */
  skipped?: string[];
}

export async function awaitAgents(
  cluster: Cluster,
  { namespace, readyTimeout, daemonSets, skipped = [] }: AgentsWait,
  { log, signal }: Progress,
): Promise<void> {
  log.status("Waiting for the agents");
  const obstacle = async (): Promise<string | undefined> => {
    const installed = await findAgents(cluster);
    for (const name of daemonSets) {
      const daemonSet = installed.find(({ metadata }) => metadata.namespace === namespace && metadata.name === name);
      if (!daemonSet) return `the DaemonSet ${namespace}/${name} is missing; run pulumi up --refresh.`;
      const lack = hasAgents(daemonSet, 0) ? undefined : await describeLack(cluster, daemonSet, skipped);
      if (lack) return lack;
    }
    return undefined;
  };
  await waitUntilClear(obstacle, readyTimeout, signal);
}

/** All but the `excused`, and at least one if any is due. */
function hasAgents({ metadata, status = {} }: Controller, excused: number): boolean {
  const { observedGeneration, numberReady = 0, desiredNumberScheduled = 0 } = status;
  const due = Math.max(desiredNumberScheduled - excused, Math.min(desiredNumberScheduled, 1));
  return observedGeneration === metadata.generation && numberReady >= due;
}

async function describeLack(cluster: Cluster, daemonSet: Controller, skipped: string[]): Promise<string | undefined> {
  const { name, namespace = "", uid } = daemonSet.metadata;
  const { numberReady = 0, desiredNumberScheduled = 0 } = daemonSet.status ?? {};
  const lack = `the DaemonSet ${name} has ${numberReady} of ${plural(desiredNumberScheduled, "agent")} ready.`;
  const pods = await cluster.list<Pod>(RESOURCES.Pod, { ...AGENTS, namespace });
  const unready = pods.filter((each) => controllerOf(each)?.uid === uid && !isReady(each));
  const down = (await cluster.list<Node>(RESOURCES.Node)).filter((node) => !isReady(node));
  const excused = new Set([...skipped, ...down.map(({ metadata }) => metadata.name)]);
  const awaited = unready.filter((each) => !excused.has(nodeMeantFor(each) ?? ""));
  if (hasAgents(daemonSet, unready.length - awaited.length)) return undefined;
  const pod = awaited[0] ?? unready[0];
  const subject = pod ? ["pod", pod.metadata.name] : ["daemonset", name];
  const cause = pod ? symptom(pod) : await refusal(cluster, daemonSet);
  return `${lack} ${cause} See ${command("kubectl", "describe", "-n", namespace, ...subject)}.`;
}

function symptom(pod: Pod): string {
  const harm = failedToStart(pod) ?? stuckStarting(pod);
  if (harm) return harm.detail;
  const { name } = pod.metadata;
  if (pod.spec.nodeName) return `Its pod ${name} on node ${pod.spec.nodeName} is not Ready.`;
  return `Its pod ${name} has no node (${excerpt(conditionOf(pod, "PodScheduled")?.message ?? "Pending")}).`;
}

/** Unlike a Deployment, a DaemonSet tells only by events that its pods are refused. */
async function refusal(cluster: Cluster, { metadata: { namespace, uid } }: Controller): Promise<string> {
  const fieldSelector = `involvedObject.uid=${uid},reason=FailedCreate`;
  const events = await cluster.list<KubeObject & { message?: string }>(RESOURCES.Event, { namespace, fieldSelector });
  const message = events.at(-1)?.message;
  return message ? `Its pods are refused (${excerpt(message)}).` : "It has not yet made every pod.";
}
