/**
 * The agent loads a profile of any name. But it gives a privileged container the looser profile that it needs only if
 * the name is `kubearmor-<namespace>-<top owner>-<container>`, as the agent itself works that out.
 */
import { MINUTE } from "../../model/duration.ts";
import type { Container, Labels, OwnerReference } from "../../model/kubernetes.ts";

/** A pod that is being created may have no name yet. */
export interface NewMetadata {
  namespace?: string;
  name?: string;
  generateName?: string;
  labels?: Labels;
  annotations?: Labels;
  ownerReferences?: OwnerReference[];
}

/** A profile is a file on the node. */
const LONGEST_FILE_NAME = 255;
/** A CronJob names each Job after the minute for which it was scheduled. */
const SCHEDULED = /^(.+)-(\d{8,9})$/;
const MINUTES_IN_A_YEAR = 525_600;

const PROFILE_PREFIX = "kubearmor-";

function cronJobOf(job: string, now: number): string | undefined {
  const [, cronJob, minute] = SCHEDULED.exec(job) ?? [];
  // A date, as in migrate-20261225, reads as a minute of long ago.
  return Math.abs(now / MINUTE - Number(minute)) < MINUTES_IN_A_YEAR ? cronJob : undefined;
}

function deploymentOf(replicaSet: string, labels: Labels = {}): string | undefined {
  const suffix = `-${labels["pod-template-hash"]}`;
  return replicaSet.endsWith(suffix) ? replicaSet.slice(0, -suffix.length) : undefined;
}

/** The agent follows owners of the kinds that it knows, and goes by the pod's own name under any other. */
function topOwner({ name, labels, ownerReferences }: NewMetadata, now: number): string | undefined {
  const owner = ownerReferences?.find(({ controller }) => controller);
  switch (owner?.kind) {
    case "ReplicaSet":
      return deploymentOf(owner.name, labels) ?? owner.name;
    case "Job":
      return cronJobOf(owner.name, now) ?? owner.name;
    case "StatefulSet":
    case "DaemonSet":
      return owner.name;
    default:
      return name || undefined;
  }
}

function isPrivileged({ securityContext }: Container): boolean {
  return Boolean(securityContext?.privileged) || (securityContext?.capabilities?.add ?? []).length > 0;
}

/** Undefined for a privileged container whose name by the agent's formula cannot be known, or cannot be a file's. */
export function profileNameFor(metadata: NewMetadata, container: Container, now: number): string | undefined {
  const [head, tail] = [`${PROFILE_PREFIX}${metadata.namespace}-`, `-${container.name}`];
  const room = LONGEST_FILE_NAME - head.length - tail.length;
  const owner = topOwner(metadata, now);
  if (owner !== undefined && owner.length <= room) return head + owner + tail;
  if (isPrivileged(container)) return undefined;
  return head + (owner ?? metadata.generateName?.replace(/-$/, "") ?? "pod").slice(0, room) + tail;
}

/** Whether it could be this container's profile in some namespace, under some owner. */
export function fitsFormula(name: string, container: Container): boolean {
  const tail = `-${container.name}`;
  return (
    name.startsWith(PROFILE_PREFIX) &&
    name.endsWith(tail) &&
    name.slice(PROFILE_PREFIX.length, -tail.length).includes("-")
  );
}
