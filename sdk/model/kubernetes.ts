/** The parts of Kubernetes objects that this package reads, in the API's own shapes. */

export type Labels = Record<string, string>;
export type IntOrPercent = number | string;

export interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: { key: string; operator: string; values?: string[] }[];
}

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
}

export interface FieldSet {
  [field: string]: FieldSet;
}

export interface ManagedFieldsEntry {
  manager: string;
  operation: string;
  apiVersion?: string;
  subresource?: string;
  time?: string;
  fieldsType?: string;
  fieldsV1?: FieldSet;
}

export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Labels;
  annotations?: Labels;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFieldsEntry[];
}

/** A pod that is being created may have no name yet. */
export interface NewMetadata extends Pick<Metadata, "namespace" | "labels" | "annotations" | "ownerReferences"> {
  name?: string;
  generateName?: string;
}

export interface NewPod {
  metadata: NewMetadata;
  spec: PodSpec;
}

/** An object as read from a cluster. The items of a list carry no `apiVersion` or `kind`. */
export interface KubeObject {
  metadata: Metadata;
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface AppArmorProfile {
  type: string;
  localhostProfile?: string;
}

/** Names an object of the pod's namespace. */
export interface LocalReference {
  name?: string;
  optional?: boolean;
}

type KeyReference = LocalReference & { key: string };
type FilesReference = LocalReference & { items?: { key: string }[] };

/** What a lifecycle hook or a probe does. */
export interface Handler {
  exec?: { command?: string[] };
  httpGet?: { host?: string; port?: IntOrPercent };
  tcpSocket?: { host?: string; port?: IntOrPercent };
}

export interface Probe extends Handler {
  grpc?: { port?: number };
  periodSeconds?: number;
}

export interface Container {
  name: string;
  image?: string;
  imagePullPolicy?: string;
  command?: string[];
  args?: string[];
  env?: {
    name: string;
    value?: string;
    valueFrom?: { secretKeyRef?: KeyReference; configMapKeyRef?: KeyReference };
  }[];
  envFrom?: { secretRef?: LocalReference; configMapRef?: LocalReference }[];
  workingDir?: string;
  lifecycle?: { postStart?: Handler; preStop?: Handler };
  startupProbe?: Probe;
  livenessProbe?: Probe;
  readinessProbe?: Probe;
  volumeDevices?: { name: string; devicePath: string }[];
  volumeMounts?: { name: string; mountPath: string; readOnly?: boolean; subPath?: string; subPathExpr?: string }[];
  restartPolicy?: string;
  terminationMessagePolicy?: string;
  ports?: { name?: string; containerPort: number; hostPort?: number; protocol?: string }[];
  resources?: { requests?: Labels; limits?: Labels };
  securityContext?: {
    appArmorProfile?: AppArmorProfile;
    privileged?: boolean;
    readOnlyRootFilesystem?: boolean;
    capabilities?: { add?: string[] };
  };
}

export interface Volume {
  name: string;
  emptyDir?: { medium?: string };
  hostPath?: { path: string; type?: string };
  persistentVolumeClaim?: { claimName: string; readOnly?: boolean };
  ephemeral?: object;
  csi?: { driver: string; readOnly?: boolean; nodePublishSecretRef?: { name?: string } };
  secret?: Omit<FilesReference, "name"> & { secretName?: string };
  configMap?: FilesReference;
  projected?: { sources?: { secret?: FilesReference; configMap?: FilesReference }[] };
  downwardAPI?: object;
}

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

export interface Toleration extends Partial<Taint> {
  operator?: string;
}

export interface NodeSelectorTerm {
  matchExpressions?: LabelSelector["matchExpressions"];
  matchFields?: LabelSelector["matchExpressions"];
}

export interface NodeSelector {
  nodeSelectorTerms: NodeSelectorTerm[];
}

export interface PodAffinityTerm {
  topologyKey: string;
  labelSelector?: LabelSelector;
  matchLabelKeys?: string[];
  namespaces?: string[];
  namespaceSelector?: LabelSelector;
}

export interface PodSpec {
  restartPolicy?: string;
  nodeName?: string;
  containers: Container[];
  initContainers?: Container[];
  volumes?: Volume[];
  imagePullSecrets?: { name?: string }[];
  resourceClaims?: { name: string; resourceClaimName?: string; resourceClaimTemplateName?: string }[];
  hostNetwork?: boolean;
  hostPID?: boolean;
  shareProcessNamespace?: boolean;
  terminationGracePeriodSeconds?: number;
  priorityClassName?: string;
  serviceAccountName?: string;
  os?: { name: string };
  runtimeClassName?: string;
  schedulerName?: string;
  schedulingGates?: { name: string }[];
  securityContext?: { appArmorProfile?: AppArmorProfile };
  nodeSelector?: Labels;
  priority?: number;
  preemptionPolicy?: string;
  overhead?: Labels;
  resources?: Container["resources"];
  tolerations?: Toleration[];
  affinity?: {
    nodeAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: NodeSelector };
    podAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: PodAffinityTerm[] };
    podAntiAffinity?: { requiredDuringSchedulingIgnoredDuringExecution?: PodAffinityTerm[] };
  };
  topologySpreadConstraints?: {
    topologyKey: string;
    maxSkew: number;
    minDomains?: number;
    whenUnsatisfiable: string;
    labelSelector?: LabelSelector;
    matchLabelKeys?: string[];
    nodeAffinityPolicy?: string;
    nodeTaintsPolicy?: string;
  }[];
}

