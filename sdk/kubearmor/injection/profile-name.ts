/**
 * The agent loads a profile of any name. But it gives a privileged container the looser profile that it needs only if
 * the name is `kubearmor-<namespace>-<top owner>-<container>`, as the agent itself works that out.
 */
import { MINUTE } from "../../model/duration.ts";
import type { Container, Labels, NewMetadata } from "../../model/kubernetes.ts";
import { controllingOwner, isBuiltInOwner, isRestored } from "./owners.ts";

/** A profile is a file on the node, so its name has a file name's limit. */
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
function topOwner(metadata: NewMetadata, now: number): string | undefined {
  const { name, labels } = metadata;
  const owner = controllingOwner(metadata);
  if (owner && !isBuiltInOwner(owner)) return name || undefined;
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

/** The agent looks an owner of these kinds up among Kubernetes' own, whatever its API version. */
const LOOKED_UP = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"];

/**
 * Whether the agent will name the pod otherwise than `topOwner` does: its look-up of the owner goes astray, or the
 * owner, which a restore leaves out, may adopt the pod before the agent sees it.
 */
function misleadsAgent(metadata: NewMetadata): boolean {
  const owner = controllingOwner(metadata);
  if (!owner) return isRestored(metadata);
  return owner.kind === "Pod" || (!isBuiltInOwner(owner) && LOOKED_UP.includes(owner.kind));
}

function isPrivileged({ securityContext }: Container): boolean {
  return Boolean(securityContext?.privileged) || (securityContext?.capabilities?.add ?? []).length > 0;
}

/** Undefined for a privileged container whose name by the agent's formula cannot be known, or cannot be a file's. */
export function profileNameFor(metadata: NewMetadata, container: Container, now: number): string | undefined {
  const [head, tail] = [`${PROFILE_PREFIX}${metadata.namespace}-`, `-${container.name}`];
  const room = LONGEST_FILE_NAME - head.length - tail.length;
  const owner = topOwner(metadata, now);
  const isAgentsName = owner !== undefined && owner.length <= room && !misleadsAgent(metadata);
  if (!isAgentsName && isPrivileged(container)) return undefined;
  return head + (owner ?? metadata.generateName?.replace(/-$/, "") ?? "pod").slice(0, room) + tail;
}

/** Whether `name` could be this container's profile in some namespace, under some owner. */
export function fitsFormula(name: string, container: Container): boolean {
  const tail = `-${container.name}`;
  return (
    name.startsWith(PROFILE_PREFIX) &&
    name.endsWith(tail) &&
    name.slice(PROFILE_PREFIX.length, -tail.length).includes("-")
  );
}
