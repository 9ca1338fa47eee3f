/** Cuts objects down to what planning reads, so that the largest fleet fits in memory. */
import type { Container, ContainerStatus, Controller, KubeObject, Metadata, Node, Pod } from "../model/kubernetes.ts";
import { HOLD_FIELDS, ownersOf } from "./hold.ts";
import { controllerOf } from "./pod.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

function slimMetadata(metadata: Metadata): Metadata {
  const { name, namespace, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp } = metadata;
  let { annotations } = metadata;
  if (annotations?.[LAST_APPLIED]) {
    annotations = Object.fromEntries(Object.entries(annotations).filter(([key]) => key !== LAST_APPLIED));
  }
  return {
    name,
    namespace,
    uid,
    resourceVersion,
    generation,
    creationTimestamp,
    deletionTimestamp,
    labels: metadata.labels,
    annotations,
    ownerReferences: metadata.ownerReferences,
  };
}

export function slimObject<T extends KubeObject>(object: T): T {
  return { ...object, metadata: slimMetadata(object.metadata) };
}

function slimContainer({ name, image, restartPolicy, ports, securityContext }: Container): Container {
  const appArmorProfile = securityContext?.appArmorProfile;
  return {
    name,
    image,
    restartPolicy,
    ports: ports?.some((port) => port.hostPort) ? ports : undefined,
    securityContext: appArmorProfile && { appArmorProfile },
  };
}

function slimStatus({ name, restartCount, state, lastState }: ContainerStatus): ContainerStatus {
  return {
    name,
    restartCount,
    state: state?.waiting || state?.terminated ? state : undefined,
    lastState: lastState?.terminated && lastState,
  };
}

export function slimPod({ metadata, spec, status = {} }: Pod): Pod {
  const appArmorProfile = spec.securityContext?.appArmorProfile;
  const volumes = spec.volumes?.filter((volume) => volume.emptyDir ?? volume.hostPath ?? volume.persistentVolumeClaim);
  return {
    metadata: slimMetadata(metadata),
    spec: {
      nodeName: spec.nodeName,
      containers: spec.containers.map(slimContainer),
      initContainers: spec.initContainers?.map(slimContainer),
      volumes: volumes?.length ? volumes : undefined,
      securityContext: appArmorProfile && { appArmorProfile },
    },
    status: {
      phase: status.phase,
      reason: status.reason,
      message: status.message,
      conditions: status.conditions?.filter(
        ({ type, status }) => type === "Ready" || (type === "PodScheduled" && status !== "True"),
      ),
      containerStatuses: status.containerStatuses?.map(slimStatus),
      initContainerStatuses: status.initContainerStatuses?.map(slimStatus),
    },
  };
}

export function slimNode({ metadata, spec, status }: Node): Node {
  const conditions = status?.conditions?.filter(({ type }) => type === "Ready");
  return { metadata: slimMetadata(metadata), spec, status: { conditions } };
}

/** Keeps the managers of the fields that a hold changes, since they get those fields back. */
export function slimHoldable(controller: Controller): Controller {
  const slim = slimObject(controller);
  slim.metadata.managedFields = [...new Set(HOLD_FIELDS.flatMap((field) => ownersOf(controller, field)))];
  return slim;
}

/** A Deployment's old revisions can outweigh its pods, and its own template speaks for them. */
export function slimReplicaSet(replicaSet: Controller): Controller {
  const owner = controllerOf(replicaSet);
  if (owner?.kind !== "Deployment" || owner.apiVersion !== "apps/v1") return slimObject(replicaSet);
  return {
    metadata: { ...slimMetadata(replicaSet.metadata), labels: undefined, annotations: undefined },
    spec: { replicas: replicaSet.spec.replicas, template: NO_TEMPLATE },
    status: { conditions: replicaSet.status?.conditions },
  };
}

const NO_TEMPLATE = { spec: { containers: [] } };
