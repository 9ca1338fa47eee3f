/** Operators that compare each pod with what they asked for, and so would recreate an injected one for ever. */
import type { NewMetadata, OwnerReference } from "../../model/kubernetes.ts";
import { controllingOwner, isBuiltInOwner } from "./owners.ts";

/**
 * Such operators, by API group and kind. Jenkins compares each container's security context, and NATS the annotations.
 * CloudNativePG and Strimzi compare with a copy or a hash of what they asked for, which injection does not change.
 */
const KNOWN = ["jenkins.io/Jenkins", "streaming.nats.io/NatsStreamingCluster"];

/**
 * On an operator's pod that we change: a digest of what the operator asked for. Every replica of the
 * controller watches the pods that have it, and so sees a loop whichever replica is called.
 */
export const LOOP_LABEL = "pulumi-kubearmor/loop-check";
/** The value of `LOOP_LABEL` on a pod that got no profile, in order to end a loop. */
export const LEFT_ALONE = "left-alone";

const POD_CONTROLLERS = ["ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "Node"];

/** The owner of a pod that none of Kubernetes' own controllers made. Some operators do not mark theirs as controller. */
export function operatorOf(metadata: NewMetadata): OwnerReference | undefined {
  const owner = controllingOwner(metadata) ?? metadata.ownerReferences?.[0];
  return owner && isBuiltInOwner(owner) && POD_CONTROLLERS.includes(owner.kind) ? undefined : owner;
}

/** The label counts only on an operator's pod, so that writing it into a template is no way to opt out. */
export const endedLoop = (metadata: NewMetadata): boolean =>
  metadata.labels?.[LOOP_LABEL] === LEFT_ALONE && operatorOf(metadata) !== undefined;

export function hasComparingOperator(metadata: NewMetadata): boolean {
  const operator = operatorOf(metadata);
  return operator !== undefined && KNOWN.includes(`${operator.apiVersion.split("/")[0]}/${operator.kind}`);
}

/** Why the built-in controller gives no profile to this pod or its successors, if the cause is their operator. */
export function whyLeftToOperator(metadata: NewMetadata): string | undefined {
  const operator = operatorOf(metadata);
  if (!operator || !(endedLoop(metadata) || hasComparingOperator(metadata))) return undefined;
  const owner = `The operator of ${operator.kind} ${operator.name}`;
  const wayOut = "To confine them, move them to BPF-LSM nodes";
  return endedLoop(metadata)
    ? `${owner} kept recreating its pods while they were given a profile, so the webhook broke that loop and leaves ` +
        `them alone. ${wayOut}. If something else deleted them, remove their label ${LOOP_LABEL} and restart them.`
    : `${owner} recreates any pod that differs from what it asked for, so the webhook leaves its pods alone. ${wayOut}.`;
}
