/** The proof on one node. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { RESOURCES, type Cluster, type ObjectRef, type ResourceType } from "../../../model/cluster.ts";
import { isApiError } from "../../../model/errors.ts";
import type { KubeObject, Node, Pod } from "../../../model/kubernetes.ts";
import { VERIFY_LABEL } from "../../../model/verification.ts";
import { excerpt } from "../../../model/wording.ts";
import { isReady } from "../../../fleet/pod.ts";
import {
  judgeRunning,
  judgeStopped,
  limitOf,
  overdue,
  stageOf,
  unproven,
  wouldNotStop,
  type Verdict,
} from "./judge.ts";
import { job, POLICY, policy } from "./objects.ts";
import type { Patience } from "./patience.ts";
import type { Sample } from "./samples.ts";
import type { AgentNodes } from "../../injection/nodes.ts";
import { gapsOf } from "../../injection/protection.ts";

export interface Trial {
  cluster: Cluster;
  nodes: AgentNodes;
  /** The Namespace in which it runs. */
  home: KubeObject;
  sample: Sample;
  patience: Patience;
  signal?: AbortSignal;
}

/** The Job's pod, as a watch last showed it. */
interface Seen {
  pod?: Pod;
  gone?: boolean;
  error?: Error;
}

/** How often `Seen` is looked at, which costs no request. */
const TICK = 50;

export const trialName = (): string => `kubearmor-verify-${randomUUID().slice(0, 8)}`;

export async function runTrial(trial: Trial): Promise<Verdict> {
  const { cluster, home, sample, patience } = trial;
  const namespace = home.metadata.name;
  const ref = { namespace, name: trialName() };
  const seen: Seen = {};
  let stopWatching: (() => void) | undefined;
  try {
    stopWatching = await cluster.watch<Pod>(
      RESOURCES.Pod,
      { namespace, labelSelector: `${VERIFY_LABEL}=${ref.name}` },
      { set: (pod) => (seen.pod = pod), delete: () => (seen.gone = true), fail: (error) => (seen.error = error) },
    );
    // The Job comes first, so that the policy never exists without the owner that takes it away.
    const owner = await createOnce(cluster, RESOURCES.Job, ref, job(home, ref.name, sample, patience));
    await createOnce(cluster, POLICY, ref, policy(owner.metadata));
    const answer = await awaitAnswer(trial, seen);
    if (answer !== "denied") return answer;
    await cluster.delete(RESOURCES.Job, ref);
    return await awaitStop(trial, seen);
  } catch (error) {
    if (!isApiError(error)) throw error;
    return unproven(`A request failed: ${excerpt(error.message)}.`);
  } finally {
    stopWatching?.();
    await Promise.allSettled([cluster.delete(RESOURCES.Job, ref), cluster.delete(POLICY, ref)]);
  }
}

/** A create that is sent twice meets its own first attempt. */
async function createOnce(cluster: Cluster, type: ResourceType, ref: ObjectRef, object: object): Promise<KubeObject> {
  try {
    return await cluster.create(type, object);
  } catch (error) {
    const existing = isApiError(error, 409) ? await cluster.get(type, ref) : undefined;
    if (!existing) throw error;
    return existing;
  }
}

async function tick({ signal }: Trial, seen: Seen): Promise<void> {
  await sleep(TICK, undefined, { signal });
  if (seen.error) throw seen.error;
}

async function awaitAnswer(trial: Trial, seen: Seen): Promise<Verdict | "denied"> {
  const { nodes, patience } = trial;
  let current = { stage: stageOf(undefined), since: performance.now() };
  for (; ; await tick(trial, seen)) {
    const answer = seen.pod && judgeRunning(seen.pod, gapsOf(seen.pod, nodes));
    if (answer) return answer;
    if (seen.gone) return unproven("Somebody deleted the pod before it had answered.");
    const stage = stageOf(seen.pod);
    if (stage !== current.stage) current = { stage, since: performance.now() };
    if (performance.now() > current.since + limitOf(stage, patience)) return overdue(stage, seen.pod, patience);
  }
}

async function awaitStop(trial: Trial, seen: Seen): Promise<Verdict> {
  const { cluster, sample, patience } = trial;
  const deadline = performance.now() + patience.stopping;
  while (!seen.gone && performance.now() < deadline) await tick(trial, seen);
  const last = seen.pod as Pod;
  // A watch can die silently, and a finalizer can keep a pod that has stopped.
  const pod = seen.gone ? undefined : await cluster.get<Pod>(RESOURCES.Pod, last.metadata);
  if (pod?.status?.phase !== "Running") return judgeStopped(pod ?? last);
  if (!pod.metadata.deletionTimestamp) return unproven("The pod was denied, but was not deleted along with its Job.");
  const [node] = await cluster.list<Node>(RESOURCES.Node, { fieldSelector: `metadata.name=${sample.node}` });
  return node && isReady(node) ? wouldNotStop(patience, sample.enforcer) : unproven("The node went down meanwhile.");
}
