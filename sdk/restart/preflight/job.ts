/** A throwaway Job, which proves what no dry run can: that an injected pod starts on a node. */
import type { Wait } from "../../engine/live/waiters.ts";
import { followPod, type Followed } from "../../fleet/health/pod-history.ts";
import { awaitsProfile, harmTo, neverReady, relapse } from "../../fleet/health/symptoms.ts";
import { isReady, isTerminating, restartCount } from "../../fleet/pod.ts";
import { podUserIn, throwawayName, throwawayPod, withThrowawayJob } from "../../fleet/throwaway.ts";
import { argument } from "../../model/argument-names.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import type { KubeObject, Pod, PodTemplate, PodSpec } from "../../model/kubernetes.ts";
import { PREFLIGHT_LABEL } from "../../model/names.ts";
import { PREFLIGHT_IMAGE, type Policy, type PreflightSettings } from "../../model/policy.ts";
import type { LiveRun, ObservedRun } from "../context.ts";
import type { Harm } from "../record.ts";

/** A container that is about to crash looks healthy for a moment. */
const LONGEST_OBSERVATION = 10 * SECOND;

export function preflightSettings({ preflight }: Policy): PreflightSettings {
  return typeof preflight === "object" ? preflight : { image: PREFLIGHT_IMAGE };
}

/** The pod may go to the nodes that a pod with the spec `like` may. */
export function preflightTemplate(
  { policy, injector, fleet }: ObservedRun,
  namespace: string,
  like?: PodSpec,
): PodTemplate {
  const { image, imagePullSecrets, labels, annotations } = preflightSettings(policy);
  const size = { cpu: "50m", memory: "32Mi" };
  const spec = {
    restartPolicy: "Never",
    imagePullSecrets: imagePullSecrets?.map((name) => ({ name })),
    nodeSelector: { ...like?.nodeSelector, ...injector.nodeSelector },
    tolerations: like?.tolerations,
  };
  const container = { name: "preflight", image, resources: { requests: size, limits: size } };
  return throwawayPod({
    role: "true",
    user: podUserIn(fleet.namespace(namespace)),
    labels,
    annotations,
    container,
    spec,
  });
}

export interface PreflightJob {
  namespace: string;
  template: PodTemplate;
  /** False where the injector takes only pods that ask for it. */
  injected: boolean;
}

/** Resolves with what went wrong, if anything. */
export function runPreflightJob(
  run: LiveRun,
  { namespace, template, injected }: PreflightJob,
): Promise<string | undefined> {
  const metadata = { namespace, name: throwawayName("restart-preflight"), labels: { [PREFLIGHT_LABEL]: "true" } };
  const lifetime = milliseconds(run.policy.podTimeout) + 2 * LONGEST_OBSERVATION;
  return withThrowawayJob(run.cluster, { metadata, template, lifetime }, (job) => observe(run, job, injected));
}

function explain({ reason, detail }: Harm, pod: Pod, wasReady: boolean): string {
  const failure = `The preflight Job failed. ${detail}`;
  if (awaitsProfile(pod)) {
    return `${failure} That node's agent has not loaded the profile: see its log, or raise ${argument("podTimeout")} if it is only busy`;
  }
  const imageRan = wasReady || reason === "crashed" || reason === "not-injected";
  return imageRan ? failure : `${failure} If its image cannot be pulled here, set ${argument("preflight.image")}`;
}

async function observe(run: LiveRun, job: KubeObject, injected: boolean): Promise<string | undefined> {
  const { fleet, waiters, policy, clock, stops, injector } = run;
  const observation = Math.min(milliseconds(policy.soak), LONGEST_OBSERVATION);
  const podTimeout = milliseconds(policy.podTimeout);
  const deadline = clock.now() + podTimeout;
  let followed: Followed | undefined;
  const harmOf = (pod: Pod): Harm | undefined => {
    // An image may simply exit, and so never be Ready or stop being so. Only a restart or a failure counts against it.
    if (restartCount(pod) > 0) return relapse(pod, true);
    const harm = pod.status?.phase === "Succeeded" ? undefined : followed?.harm;
    const finishing = harm?.reason === "lost-readiness" && pod.status?.phase === "Running";
    return finishing ? undefined : harm;
  };
  const isBare = (pod: Pod): boolean => injected && policy.until !== undefined && injector.statusOf(pod) === "stale";
  const judge = (pod: Pod, wait: Wait): { harm?: Harm } | undefined => {
    if (awaitsProfile(pod)) return undefined;
    followed = followPod(followed?.history, pod, { now: wait.now, podTimeout });
    const succeeded = pod.status?.phase === "Succeeded";
    const harm = harmOf(pod);
    if (harm) return { harm };
    const { history, wakeAt = Infinity } = followed;
    const observedAt = history.ready && isReady(pod) ? history.ready.since + observation : Infinity;
    wait.until(wakeAt);
    wait.until(observedAt);
    if (!succeeded && wait.now < observedAt) return undefined;
    return isBare(pod) ? { harm: harmTo(pod, "not-injected", "ran, but was not injected") } : {};
  };
  const podOfJob = (): Pod | undefined => fleet.ownedBy("Pod", job.metadata.uid).find((each) => !isTerminating(each));
  const { failure } = await waiters.until((wait): { failure?: string } | undefined => {
    wait.until(deadline);
    if (stops.current) return {};
    const [pod, isOverdue] = [podOfJob(), wait.now >= deadline];
    if (!pod)
      return isOverdue
        ? { failure: `The preflight Job ${job.metadata.name} had no pod after ${policy.podTimeout}.` }
        : undefined;
    const verdict =
      judge(pod, wait) ??
      (isOverdue && !isReady(pod) ? { harm: neverReady(pod, undefined, policy.podTimeout) } : undefined);
    return verdict && { failure: verdict.harm && explain(verdict.harm, pod, followed?.history.ready !== undefined) };
  });
  return failure;
}

/** Only one run is live in a cluster, so any Job that is there already is a killed run's. */
export async function removeLeftoverJobs({ cluster }: ObservedRun): Promise<void> {
  try {
    const jobs = await cluster.list(RESOURCES.Job, { labelSelector: PREFLIGHT_LABEL });
    await Promise.all(jobs.map(({ metadata }) => cluster.delete(RESOURCES.Job, metadata, { uid: metadata.uid })));
  } catch {
    // A Job that cannot be deleted now is removed by its own deadline.
  }
}
