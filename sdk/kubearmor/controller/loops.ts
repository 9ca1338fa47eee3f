/** Notices an operator that deletes each injected pod and asks for the same one again. */
import { createHash } from "node:crypto";
import { conditionOf } from "../../fleet/pod.ts";
import type { Clock } from "../../model/clock.ts";
import { MINUTE } from "../../model/duration.ts";
import type { NewMetadata, NewPod, Pod } from "../../model/kubernetes.ts";
import { endedLoop, LOOP_LABEL, operatorOf } from "../injection/comparing-operators.ts";
import type { Loops, LoopVerdict } from "../injection/context.ts";

/** This many short-lived pods in a row make a loop. Fewer could be a person's restarts. */
const ROUNDS = 3;
/** If this many pods that got only our label are deleted too, the operator may compare labels as well. */
const LABELLED_ROUNDS = 2;
/** A pod that lived longer was not deleted for how it was admitted. An operator may first wait for it to be Ready. */
const SHORT_LIFE = 10 * MINUTE;
/** The limit is lower where each pod has a new name, since workers that come and go with their load look like a loop. */
const SHORT_LIFE_UNNAMED = 2 * MINUTE;
/** The longest time from a pod's end to the creation of a pod that counts as its successor. */
const GAP = MINUTE;

const CANNOT_START = /Image|CreateContainerConfigError|CrashLoopBackOff/;

/** The digest is equal for two pods that differ only in their names, and in that of their token's volume. */
export function digestOf({ metadata: { name, labels, annotations }, spec }: NewPod): string {
  const text = JSON.stringify([labels, annotations, spec]).replaceAll(/kube-api-access-\w+/g, "");
  return createHash("sha256")
    .update(name ? text.replaceAll(name, "") : text)
    .digest("hex")
    .slice(0, 16);
}

/** A pod may name any UID as its owner's, so the pods of one namespace must not count for those of another. */
function ownerKey(metadata: NewMetadata): string | undefined {
  const operator = operatorOf(metadata);
  return operator && `${metadata.namespace}/${operator.uid}`;
}

interface Seen {
  name: string;
  owner: string;
  digest?: string;
  isLeftAlone: boolean;
  /** How many pods with this digest there have been in a row. */
  round: number;
  shortLife: number;
  /** How long it had lived when its deletion began. */
  lived?: number;
  goneAt?: number;
}

interface Owner {
  /** Its pods that were deleted while young and well, and have no successor yet. */
  deleted: Set<Seen>;
  /** Its pods that are labelled as left alone. They keep the verdict, also for a replica that starts later. */
  leftAlone: Set<Seen>;
  labelledUntil: number;
  untouchedUntil: number;
  /** A failed pod explains the deletion of its siblings too. */
  failingUntil: number;
}

function isFailing({ status = {} }: Pod): boolean {
  const { phase, containerStatuses = [], initContainerStatuses = [] } = status;
  return (
    phase === "Failed" ||
    [...containerStatuses, ...initContainerStatuses].some(
      ({ restartCount, state }) =>
        restartCount > 0 || state?.terminated?.exitCode || CANNOT_START.test(state?.waiting?.reason ?? ""),
    )
  );
}

/** Whether the pod finished its work, or was evicted or preempted. */
const hasOtherEnd = (pod: Pod): boolean =>
  pod.status?.phase === "Succeeded" ||
  (pod.status?.containerStatuses ?? []).some(({ state }) => state?.terminated) ||
  conditionOf(pod, "DisruptionTarget")?.status === "True";