export interface ContainerState {
  waiting?: { reason?: string; message?: string };
  terminated?: { reason?: string; exitCode?: number; message?: string; startedAt?: string; finishedAt?: string };
}

export interface ContainerStatus {
  name: string;
  restartCount: number;
  imageID?: string;
  state?: ContainerState;
  lastState?: ContainerState;
}

export interface Pod extends KubeObject {
  spec: PodSpec;
  status?: {
    phase?: string;
    nominatedNodeName?: string;
    startTime?: string;
    reason?: string;
    message?: string;
    conditions?: Condition[];
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
  };
}

export interface PodTemplate {
  metadata?: { labels?: Labels; annotations?: Labels };
  spec: PodSpec;
}

export interface UpdateStrategy {
  type?: string;
  rollingUpdate?: { maxSurge?: IntOrPercent; maxUnavailable?: IntOrPercent; partition?: number };
}

/** A Deployment, StatefulSet, DaemonSet, ReplicaSet or ReplicationController. */
export interface Controller extends KubeObject {
  spec: {
    replicas?: number;
    template: PodTemplate;
    paused?: boolean;
    minReadySeconds?: number;
    progressDeadlineSeconds?: number;
    strategy?: { type?: string; rollingUpdate?: { maxSurge?: IntOrPercent; maxUnavailable?: IntOrPercent } };
    updateStrategy?: UpdateStrategy;
    podManagementPolicy?: string;
    volumeClaimTemplates?: { metadata: { name: string } }[];
  };
  status?: {
    observedGeneration?: number;
    replicas?: number;
    updatedReplicas?: number;
    updateRevision?: string;
    desiredNumberScheduled?: number;
    currentNumberScheduled?: number;
    updatedNumberScheduled?: number;
    numberReady?: number;
    conditions?: Condition[];
  };
}

export interface DisruptionBudget extends KubeObject {
  spec: { selector?: LabelSelector; minAvailable?: IntOrPercent; maxUnavailable?: IntOrPercent };
  status?: {
    observedGeneration?: number;
    disruptionsAllowed?: number;
    currentHealthy?: number;
    desiredHealthy?: number;
  };
}

export interface Node extends KubeObject {
  spec?: { unschedulable?: boolean; taints?: Taint[] };
  status?: {
    conditions?: Condition[];
    allocatable?: Labels;
    nodeInfo?: { osImage?: string; kernelVersion?: string; containerRuntimeVersion?: string; kubeletVersion?: string };
  };
}

export interface VolumeClaim extends KubeObject {
  spec: { accessModes?: string[]; volumeName?: string };
  status?: { phase?: string };
}

export interface PersistentVolume extends KubeObject {
  spec?: {
    nodeAffinity?: { required?: NodeSelector };
    hostPath?: object;
    claimRef?: { namespace: string; name: string };
  };
  status?: { phase?: string };
}

/** An Argo Rollout. */
export interface Rollout extends KubeObject {
  spec?: { paused?: boolean };
  status?: { pauseConditions?: { reason?: string }[] };
}

export interface Service extends KubeObject {
  spec?: { type?: string; selector?: Labels; ports?: { port: number; targetPort?: number | string }[] };
}

export interface ResourceQuota extends KubeObject {
  spec?: { hard?: Labels; scopes?: string[]; scopeSelector?: object };
  status?: { hard?: Labels; used?: Labels };
}

export interface ConfigMap extends KubeObject {
  data?: Labels;
  binaryData?: Labels;
}
