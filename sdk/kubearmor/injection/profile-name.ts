/**
 * A node has one set of rules for each profile, so two containers may share a name only if every policy treats them
 * alike. The name therefore ends in a digest of all that their rules depend on.
 */
import { hash } from "node:crypto";
import { MINUTE } from "../../model/duration.ts";
import type { Container, Labels, NewMetadata, NewPod } from "../../model/kubernetes.ts";
import { selectableLabels } from "../../model/security-policy/selects.ts";
import { LOOP_LABEL } from "./comparing-operators.ts";
import { sharesProcesses } from "./confinement.ts";
import { IMAGES_LABEL, imagesLabelOf } from "./images-label.ts";
import { controllingOwner, isBuiltInOwner, isRestored } from "./owners.ts";

/** A profile is a file on the node, so its name has a file name's limit. */
const LONGEST_FILE_NAME = 255;
/** Of the owner's name and the container's. It leaves 99 characters for the path that a `fromSource` rule appends. */
const LONGEST_PART = 32;
const DIGEST_LENGTH = 16;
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
export function topOwner(metadata: NewMetadata, now: number): string | undefined {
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

/**
 * The agent gives a privileged container the looser profile that it needs only under this name, which it works out for
 * itself.
 */
function agentsNameFor(metadata: NewMetadata, container: Container, now: number): string | undefined {
  const owner = topOwner(metadata, now);
  if (owner === undefined || misleadsAgent(metadata)) return undefined;
  const name = `${PROFILE_PREFIX}${metadata.namespace}-${owner}-${container.name}`;
  return name.length <= LONGEST_FILE_NAME ? name : undefined;
}

/** What the rules of all a pod's containers depend on, apart from its namespace. */
function ruleInputs({ metadata, spec }: NewPod): unknown[] {
  // The controller adds these labels itself, so they are there only when the controller is asked again.
  const { [LOOP_LABEL]: _, ...own } = metadata.labels ?? {};
  const labels = { ...own, [IMAGES_LABEL]: imagesLabelOf(spec) };
  const mode = metadata.annotations?.["kubearmor-policy"];
  return [selectableLabels(labels).sort(), mode === "audited" || mode === "disabled" ? mode : "enabled"];
}

/** Underscores part the name, and none of Kubernetes' names has one. An owner reference may hold any text. */
const readable = (part: string): string => part.slice(0, LONGEST_PART).replaceAll(/[^a-z0-9-]/g, "-");

/**
 * Names the profiles of a pod's containers. It gives undefined for a privileged one whose name by the agent's formula
 * cannot be known, or cannot be a file's.
 */
export function profileNamer(pod: NewPod, now: number): (container: Container) => string | undefined {
  const { metadata, spec } = pod;
  const owner = topOwner(metadata, now) ?? metadata.generateName?.replace(/-$/, "") ?? "pod";
  const ofPod = ruleInputs(pod);
  return (container) => {
    if (container.securityContext?.privileged) return agentsNameFor(metadata, container, now);
    const isInit = spec.initContainers?.some(({ name }) => name === container.name) ?? false;
    const inputs = [metadata.namespace, owner, container.name, ...ofPod, isInit, sharesProcesses(spec)];
    const digest = hash("sha256", JSON.stringify(inputs)).slice(0, DIGEST_LENGTH);
    return PROFILE_PREFIX + [metadata.namespace, readable(owner), readable(container.name), digest].join("_");
  };
}

/** Whether this is what `profileNamer` names some unprivileged container. */
export const hasDigest = (name: string): boolean => /^kubearmor-(?:[^_]+_){3}[0-9a-f]+$/.test(name);