/** Follows the pods that have `LOOP_LABEL`. It counts pods and not reviews, of which some are dry runs or repeats. */
export class LoopDetector implements Loops {
  readonly #clock: Clock;
  readonly #pods = new Map<string, Seen>();
  readonly #owners = new Map<string, Owner>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  verdictOn(metadata: NewMetadata): LoopVerdict | undefined {
    const owner = this.#owners.get(ownerKey(metadata) ?? "");
    if (!owner) return undefined;
    const now = this.#clock.now();
    if (now < owner.untouchedUntil) return "untouched";
    return owner.leftAlone.size > 0 || now < owner.labelledUntil ? "labelled" : undefined;
  }

  set(pod: Pod): void {
    const seen = this.#pods.get(pod.metadata.uid) ?? this.#add(pod);
    if (!seen || seen.lived !== undefined) return;
    const now = this.#clock.now();
    if (isFailing(pod)) {
      const owner = this.#owner(seen);
      owner.failingUntil = now + GAP;
      owner.deleted.clear();
    }
    if (!pod.metadata.deletionTimestamp) return;
    seen.lived = now - Date.parse(pod.metadata.creationTimestamp ?? "");
    const owner = this.#owner(seen);
    if (seen.lived < seen.shortLife && now >= owner.failingUntil && !hasOtherEnd(pod)) owner.deleted.add(seen);
    this.#judge(seen, owner);
  }

  /** The watch also reports a deletion when the pod has only lost its label. */
  delete(uid: string): void {
    const seen = this.#pods.get(uid);
    if (!seen) return;
    this.#pods.delete(uid);
    seen.goneAt = this.#clock.now();
    const owner = this.#owner(seen);
    if (seen.lived !== undefined) this.#judge(seen, owner);
    owner.leftAlone.delete(seen);
  }

  /** Forgets what is too old to matter. */
  tick(): void {
    const now = this.#clock.now();
    for (const [key, { deleted, leftAlone, labelledUntil, untouchedUntil, failingUntil }] of this.#owners) {
      for (const seen of deleted) if (now - (seen.goneAt ?? now) > GAP) deleted.delete(seen);
      const isIdle =
        deleted.size + leftAlone.size === 0 && now >= Math.max(labelledUntil, untouchedUntil, failingUntil);
      if (isIdle) this.#owners.delete(key);
    }
  }

  #add({ metadata }: Pod): Seen | undefined {
    const owner = ownerKey(metadata);
    if (owner === undefined) return undefined;
    const seen: Seen = {
      name: metadata.name,
      owner,
      digest: metadata.labels?.[LOOP_LABEL],
      isLeftAlone: endedLoop(metadata),
      round: 1,
      shortLife: SHORT_LIFE,
    };
    this.#pods.set(metadata.uid, seen);
    const { deleted, leftAlone } = this.#owner(seen);
    if (seen.isLeftAlone) leftAlone.add(seen);
    const before =
      deleted.values().find(({ name }) => name === seen.name) ??
      deleted.values().find(({ digest, lived = 0 }) => digest === seen.digest && lived < SHORT_LIFE_UNNAMED);
    if (!before) return seen;
    deleted.delete(before);
    if (before.digest === seen.digest) seen.round = before.round + 1;
    if (before.name !== seen.name) seen.shortLife = SHORT_LIFE_UNNAMED;
    return seen;
  }

  /**
   * Looks for a loop when a pod's deletion begins, and again when it is gone, since its successor may come at either
   * time.
   */
  #judge(seen: Seen, owner: Owner): void {
    const now = this.#clock.now();
    const isLoop = owner.deleted.has(seen) && seen.round >= (seen.isLeftAlone ? LABELLED_ROUNDS : ROUNDS);
    if (isLoop && seen.isLeftAlone) {
      // Either the operator compares labels too, or we never caused the loop. So its pods are left untouched for a while only.
      Object.assign(owner, { untouchedUntil: now + GAP, labelledUntil: 0 });
      owner.leftAlone.clear();
    } else if (isLoop || owner.leftAlone.has(seen)) owner.labelledUntil = now + SHORT_LIFE;
  }

  #owner({ owner: key }: Seen): Owner {
    const blank = { labelledUntil: 0, untouchedUntil: 0, failingUntil: 0 };
    const owner = this.#owners.get(key) ?? { ...blank, deleted: new Set(), leftAlone: new Set() };
    this.#owners.set(key, owner);
    return owner;
  }
}
