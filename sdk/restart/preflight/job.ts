/** A throwaway Job, which proves what no dry run can: that an injected pod starts on a node. */
import { randomUUID } from "node:crypto";
import { argument } from "../../model/argument-names.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import type { KubeObject, Pod, PodTemplate } from "../../model/kubernetes.ts";
import { PREFLIGHT_LABEL } from "../../model/names.ts";
import { podUserIn } from "../../model/pod-user.ts";
import { PREFLIGHT_IMAGE, type Policy, type PreflightSettings } from "../../model/policy.ts";
import { isReady, isTerminating, restartCount } from "../../fleet/pod.ts";
import type { LiveRun, Run, ObservedRun } from "../../engine/live/context.ts";
import type { Harm } from "../../engine/record/record.ts";
import { followPod, type Followed } from "../../fleet/health/pod-history.ts";
import type { Wait } from "../../engine/live/waiters.ts";
import { awaitsProfile, harmTo, MISSING_PROFILE, neverReady, relapse } from "../../fleet/health/symptoms.ts";

/** A container that is about to crash looks healthy for a moment. */
const LONGEST_OBSERVATION = 10 * SECOND;

export function preflightSettings({ preflight }: Policy): PreflightSettings {
  return typeof preflight === "object" ? preflight : { image: PREFLIGHT_IMAGE };
}

/** Meets Pod Security `restricted`, and any quota that demands requests and limits. */
export function preflightTemplate({ policy, injector, fleet }: ObservedRun, namespace: string): PodTemplate {
  const { image, imagePullSecrets, labels, annotations } = preflightSettings(policy);
  const size = { cpu: "50m", memory: "32Mi" };
  const container = {
    name: "preflight",
    image,
    resources: { requests: size, limits: size },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
  };
  const spec = {
    containers: [container],
    restartPolicy: "Never",
    terminationGracePeriodSeconds: 1,
    automountServiceAccountToken: false,
    imagePullSecrets: imagePullSecrets?.map((name) => ({ name })),
    nodeSelector: { ...injector.nodeSelector },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: podUserIn(fleet.namespace(namespace)),
      runAsGroup: 65535,
      seccompProfile: { type: "RuntimeDefault" },
    },
  };
  return { metadata: { labels: { ...labels, [PREFLIGHT_LABEL]: "true" }, annotations }, spec } as PodTemplate;
}

export interface Trial {
  namespace: string;
  template: PodTemplate;
  /** False where the injector takes only pods that ask for it. */
  injected: boolean;
}

/** Resolves with what went wrong, if anything. The clean-up has no say in that. */
export async function runPreflightJob(
  run: LiveRun,
  { namespace, template, injected }: Trial,
): Promise<string | undefined> {
  const { cluster, policy } = run;
  const ref = { namespace, name: `restart-preflight-${randomUUID().slice(0, 8)}` };
  const observation = Math.min(milliseconds(policy.soak), LONGEST_OBSERVATION);
  const spec = {
    template,
    backoffLimit: 0,
    // Should we be killed, the cluster ends the Job and then deletes it.
    activeDeadlineSeconds: Math.ceil((milliseconds(policy.podTimeout) + 2 * LONGEST_OBSERVATION) / SECOND),
    ttlSecondsAfterFinished: 30,
  };
  try {
    const job = await cluster
      .create(RESOURCES.Job, { metadata: { ...ref, labels: { [PREFLIGHT_LABEL]: "true" } }, spec })
      .catch((error: unknown) => {
        if (!isApiError(error, 409)) throw error;
        return cluster.get(RESOURCES.Job, ref);
      });
    const harm = job && (await observe(run, job, { observation, injected }));
    return harm && explain(harm);
  } finally {
    await cluster.delete(RESOURCES.Job, ref).catch(() => undefined);
  }
}

function explain({ detail }: Harm): string {
  const failure = detail.replace(/^Its new pod/, `The preflight Job's pod`);
  if (MISSING_PROFILE.test(detail)) {
    return `${failure} That node's agent has not loaded the profile: see its log, or raise ${argument("podTimeout")} if it is only busy`;
  }
  const imageRan = /became Ready|was not injected/.test(detail);
  return imageRan ? failure : `${failure} If its image cannot be pulled here, set ${argument("preflight.image")}`;
}

async function observe(
  run: LiveRun,
  job: KubeObject,
  trial: { observation: number; injected: boolean },
): Promise<Harm | undefined> {
  const { fleet, waiters, policy, clock, stops, injector } = run;
  const podTimeout = milliseconds(policy.podTimeout);
  const deadline = clock.now() + podTimeout;
  let followed: Followed | undefined;
  const harmOf = (pod: Pod): Harm | undefined => {
    // An image that exits at once is never Ready, and one that is restarted is in a crash loop.
    if (restartCount(pod) > 0) return relapse(pod, true);
    const harm = pod.status?.phase === "Succeeded" ? undefined : followed?.harm;
    const finishing = harm?.reason === "lost-readiness" && pod.status?.phase === "Running";
    return finishing ? undefined : harm;
  };
  const isBare = (pod: Pod): boolean =>
    trial.injected && policy.until !== undefined && injector.standing(pod) === "stale";
  const judge = (pod: Pod, wait: Wait): { harm?: Harm } | undefined => {
    if (awaitsProfile(pod)) return undefined;
    followed = followPod(followed?.history, pod, { now: wait.now, podTimeout });
    const succeeded = pod.status?.phase === "Succeeded";
    const harm = harmOf(pod);
    if (harm) return { harm };
    const { history, wakeAt = Infinity } = followed;
    const observedAt = history.ready && isReady(pod) ? history.ready.since + trial.observation : Infinity;
    wait.until(wakeAt);
    wait.until(observedAt);
    if (!succeeded && wait.now < observedAt) return undefined;
    return isBare(pod) ? { harm: harmTo(pod, "not-injected", "ran, but was not injected") } : {};
  };
  const { harm } = await waiters.until((wait) => {
    wait.until(deadline);
    const pod = fleet.ownedBy("Pod", job.metadata.uid).find((each) => !isTerminating(each));
    const verdict = stops.current ? {} : pod && judge(pod, wait);
    if (verdict || (pod && isReady(pod)) || wait.now < deadline) return verdict;
    const detail = `The preflight Job ${job.metadata.name} had no pod after ${policy.podTimeout}.`;
    return {
      harm: pod
        ? neverReady(pod, undefined, policy.podTimeout)
        : { reason: "no-successor" as const, detail, blamed: false },
    };
  });
  return harm;
}

/** Only one run is live in a cluster, so any Job that is there already is a killed run's. */
export async function removeLeftoverJobs({ cluster }: Run): Promise<void> {
  try {
    const jobs = await cluster.list(RESOURCES.Job, { labelSelector: PREFLIGHT_LABEL });
    await Promise.all(jobs.map(({ metadata }) => cluster.delete(RESOURCES.Job, metadata, { uid: metadata.uid })));
  } catch {
    // Their deadlines remove them in any case.
  }
}
