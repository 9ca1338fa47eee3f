/** The pods of the workloads, each from its creation to its end. Times are by this process's clock. */
import { Groups } from "../../fleet/groups.ts";
import { isFinished, isReady, isTerminating } from "../../fleet/pod.ts";
import { effectiveProfile } from "../../kubearmor/injection/confinement.ts";
import { IMAGES_LABEL, imagesLabelOf } from "../../kubearmor/injection/images-label.ts";
import { ignoredByAgent } from "../../kubearmor/injection/protection.ts";
import { cached } from "../../model/cached.ts";
import { SECOND } from "../../model/duration.ts";
import type { Pod, PodSpec } from "../../model/kubernetes.ts";
import { handlersOf } from "../specs/programs.ts";
import type { Subject } from "./subjects.ts";

/** An entry point may be at work long after a pod with no probe is Ready. */
const STARTING_AFTER_READY = 30 * SECOND;
/** A pod has been stopping for a moment by the time that the watch tells. */
export const WATCH_LAG = 5 * SECOND;
const PROBE_PERIOD_SECONDS = 10;

/** A workload's pods of one set of images. */
export interface Revision {
  subject: Subject;
  /** The value of their label. */
  images: string;
  /** Of the newest of them. */
  spec: PodSpec;
  createdAt: number;
  /** By container. */
  digests: Map<string, Set<string>>;
}

export interface Span {
  from: number;
  /** Absent while it lasts. */
  until?: number;
}

export interface Life {
  uid: string;
  name: string;
  revision: Revision;
  node?: string;
  /** Whether it has the label by which a list selects it. */
  isLabelled: boolean;
  /** The container of each of its profiles. */
  profiles: Map<string, string>;
  /** The claim of each volume that has one. */
  claims: Record<string, string>;
  start: Span;
  /** Only for a pod that had come up, and was stopped or succeeded. */
  stop?: Span;
  endedAt?: number;
  /** Its profile could not be made to audit. */
  isDeaf?: boolean;
}

export type Phase = "start" | "run" | "stop";

/** A start lasts until each probe that runs a program has had its first turn. */
function startingAfterReady({ containers }: PodSpec): number {
  const probes = containers.flatMap(handlersOf).filter(([field, { exec }]) => exec && field.endsWith("Probe"));
  const turns = probes.map(([, probe]) => {
    const { initialDelaySeconds = 0, periodSeconds = PROBE_PERIOD_SECONDS } = probe as Record<string, number>;
    return (initialDelaySeconds + periodSeconds) * SECOND;
  });
  return Math.max(STARTING_AFTER_READY, ...turns);
}

/** Variables are dropped: they are large, and may hold secrets. PATH tells where a program that the spec names is. */
function slimSpec({ containers, volumes }: PodSpec): PodSpec {
  const slim = containers.map((each) => ({ ...each, env: each.env?.filter(({ name }) => name === "PATH") }));
  return { containers: slim, volumes };
}

export function phaseOf({ start, stop }: Life, at: number): Phase {
  if (at <= (start.until ?? Infinity) && (!stop || stop.from === start.from || at < stop.from)) return "start";
  return stop && at >= stop.from ? "stop" : "run";
}

export class Lives {
  readonly #lives = new Map<string, Life>();
  readonly #byName = new Map<string, Life>();
  readonly #byProfile = new Groups<Life>();
  readonly #revisions = new Map<string, Revision>();

  all(): MapIterator<Life> {
    return this.#lives.values();
  }

  revisions(): MapIterator<Revision> {
    return this.#revisions.values();
  }

  named(namespace?: string, name?: string): Life | undefined {
    return this.#byName.get(`${namespace}/${name}`);
  }

  withProfile(profile: string): Life[] {
    return this.#byProfile.of(profile);
  }

  see(subject: Subject, pod: Pod, now: number, createdAt: number): Life {
    const life = cached(this.#lives, pod.metadata.uid, () => this.#begin(subject, pod, createdAt));
    life.node = pod.spec.nodeName;
    // The sidecar audits only a pod to which the agent would apply a policy.
    if (ignoredByAgent(pod)) life.isDeaf = true;
    life.isLabelled = pod.metadata.labels?.[IMAGES_LABEL] !== undefined;
    // In a mixed cluster a pod gets its profiles as it is bound.
    for (const container of pod.spec.containers) {
      const profile = effectiveProfile(pod, container)?.replace("localhost/", "");
      if (!profile?.startsWith("kubearmor-")) continue;
      life.profiles.set(profile, container.name);
      this.#byProfile.set(profile, life.uid, life);
    }
    noteDigests(life.revision, pod);
    if (life.endedAt === undefined) (subject.kind === "CronJob" ? advanceJob : advanceServer)(life, pod, now);
    if (isFinished(pod)) life.endedAt ??= now;
    return life;
  }

  end(uid: string, now: number): void {
    const life = this.#lives.get(uid);
    if (!life) return;
    life.endedAt ??= now;
    if (life.stop) life.stop.until ??= now;
  }

  forget(life: Life): void {
    const name = `${life.revision.subject.namespace}/${life.name}`;
    this.#lives.delete(life.uid);
    if (this.#byName.get(name) === life) this.#byName.delete(name);
    for (const profile of life.profiles.keys()) this.#byProfile.delete(profile, life.uid);
  }

  #begin(subject: Subject, { metadata, spec }: Pod, createdAt: number): Life {
    const { uid, name, labels } = metadata;
    const images = labels?.[IMAGES_LABEL] ?? imagesLabelOf(spec);
    const revision = cached(this.#revisions, `${subject.key} ${images}`, () => {
      return { subject, images, spec, createdAt: -Infinity, digests: new Map() };
    });
    if (createdAt > revision.createdAt) Object.assign(revision, { spec: slimSpec(spec), createdAt });
    const claims = (spec.volumes ?? []).flatMap(({ name, persistentVolumeClaim: claim }): [string, string][] =>
      claim ? [[name, claim.claimName]] : [],
    );
    const life: Life = {
      ...{ uid, name, revision, isLabelled: false },
      ...{ profiles: new Map(), claims: Object.fromEntries(claims), start: { from: createdAt } },
    };
    this.#byName.set(`${subject.namespace}/${name}`, life);
    return life;
  }
}

function noteDigests({ digests }: Revision, { status }: Pod): void {
  for (const { name, imageID = "" } of status?.containerStatuses ?? []) {
    const digest = /sha256:[0-9a-f]{64}/.exec(imageID)?.[0];
    if (digest) cached(digests, name, () => new Set()).add(digest);
  }
}

/** A Job that was cut short, or failed, has not shown all that it runs. */
function advanceJob(life: Life, pod: Pod, now: number): void {
  if (pod.status?.phase !== "Succeeded" || isTerminating(pod)) return;
  life.start.until = now;
  life.stop = { ...life.start };
}

function advanceServer(life: Life, pod: Pod, now: number): void {
  if (isReady(pod)) life.start.until ??= now + startingAfterReady(life.revision.spec);
  if (!isTerminating(pod) || life.start.until === undefined) return;
  life.stop ??= { from: now - WATCH_LAG };
  if (isFinished(pod)) life.stop.until ??= now;
}
