/** Cuts objects down to what planning reads, so that the largest fleet fits in memory. */
import type {
  Container,
  ContainerStatus,
  Controller,
  KubeObject,
  Metadata,
  Node,
  PersistentVolume,
  Pod,
  PodSpec,
  Rollout,
  Service,
} from "../model/kubernetes.ts";
import { HOLD_FIELDS, ownersOf } from "./hold.ts";
import { conditionOf, controllerOf } from "./pod.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const OWNERS_WITH_A_TEMPLATE = /^(?:v1|apps\/v1|batch\/v1)$/;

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

/** The pods of one workload come one after another in a list, and differ in little. Equal parts are kept once. */
const latestParts = new Map<string, { text: string; value: unknown }>();

function shared<T>(part: string, value: T): T {
  if (value === undefined) return value;
  const text = JSON.stringify(value);
  const latest = latestParts.get(part);
  if (latest?.text === text) return latest.value as T;
  latestParts.set(part, { text, value });
  return value;
}

/** A pod may run what its template does not say: it is of an older revision, or a webhook has added a container. */
function whatItRuns(container: Container): Partial<Container> {
  const { command, args, workingDir, env, lifecycle, startupProbe, livenessProbe, readinessProbe } = container;
  const path = env?.findLast(({ name }) => name === "PATH");
  return { command, args, workingDir, env: path && [path], lifecycle, startupProbe, livenessProbe, readinessProbe };
}

function slimContainer(container: Container): Container {
  const { name, image, restartPolicy, ports, resources, securityContext } = container;
  const appArmorProfile = securityContext?.appArmorProfile;
  return {
    name,
    image,
    restartPolicy,
    ports: ports?.some((port) => port.hostPort) ? ports : undefined,
    resources: resources?.requests && { requests: resources.requests },
    securityContext: appArmorProfile && { appArmorProfile },
    ...whatItRuns(container),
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

export function slimPodSpec(spec: PodSpec): PodSpec {
  const appArmorProfile = spec.securityContext?.appArmorProfile;
  const volumes = spec.volumes?.filter(
    (volume) => volume.emptyDir ?? volume.hostPath ?? volume.persistentVolumeClaim ?? volume.ephemeral,
  );
  return {
    containers: spec.containers.map(slimContainer),
    initContainers: spec.initContainers?.map(slimContainer),
    volumes: volumes?.length ? volumes : undefined,
    securityContext: appArmorProfile && { appArmorProfile },
    runtimeClassName: spec.runtimeClassName,
    priority: spec.priority,
    preemptionPolicy: spec.preemptionPolicy,
    overhead: spec.overhead,
    resources: spec.resources,
    nodeSelector: spec.nodeSelector,
    tolerations: spec.tolerations,
    resourceClaims: spec.resourceClaims,
  };
}

/** Adds the fields that are usually read from the owner's template. A pod needs its own while it has no node, or no such owner. */
function withTemplateFields(slim: PodSpec, spec: PodSpec): PodSpec {
  const { affinity, topologySpreadConstraints, hostNetwork, volumes, imagePullSecrets, restartPolicy } = spec;
  const fuller = (container: Container): Container => {
    const { imagePullPolicy, env, envFrom, ports, volumeMounts, volumeDevices } = container;
    const needs = {
      imagePullPolicy,
      env,
      envFrom,
      volumeMounts,
      volumeDevices,
      securityContext: container.securityContext,
    };
    return { ...slimContainer(container), ...needs, ports };
  };
  const containers = { containers: spec.containers.map(fuller), initContainers: spec.initContainers?.map(fuller) };
  return {
    ...slim,
    ...containers,
    volumes,
    imagePullSecrets,
    affinity,
    topologySpreadConstraints,
    hostNetwork,
    restartPolicy,
  };
}

function slimPodStatus(pod: Pod): Pod["status"] {
  const { status = {} } = pod;
  const scheduled = conditionOf(pod, "PodScheduled");
  const conditions = status.conditions?.filter(
    ({ type, status }) => type === "Ready" || type === (status === "True" ? "DisruptionTarget" : "PodScheduled"),
  );
  return {
    phase: status.phase,
    reason: status.reason,
    message: status.message,
    nominatedNodeName: status.nominatedNodeName,
    startTime: status.startTime ?? (scheduled?.status === "True" ? scheduled.lastTransitionTime : undefined),
    conditions: shared("conditions", conditions),
    containerStatuses: shared("statuses", status.containerStatuses?.map(slimStatus)),
    initContainerStatuses: shared("initStatuses", status.initContainerStatuses?.map(slimStatus)),
  };
}

/** Parts of the result are shared with other pods, and must not be changed. */
export function slimPod(pod: Pod): Pod {
  const { spec } = pod;
  const metadata = slimMetadata(pod.metadata);
  metadata.labels = shared("labels", metadata.labels);
  metadata.annotations = shared("annotations", metadata.annotations);
  metadata.ownerReferences = shared("owners", metadata.ownerReferences);
  const hasTemplate = spec.nodeName !== undefined && OWNERS_WITH_A_TEMPLATE.test(controllerOf(pod)?.apiVersion ?? "");
  const common = hasTemplate ? shared("spec", slimPodSpec(spec)) : withTemplateFields(slimPodSpec(spec), spec);
  return { metadata, spec: { nodeName: spec.nodeName, ...common }, status: slimPodStatus(pod) };
}

export function slimNode({ metadata, spec, status }: Node): Node {
  const conditions = status?.conditions?.filter(({ type }) => type === "Ready");
  const nodeInfo = shared("nodeInfo", status?.nodeInfo && { kernelVersion: status.nodeInfo.kernelVersion });
  return {
    metadata: slimMetadata(metadata),
    spec,
    status: { conditions, allocatable: shared("allocatable", status?.allocatable), nodeInfo },
  };
}

export function slimVolume({ metadata: { name, uid, deletionTimestamp }, spec }: PersistentVolume): PersistentVolume {
  return {
    metadata: { name, uid, deletionTimestamp },
    spec: { nodeAffinity: shared("nodeAffinity", spec?.nodeAffinity), hostPath: spec?.hostPath },
  };
}

export function slimService({ metadata: { name, namespace, uid }, spec }: Service): Service {
  const ports = spec?.ports?.map(({ port, targetPort }) => ({ port, targetPort }));
  return { metadata: { name, namespace, uid }, spec: { type: spec?.type, selector: spec?.selector, ports } };
}

export function slimRollout({ metadata, spec, status }: Rollout): Rollout {
  return {
    metadata: slimMetadata(metadata),
    spec: { paused: spec?.paused },
    status: { pauseConditions: status?.pauseConditions },
  };
}

/** Keeps the managers of the fields that a hold changes, since they get those fields back. */
export function slimHoldable(controller: Controller): Controller {
  const slim = slimObject(controller);
  slim.metadata.managedFields = [...new Set(HOLD_FIELDS.flatMap((field) => ownersOf(controller, field)))];
  return slim;
}

/** A Deployment's old ReplicaSets can take more memory than its pods, so they lose their templates: only its own is read. */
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
