/** The proof on one node. */
import { setTimeout as sleep } from "node:timers/promises";
import { isReady } from "../../../fleet/pod.ts";
import { createOnce, throwawayName, withThrowawayJob } from "../../../fleet/throwaway.ts";
import { systemClock } from "../../../model/clock.ts";
import { RESOURCES, type Cluster } from "../../../model/cluster.ts";
import { isApiError } from "../../../model/errors.ts";
import type { KubeObject, Node, Pod } from "../../../model/kubernetes.ts";
import { policyType } from "../../../model/security-policy/flatten.ts";
import { VERIFY_LABEL } from "../../../model/verification.ts";
import { excerpt } from "../../../model/wording.ts";
import type { AgentNodes } from "../../injection/nodes.ts";
import { gapsOf } from "../../injection/protection.ts";
import { judgeRunning, judgeStopped, overdue, stageOf, unproven, wouldNotStop, type Verdict } from "./judge.ts";
import { podTemplate, policy } from "./objects.ts";
import { awaitReceipt } from "./receipt.ts";
import type { Sample } from "./samples.ts";
import type { Timeouts } from "./timeouts.ts";

export interface ProofRun {
  cluster: Cluster;
  nodes: AgentNodes;
  /** The Namespace in which it runs. */
  home: KubeObject;
  sample: Sample;
  timeouts: Timeouts;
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

const POLICY = policyType("KubeArmorPolicy");

export async function runProof(run: ProofRun): Promise<Verdict> {
  const { cluster, nodes, home, sample, timeouts } = run;
  const [namespace, name] = [home.metadata.name, throwawayName("kubearmor-verify")];
  const metadata = { namespace, name, labels: { [VERIFY_LABEL]: name } };
  const lifetime = timeouts.placing + timeouts.starting + timeouts.answering + timeouts.receipt + timeouts.stopping;
  const seen: Seen = {};
  let stopWatching: (() => void) | undefined;
  try {
    stopWatching = await cluster.watch<Pod>(
      RESOURCES.Pod,
      { namespace, labelSelector: `${VERIFY_LABEL}=${name}` },
      { set: (pod) => (seen.pod = pod), delete: () => (seen.gone = true), fail: (error) => (seen.error = error) },
    );
    const template = podTemplate(home, name, sample, timeouts);
    return await withThrowawayJob(cluster, { metadata, template, lifetime }, async (job) => {
      const written = await createOnce(cluster, POLICY, policy(job.metadata));
      const answer = await awaitAnswer(run, seen);
      if (answer !== "denied") return answer;
      const subject = { cluster, clock: systemClock, nodes, pod: seen.pod as Pod, policy: written.metadata };
      const unreceipted = await awaitReceipt(subject, timeouts.receipt);
      await cluster.delete(RESOURCES.Job, metadata);
      const stopped = await awaitStop(run, seen);
      return stopped.outcome === "passed" ? (unreceipted ?? stopped) : stopped;
    });
  } catch (error) {
    if (!isApiError(error)) throw error;
    return unproven(`A request failed: ${excerpt(error.message)}.`);
  } finally {
    stopWatching?.();
    await cluster.delete(POLICY, metadata).catch(() => undefined);
  }
}

async function tick({ signal }: ProofRun, seen: Seen): Promise<void> {
  await sleep(TICK, undefined, { signal });
  if (seen.error) throw seen.error;
}

async function awaitAnswer(run: ProofRun, seen: Seen): Promise<Verdict | "denied"> {
  const { nodes, timeouts } = run;
  let current = { stage: stageOf(undefined), since: performance.now() };
  for (; ; await tick(run, seen)) {
    const answer = seen.pod && judgeRunning(seen.pod, gapsOf(seen.pod, nodes));
    if (answer) return answer;
    if (seen.gone) return unproven("Somebody deleted the pod before it had answered.");
    const stage = stageOf(seen.pod);
    if (stage !== current.stage) current = { stage, since: performance.now() };
    if (performance.now() > current.since + timeouts[stage]) return overdue(stage, seen.pod, timeouts);
  }
}

async function awaitStop(run: ProofRun, seen: Seen): Promise<Verdict> {
  const { cluster, sample, timeouts } = run;
  const deadline = performance.now() + timeouts.stopping;
  while (!seen.gone && performance.now() < deadline) await tick(run, seen);
  const last = seen.pod as Pod;
  // A watch can die silently, and a finalizer can keep a pod that has stopped.
  const pod = seen.gone ? undefined : await cluster.get<Pod>(RESOURCES.Pod, last.metadata);
  if (pod?.status?.phase !== "Running") return judgeStopped(pod ?? last);
  if (!pod.metadata.deletionTimestamp) return unproven("The pod was denied, but was not deleted along with its Job.");
  const [node] = await cluster.list<Node>(RESOURCES.Node, { fieldSelector: `metadata.name=${sample.node}` });
  return node && isReady(node) ? wouldNotStop(timeouts, sample.enforcer) : unproven("The node went down meanwhile.");
}
