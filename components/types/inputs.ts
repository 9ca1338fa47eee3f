// Written from the zod schemas by `npm run update:api`. Change those, and run it.

import type { Input } from "@pulumi/pulumi";
import type { Agent } from "../agent.ts";
import type { Controller } from "../controller.ts";
import type { AgentRef, ControllerRef } from "./outputs.ts";

/** The arguments of `StagedRestart`. */
export interface StagedRestartArgs {
  /** What a current pod carries. Without it, one created since triggers changed. */
  until?: Input<PodTest | undefined>;
  /** Only pods that match. */
  where?: Input<PodTest | undefined>;
  /** How to exempt a workload on rollback. */
  injector?: Input<Injector | undefined>;
  /**
   * A change starts a new run.
   * @default []
   */
  triggers?: Input<unknown[] | undefined>;
  /** Only these namespaces (globs). The system's and the provider's are reached only by exact name. */
  namespaces?: Input<Input<string>[] | undefined>;
  /**
   * Never these namespaces (globs).
   * @default []
   */
  excludeNamespaces?: Input<Input<string>[] | undefined>;
  /** Only namespaces with these labels. */
  namespaceSelector?: Input<LabelSelector | undefined>;
  /**
   * Never these workloads (globs).
   * @default []
   */
  exclude?: Input<Input<string>[] | undefined>;
  /** Only workloads with these labels, on themselves or their pods. */
  selector?: Input<LabelSelector | undefined>;
  /**
   * Whether StatefulSets are restarted, or listed with the command to run.
   * @default "skip"
   */
  statefulSets?: Input<"skip" | "restart" | undefined>;
  /**
   * Whether DaemonSets are restarted, or listed with the command to run.
   * @default "skip"
   */
  daemonSets?: Input<"skip" | "restart" | undefined>;
  /**
   * Workloads (globs) that may go to zero Ready pods.
   * @default []
   */
  allowDowntime?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) whose data may go with their pods, as in an emptyDir. Others are skipped.
   * @default []
   */
  allowDataLoss?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) whose old pod is gone before the new one starts. It implies their downtime.
   * @default []
   */
  stopFirst?: Input<Input<string>[] | undefined>;
  /**
   * Injected containers that new pods may lack. Losing any other is a failure.
   * @default []
   */
  dropContainers?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) that may be evicted although an operator owns them.
   * @default []
   */
  allowOperatorOwned?: Input<Input<string>[] | undefined>;
  /**
   * The method for Deployments that could go either way.
   * @default "evict"
   */
  prefer?: Input<"evict" | "surge" | undefined>;
  /** In order. A workload joins the first that picks it. */
  stages?: Input<Input<RestartStage>[] | undefined>;
  /** Stop after this stage. Changing it approves a later one. */
  through?: Input<string | undefined>;
  /** How much is in flight at once. */
  concurrency?: Input<RestartConcurrency | undefined>;
  /**
   * How long a workload's first new pod stays Ready before the rest follow.
   * @default "30s"
   */
  soak?: Input<string | undefined>;
  /** How long the run watches, starting nothing, after the canary and before it ends. Without it, 4 × soak. */
  bake?: Input<string | undefined>;
  /**
   * The least time between the starts of two workloads.
   * @default "0s"
   */
  delay?: Input<string | undefined>;
  /**
   * The longest wait for one pod's replacement, or for a budget or gate to allow it.
   * @default "10m"
   */
  podTimeout?: Input<string | undefined>;
  /** Past this, nothing new starts and the run pauses. */
  maxDuration?: Input<string | undefined>;
  /**
   * Outside all of these, nothing new starts and the run pauses.
   * @default []
   */
  windows?: Input<Input<RestartWindow>[] | undefined>;
  /**
   * Failed workloads tolerated before the run halts.
   * @default 0
   */
  maxFailures?: Input<number | undefined>;
  /** The wave outputs of other changes. This one starts only when each is complete. */
  after?: Input<unknown[] | undefined>;
  /**
   * Checked between steps. One that cannot be read is closed.
   * @default []
   */
  gates?: Input<Input<Gate>[] | undefined>;
  /**
   * Where the run record is kept.
   * @default "kube-system"
   */
  recordNamespace?: Input<string | undefined>;
  /** How long each new pod is given before an old one goes, if it is behind a Service and has no readiness probe. Without it, 4 × soak. */
  warmUp?: Input<string | undefined>;
  /**
   * Undo a failed surge; with an injector, also exempt the workload.
   * @default true
   */
  rollback?: Input<boolean | undefined>;
  /**
   * Lines of a failed pod's log to print before it is removed. They reach neither state nor record.
   * @default 0
   */
  logTail?: Input<number | undefined>;
  /**
   * What a refresh leads to when pods slipped past the webhook after a finished run.
   * @default "warn"
   */
  onDrift?: Input<"warn" | "restart" | undefined>;
  /**
   * Whether the updates that follow a halt succeed with a warning, or fail until it is lifted.
   * @default "warn"
   */
  whileHalted?: Input<"warn" | "fail" | undefined>;
  /**
   * Before anything is touched, prove that the cluster can start an injected pod.
   * @default true
   */
  preflight?: Input<boolean | Preflight | undefined>;
  /** A kubeconfig: its path, or its contents. */
  kubeconfig?: Input<string | undefined>;
  /** The kubeconfig's context, in place of its current one. */
  context?: Input<string | undefined>;
  /** The kubeconfig's cluster, in place of the context's. */
  cluster?: Input<string | undefined>;
  /** The most requests a second to the API server. */
  requestsPerSecond?: Input<number | undefined>;
}

/** See {@link StagedRestartArgs.until} and {@link StagedRestartArgs.where}, among others. */
export interface PodTest {
  /** Whether KubeArmor confines the pod. */
  confined?: Input<boolean | undefined>;
  /** The name of a container or native sidecar. */
  container?: Input<string | undefined>;
  /** A glob for that container's image. */
  image?: Input<string | undefined>;
  /** The key of an annotation. */
  annotation?: Input<string | undefined>;
  /** The key of a label. */
  label?: Input<string | undefined>;
  /** The value of that annotation or label. */
  value?: Input<string | undefined>;
}

/** See {@link StagedRestartArgs.injector}. */
export interface Injector {
  /** Exempt by a match condition on KubeArmor's webhook. */
  kubearmor?: Input<InjectorKubearmor | undefined>;
  /** Exempt by a match condition on this MutatingWebhookConfiguration, such as an InjectionWebhook's. */
  webhook?: Input<string | undefined>;
  /** Exempt by a label or annotation on the pod template. */
  optOut?: Input<InjectorOptOut | undefined>;
}

/** See {@link Injector.kubearmor}. */
export interface InjectorKubearmor {
  /** The name of KubeArmor's MutatingWebhookConfiguration. */
  webhook: Input<string>;
  /** What a preview assumes before nodes are labelled. */
  enforcer?: Input<"auto" | "apparmor" | "bpf" | undefined>;
  /** The same for the nodes of each pool, in place of enforcer. */
  nodePools?: Input<Input<InjectorKubearmorNodePool>[] | undefined>;
}

/** See {@link InjectorKubearmor.nodePools}. */
export interface InjectorKubearmorNodePool {
  /** The labels of its nodes. */
  nodeSelector: Input<Record<string, Input<string>>>;
  /** What its nodes will use. It lets a pool that scales from zero confine its first pods. */
  enforcer?: Input<"apparmor" | "bpf" | undefined>;
}

/** See {@link Injector.optOut}. */
export interface InjectorOptOut {
  /** The key of the pod label that turns injection off. */
  label?: Input<string | undefined>;
  /** The key of the pod annotation that turns injection off. */
  annotation?: Input<string | undefined>;
  /** The value that turns it off. */
  value: Input<string>;
}

/** As in Kubernetes. A `k8s.types.input.meta.v1.LabelSelector` fits too. */
export interface LabelSelector {
  /** Labels that must all be present. */
  matchLabels?: Input<Record<string, Input<string>> | undefined>;
  /** Requirements that must all hold. */
  matchExpressions?: Input<Input<LabelSelectorMatchExpression>[] | undefined>;
}

/** See {@link LabelSelector.matchExpressions}. */
export interface LabelSelectorMatchExpression {
  /** The label's key. */
  key: Input<string>;
  /** How the label is compared. */
  operator: Input<"In" | "NotIn" | "Exists" | "DoesNotExist" | (string & {})>;
  /** The values, for In and NotIn. */
  values?: Input<Input<string>[] | undefined>;
}

/** See {@link StagedRestartArgs.stages} and {@link KubeArmorRestart.stages}. */
export interface RestartStage {
  /** Its name, for through and in reports. */
  name: Input<string>;
  /** Picks workloads in these namespaces (globs). */
  namespaces?: Input<Input<string>[] | undefined>;
  /** Picks this share of what is left, least at risk first. */
  percent?: Input<number | undefined>;
  /** In place of the run's. */
  concurrency?: Input<RestartStageConcurrency | undefined>;
  /** In place of the run's. */
  soak?: Input<string | undefined>;
  /** How long the run watches after this stage, starting nothing. */
  bake?: Input<string | undefined>;
  /** Picks workloads by their labels. */
  selector?: Input<LabelSelector | undefined>;
}

/** See {@link RestartStage.concurrency}. */
export interface RestartStageConcurrency {
  /** Workloads in flight at once. A percentage gives at least 5. */
  workloads?: Input<number | string | undefined>;
  /** Workloads in flight double, up to this, as earlier ones outlast the bake. */
  rampTo?: Input<number | undefined>;
  /** Pods in flight at once. A percentage gives at least 5. */
  pods?: Input<number | string | undefined>;
  /** Pods in flight at once from any one node. A percentage gives at least 5. */
  podsPerNode?: Input<number | string | undefined>;
}

/** See {@link StagedRestartArgs.concurrency} and {@link KubeArmorRestart.concurrency}. */
export interface RestartConcurrency {
  /**
   * Workloads in flight at once. A percentage gives at least 5.
   * @default 5
   */
  workloads?: Input<number | string | undefined>;
  /** Workloads in flight double, up to this, as earlier ones outlast the bake. */
  rampTo?: Input<number | undefined>;
  /**
   * Pods in flight at once. A percentage gives at least 5.
   * @default "10%"
   */
  pods?: Input<number | string | undefined>;
  /** Pods in flight at once from any one node. A percentage gives at least 5. */
  podsPerNode?: Input<number | string | undefined>;
}

/** See {@link StagedRestartArgs.windows} and {@link PolicyRollout.windows}, among others. */
export interface RestartWindow {
  /** The days on which it opens; without it, every day. */
  days?: Input<Input<"Mon" | "Tue" | "Wed" | "Thu" | "Fri" | "Sat" | "Sun">[] | undefined>;
  /**
   * When it opens and closes. It may run past midnight.
   * @default "00:00-24:00"
   */
  hours?: Input<string | undefined>;
  /**
   * The time zone of days and hours.
   * @default "UTC"
   */
  timeZone?: Input<string | undefined>;
}

/** See {@link StagedRestartArgs.gates} and {@link PolicyRollout.gates}, among others. */
export interface Gate {
  /** Open while a GET succeeds. */
  http?: Input<GateHttp | undefined>;
  /** Open while a query's result is within bounds. */
  prometheus?: Input<GatePrometheus | undefined>;
  /** Open while a field of an object has a value. */
  resource?: Input<GateResource | undefined>;
}

/** See {@link Gate.http}. */
export interface GateHttp {
  /** The URL. */
  url: Input<string>;
  /** Headers to send. They are never logged or recorded. */
  headers?: Input<Record<string, Input<string>> | undefined>;
  /** Certificates in PEM to trust, in place of the machine's. */
  ca?: Input<string | undefined>;
  /** The status that opens the gate; without it, any 2xx. */
  status?: Input<number | undefined>;
}

/** See {@link Gate.prometheus}. */
export interface GatePrometheus {
  /** The URL. */
  url: Input<string>;
  /** Headers to send. They are never logged or recorded. */
  headers?: Input<Record<string, Input<string>> | undefined>;
  /** Certificates in PEM to trust, in place of the machine's. */
  ca?: Input<string | undefined>;
  /** An instant query. An answer with warnings closes the gate. */
  query: Input<string>;
  /** The least that every sample may be. */
  min?: Input<number | undefined>;
  /** The most that every sample may be. */
  max?: Input<number | undefined>;
  /** What no sample means; without it, "closed". With "open" and no bounds, any sample closes the gate. */
  whenEmpty?: Input<"closed" | "open" | undefined>;
}

/** See {@link Gate.resource}. */
export interface GateResource {
  /** The object's API version. */
  apiVersion: Input<string>;
  /** The object's kind. */
  kind: Input<string>;
  /** The object's namespace, if it has one. */
  namespace?: Input<string | undefined>;
  /** The object's name. */
  name: Input<string>;
  /** A path, such as status.ceph.health or status.conditions[type=Ready].status. */
  field: Input<string>;
  /** The value that opens the gate. */
  equals: Input<string | number | boolean>;
}

/** See {@link StagedRestartArgs.preflight} and {@link KubeArmorRestart.preflight}. */
export interface Preflight {
  /**
   * The image of the throwaway Job. It must run as any user.
   * @default "registry.k8s.io/pause:3.10"
   */
  image?: Input<string | undefined>;
  /** Secrets, in the Job's namespace, to pull it with. */
  imagePullSecrets?: Input<Input<string>[] | undefined>;
  /** Where the Job runs; without it, beside the first workloads. */
  namespace?: Input<string | undefined>;
  /** For its pod, where injection is by label. */
  labels?: Input<Record<string, Input<string>> | undefined>;
  /** For its pod, where injection is by annotation. */
  annotations?: Input<Record<string, Input<string>> | undefined>;
}

/** The arguments of `KubeArmor`. */
export interface KubeArmorArgs {
  /**
   * Where it is installed.
   * @default "kubearmor"
   */
  namespace?: Input<string | undefined>;
  /**
   * The KubeArmor release, from v1.5.3.
   * @default "v1.7.4"
   */
  version?: Input<string | undefined>;
  /**
   * What stands before the name of each of KubeArmor's images, for a mirror.
   * @default "docker.io/kubearmor"
   */
  registry?: Input<string | undefined>;
  /** Whole references, digests included. Each replaces the one that registry and version give. */
  images?: Input<Images | undefined>;
  /**
   * Secrets in the namespace, to pull every image with.
   * @default []
   */
  imagePullSecrets?: Input<Input<string>[] | undefined>;
  /**
   * When images are pulled.
   * @default "IfNotPresent"
   */
  imagePullPolicy?: Input<"IfNotPresent" | "Always" | "Never" | undefined>;
  /**
   * The longest wait for a part to work, and in an upgrade for each node's new agent.
   * @default "10m"
   */
  readyTimeout?: Input<string | undefined>;
  /**
   * Creates the namespace if need be, and labels it for privileged pods. It must be a plain value.
   * @default true
   */
  createNamespace?: boolean;
  /**
   * False where the CRDs come from elsewhere. It must be a plain value.
   * @default true
   */
  manageCrds?: boolean;
  /**
   * Replaces upstream's chart or operator, and keeps the policies.
   * @default false
   */
  takeOver?: Input<boolean | undefined>;
  /**
   * auto lets each node's agent choose; apparmor or bpf states the preference for all.
   * @default "auto"
   */
  enforcer?: Input<"auto" | "apparmor" | "bpf" | undefined>;
  /**
   * Decides the runtime's socket and the host paths. auto reads it from the Nodes.
   * @default "auto"
   */
  environment?: Input<
    | "auto"
    | "generic"
    | "gke"
    | "eks"
    | "aks"
    | "bottlerocket"
    | "talos"
    | "k3s"
    | "rke2"
    | "k0s"
    | "microk8s"
    | "minikube"
    | "docker"
    | "cri-o"
    | "openshift"
    | undefined
  >;
  /** Whether the kernels have BTF. Without it, it is judged by their versions. */
  btf?: Input<boolean | undefined>;
  /** The container runtime's socket, in place of the environment's. */
  socket?: Input<string | undefined>;
  /**
   * Nodes that need an agent of their own. A node joins the first that picks it.
   * @default []
   */
  nodePools?: Input<Input<NodePool>[] | undefined>;
  /** What happens to whatever an Allow policy leaves out. */
  defaultPosture?: Input<DefaultPosture | undefined>;
  /**
   * The events that are logged for pods.
   * @default ["process","network"]
   */
  visibility?: Input<Input<"process" | "file" | "network" | "capabilities" | "dns" | "ima">[] | undefined>;
  /** By namespace: `file`, `network`, `capabilities` and `visibility` of its own. It must be a plain object. */
  namespacePostures?: Record<string, Input<NamespacePosture>>;
  /** As a policy's rollout, for a posture that would newly block. false applies it at once. It must not be an Output. */
  postureRollout?: false | PolicyRollout;
  /**
   * The events that are logged for nodes.
   * @default []
   */
  hostVisibility?: Input<Input<"process" | "file" | "network" | "capabilities" | "dns" | "ima">[] | undefined>;
  /**
   * Enforces KubeArmorHostPolicy, which is ignored otherwise.
   * @default false
   */
  hostPolicies?: Input<boolean | undefined>;
  /**
   * Where no policy is enforced, besides kube-system and the install's own. On BPF-LSM, exclude them in each policy too.
   * @default []
   */
  untrackedNamespaces?: Input<Input<string>[] | undefined>;
  /**
   * The cluster's name in alerts.
   * @default "default"
   */
  clusterName?: Input<string | undefined>;
  /** Limits a flood of alerts. */
  alertThrottling?: Input<AlertThrottling | undefined>;
  /** Mutual TLS for the log feeds, with certificates that it makes. It is on unless the agent has a tlsSecret. It must be a plain value. */
  logTls?: boolean;
  /** Gathers the agents' feeds behind one Service. It plays no part in enforcement. */
  relay?: Relay;
  /**
   * Never injected and never restarted (exact names).
   * @default []
   */
  excludeNamespaces?: Input<Input<string>[] | undefined>;
  /** Which new pods are given an AppArmor profile. */
  injection?: Input<KubeArmorInjection | undefined>;
  /** The agent, which runs on every node. */
  agent?: Input<KubeArmorAgent | undefined>;
  /** The controller, which serves the webhook. */
  controller?: Input<KubeArmorController | undefined>;
  /** The webhook's serving certificate. */
  certificate?: Certificate;
  /** Who may write policies in their own namespaces, with no `apparmor` rules. Without it, nobody new. */
  policyAuthors?: KubeArmorPolicyAuthors;
  /**
   * Proves on a throwaway pod that a policy blocks. If that cannot be tried, warn lets the update go on.
   * @default "warn"
   */
  verify?: Input<"warn" | "require" | "off" | undefined>;
  /** Confines running pods by a staged restart. Without it, no pod is touched. */
  restart?: KubeArmorRestart;
  /** Metrics, alerting rules and a dashboard. Without it, there are none. */
  monitoring?: KubeArmorMonitoring;
  /** For the restart, in place of the provider's: a path or contents. */
  kubeconfig?: Input<string | undefined>;
  /** For the restart, in place of the provider's. */
  context?: Input<string | undefined>;
}

/** See {@link KubeArmorArgs.images} and {@link AgentArgs.images}. */
export interface Images {
  /** The agent and its sidecar. It must be the release that version names. */
  agent?: Input<string | undefined>;
  /** The init container of nodes without BTF. */
  init?: Input<string | undefined>;
  /** The relay. */
  relay?: Input<string | undefined>;
  /** Node.js 22.19 or later, for the controller, in place of docker.io/library/node:24.24.0-slim. */
  node?: Input<string | undefined>;
}

/** See {@link KubeArmorArgs.nodePools} and {@link AgentArgs.nodePools}. */
export interface NodePool {
  /** Its DaemonSet is kubearmor-<name>. */
  name: Input<string>;
  /** The labels of its nodes. */
  nodeSelector: Input<Record<string, Input<string>>>;
  /** What its nodes will use. It lets a pool that scales from zero confine its first pods. */
  enforcer?: Input<"apparmor" | "bpf" | undefined>;
  /**
   * Decides the runtime's socket and the host paths. auto reads it from the Nodes.
   * @default "auto"
   */
  environment?: Input<
    | "auto"
    | "generic"
    | "gke"
    | "eks"
    | "aks"
    | "bottlerocket"
    | "talos"
    | "k3s"
    | "rke2"
    | "k0s"
    | "microk8s"
    | "minikube"
    | "docker"
    | "cri-o"
    | "openshift"
    | undefined
  >;
  /** Whether the kernels have BTF. Without it, it is judged by their versions. */
  btf?: Input<boolean | undefined>;
  /** The container runtime's socket, in place of the environment's. */
  socket?: Input<string | undefined>;
}

/** See {@link KubeArmorArgs.defaultPosture} and {@link AgentArgs.defaultPosture}. */
export interface DefaultPosture {
  /**
   * For files and processes.
   * @default "audit"
   */
  file?: Input<"audit" | "block" | undefined>;
  /**
   * For the network.
   * @default "audit"
   */
  network?: Input<"audit" | "block" | undefined>;
  /**
   * For capabilities.
   * @default "audit"
   */
  capabilities?: Input<"audit" | "block" | undefined>;
}

/** See {@link KubeArmorArgs.namespacePostures} and {@link AgentArgs.namespacePostures}. */
export interface NamespacePosture {
  /** For files and processes. */
  file?: Input<"audit" | "block" | undefined>;
  /** For the network. */
  network?: Input<"audit" | "block" | undefined>;
  /** For capabilities. */
  capabilities?: Input<"audit" | "block" | undefined>;
  /** The events that are logged for its pods. */
  visibility?: Input<Input<"process" | "file" | "network" | "capabilities" | "dns" | "ima">[] | undefined>;
}

/** See {@link KubeArmorArgs.postureRollout} and {@link AgentArgs.postureRollout}, among others. */
export interface PolicyRollout extends NotAnOutput {
  /**
   * How long what would be blocked is only audited. "0s" skips the trial.
   * @default "10m"
   */
  trial?: Input<string | undefined>;
  /**
   * How long the workloads are watched after each stage.
   * @default "2m"
   */
  bake?: Input<string | undefined>;
  /** In order. A namespace joins the first that picks it. */
  stages?: Input<Input<PolicyRolloutStage>[] | undefined>;
  /**
   * What may be blocked although the trial or a stage saw it.
   * @default []
   */
  accept?: Input<Input<string | PolicyRolloutAccept>[] | undefined>;
  /**
   * Checked before each stage, and while it bakes.
   * @default []
   */
  gates?: Input<Input<Gate>[] | undefined>;
  /** The pods by which a trial proves that it hears. */
  probe?: Input<PolicyRolloutProbe | undefined>;
  /** For learnt lists in a PolicySet: consents, also to their dry runs' restarts. */
  lists?: Input<PolicyRolloutLists | undefined>;
  /** Stop after this stage, or after the "trial". Changing it approves more. */
  through?: Input<string | undefined>;
  /**
   * The longest wait for a pod to be Ready or replaced, or for a gate.
   * @default "10m"
   */
  podTimeout?: Input<string | undefined>;
  /** Past this, nothing new starts and the run pauses. */
  maxDuration?: Input<string | undefined>;
  /**
   * Outside all of these, nothing new starts and the run pauses.
   * @default []
   */
  windows?: Input<Input<RestartWindow>[] | undefined>;
  /** The wave outputs of other changes. This one starts only when each is complete. */
  after?: Input<unknown[] | undefined>;
  /**
   * Where the run record is kept.
   * @default "kube-system"
   */
  recordNamespace?: Input<string | undefined>;
}

/** See {@link PolicyRollout.stages}. */
export interface PolicyRolloutStage {
  /** Its name, for through and in reports. */
  name: Input<string>;
  /** Picks these namespaces (globs). */
  namespaces?: Input<Input<string>[] | undefined>;
  /** Picks this share of those left, smallest first. */
  percent?: Input<number | undefined>;
  /** In place of the rollout's. */
  bake?: Input<string | undefined>;
}

/** See {@link PolicyRollout.accept}. */
export interface PolicyRolloutAccept {
  /** The workloads (a glob). Alone, it also accepts that they could not be heard. */
  workload: Input<string>;
  /** Only what this program does (a glob). */
  program?: Input<string | undefined>;
  /** Only this file, program or protocol (a glob). */
  resource?: Input<string | undefined>;
}

/** See {@link PolicyRollout.probe}. */
export interface PolicyRolloutProbe {
  /** An image with bash and sleep; without it, the agent's. */
  image?: Input<string | undefined>;
  /** Secrets, in each namespace, to pull it with. */
  imagePullSecrets?: Input<Input<string>[] | undefined>;
  /**
   * The longest that a probe may go unheard, or a stage lack its evidence.
   * @default "2m"
   */
  timeout?: Input<string | undefined>;
}

/** See {@link PolicyRollout.lists}. */
export interface PolicyRolloutLists {
  /**
   * Workloads (globs) whose images need no digest.
   * @default []
   */
  allowTags?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) that need not have been heard to start on both an empty and a full volume.
   * @default []
   */
  allowUnexercised?: Input<Input<string>[] | undefined>;
  /**
   * Whether StatefulSets are restarted, or listed with the command to run.
   * @default "skip"
   */
  statefulSets?: Input<"skip" | "restart" | undefined>;
  /**
   * Whether DaemonSets are restarted, or listed with the command to run.
   * @default "skip"
   */
  daemonSets?: Input<"skip" | "restart" | undefined>;
  /**
   * Workloads (globs) that may go to zero Ready pods.
   * @default []
   */
  allowDowntime?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) whose data may go with their pods, as in an emptyDir. Others are skipped.
   * @default []
   */
  allowDataLoss?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) whose old pod is gone before the new one starts. It implies their downtime.
   * @default []
   */
  stopFirst?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) that may be evicted although an operator owns them.
   * @default []
   */
  allowOperatorOwned?: Input<Input<string>[] | undefined>;
}

/** See {@link KubeArmorArgs.alertThrottling} and {@link AgentArgs.alertThrottling}. */
export interface AlertThrottling {
  /**
   * Whether alerts are throttled.
   * @default true
   */
  enabled?: Input<boolean | undefined>;
  /**
   * The most alerts a second from one container.
   * @default 10
   */
  maxPerSecond?: Input<number | undefined>;
  /**
   * How long its alerts are then dropped.
   * @default 30
   */
  seconds?: Input<number | undefined>;
}

/** See {@link KubeArmorArgs.relay} and {@link AgentArgs.relay}. */
export interface Relay extends NotAnOutput {
  /**
   * Whether it runs. It must be a plain value.
   * @default false
   */
  enabled?: boolean;
  /**
   * Its release, which is numbered apart.
   * @default "v1.4.10"
   */
  version?: Input<string | undefined>;
  /**
   * The feeds that it prints, for a log collector.
   * @default ["alerts"]
   */
  stdout?: Input<Input<"alerts" | "logs" | "messages">[] | undefined>;
  /** With the agent's tlsSecret: a Secret of ca.crt, server.crt, server.key, client.crt and client.key. */
  tlsSecret?: Input<string | undefined>;
  /**
   * The main container's requests and limits.
   * @default {"requests":{"cpu":"10m","memory":"64Mi"}}
   */
  resources?: Input<Resources | undefined>;
  /**
   * The taints that its pods tolerate.
   * @default []
   */
  tolerations?: Input<Input<Toleration>[] | undefined>;
  /** Only Linux nodes with these labels. */
  nodeSelector?: Input<Record<string, Input<string>> | undefined>;
  /** Its priority class. Without one, the agent and the controller outrank workloads and preempt none. */
  priorityClassName?: Input<string | undefined>;
  /** Each field replaces the main container's default. */
  securityContext?: Input<SecurityContext | undefined>;
  /** Added to its pods. */
  podLabels?: Input<Record<string, Input<string>> | undefined>;
  /** Added to its pods. */
  podAnnotations?: Input<Record<string, Input<string>> | undefined>;
}

/** As in Kubernetes. A `k8s.types.input.core.v1.ResourceRequirements` fits too. */
export interface Resources {
  /** What the scheduler sets aside. */
  requests?: Input<Record<string, Input<string>> | undefined>;
  /** The most that the container may use. */
  limits?: Input<Record<string, Input<string>> | undefined>;
}

/** As in Kubernetes. A `k8s.types.input.core.v1.Toleration` fits too. */
export interface Toleration {
  /** The taint's key; without it, every taint. */
  key?: Input<string | undefined>;
  /** Whether the value is compared. */
  operator?: Input<"Exists" | "Equal" | (string & {}) | undefined>;
  /** The taint's value, for Equal. */
  value?: Input<string | undefined>;
  /** Without it, every effect. */
  effect?: Input<"NoSchedule" | "PreferNoSchedule" | "NoExecute" | (string & {}) | undefined>;
  /** How long a NoExecute taint is tolerated. */
  tolerationSeconds?: Input<number | undefined>;
}

/** As in Kubernetes. A `k8s.types.input.core.v1.SecurityContext` fits too. */
export interface SecurityContext {
  /** Runs with every privilege of the host. */
  privileged?: Input<boolean | undefined>;
  /** Lets a process gain privileges. */
  allowPrivilegeEscalation?: Input<boolean | undefined>;
  /** Mounts the image read-only. */
  readOnlyRootFilesystem?: Input<boolean | undefined>;
  /** Refuses to start as root. */
  runAsNonRoot?: Input<boolean | undefined>;
  /** The user id. */
  runAsUser?: Input<number | undefined>;
  /** The group id. */
  runAsGroup?: Input<number | undefined>;
  /** Linux capabilities. */
  capabilities?: Input<SecurityContextCapabilities | undefined>;
  /** The seccomp profile. */
  seccompProfile?: Input<SecurityProfile | undefined>;
  /** The AppArmor profile. */
  appArmorProfile?: Input<SecurityProfile | undefined>;
  /** The SELinux context. */
  seLinuxOptions?: Input<SecurityContextSeLinuxOptions | undefined>;
}

/** See {@link SecurityContext.capabilities}. */
export interface SecurityContextCapabilities {
  /** Capabilities to add. */
  add?: Input<Input<string>[] | undefined>;
  /** Capabilities to drop. */
  drop?: Input<Input<string>[] | undefined>;
}

/** See {@link SecurityContext.seccompProfile} and {@link SecurityContext.appArmorProfile}. */
export interface SecurityProfile {
  /** Where the profile comes from. */
  type: Input<"RuntimeDefault" | "Localhost" | "Unconfined" | (string & {})>;
  /** The profile on the node, for Localhost. */
  localhostProfile?: Input<string | undefined>;
}

/** See {@link SecurityContext.seLinuxOptions}. */
export interface SecurityContextSeLinuxOptions {
  /** The SELinux user. */
  user?: Input<string | undefined>;
  /** The SELinux role. */
  role?: Input<string | undefined>;
  /** The SELinux type. */
  type?: Input<string | undefined>;
  /** The SELinux level. */
  level?: Input<string | undefined>;
}

/** See {@link KubeArmorArgs.injection}. */
export interface KubeArmorInjection {
  /**
   * False leaves new pods alone, and makes restart unconfine the fleet.
   * @default true
   */
  enabled?: Input<boolean | undefined>;
  /** Only these namespaces (exact names). */
  namespaces?: Input<Input<string>[] | undefined>;
  /** Only namespaces with these labels. */
  namespaceSelector?: Input<LabelSelector | undefined>;
  /**
   * Workloads that are neither injected nor restarted, as namespace/name or namespace/kind/name.
   * @default []
   */
  exempt?: Input<Input<string>[] | undefined>;
  /**
   * How long a new pod waits for a silent webhook.
   * @default 3
   */
  timeoutSeconds?: Input<number | undefined>;
  /**
   * For a pod that could reach nodes with and without AppArmor: steer keeps it to those with.
   * @default "skip"
   */
  mixedNodes?: Input<"skip" | "steer" | undefined>;
}

/** See {@link KubeArmorArgs.agent}. */
export interface KubeArmorAgent {
  /**
   * The main container's requests and limits.
   * @default {"requests":{"cpu":"10m","memory":"64Mi"}}
   */
  resources?: Input<Resources | undefined>;
  /**
   * The taints that its pods tolerate.
   * @default [{"operator":"Exists"}]
   */
  tolerations?: Input<Input<Toleration>[] | undefined>;
  /** Only Linux nodes with these labels. */
  nodeSelector?: Input<Record<string, Input<string>> | undefined>;
  /** Its priority class. Without one, the agent and the controller outrank workloads and preempt none. */
  priorityClassName?: Input<string | undefined>;
  /** Each field replaces the main container's default. */
  securityContext?: Input<SecurityContext | undefined>;
  /** Added to its pods. */
  podLabels?: Input<Record<string, Input<string>> | undefined>;
  /** Added to its pods. */
  podAnnotations?: Input<Record<string, Input<string>> | undefined>;
  /** The key of a taint that new nodes join with. It is removed from each once its agent enforces. */
  startupTaint?: Input<string | undefined>;
  /** The most of a pool's agents that an upgrade replaces at once. Without it, 10%; with rollout: false, 1. */
  maxUnavailable?: Input<number | string | undefined>;
  /** The pace of an upgrade, which is staged and reverted on harm. false makes it a plain rolling update. */
  rollout?: Input<false | AgentRollout | undefined>;
  /**
   * The log feed, on each node's addresses.
   * @default 32767
   */
  logPort?: Input<number | undefined>;
  /**
   * The health service, on each node's addresses.
   * @default 29766
   */
  healthPort?: Input<number | undefined>;
  /** In place of logTls: a kubernetes.io/tls Secret holding your own CA, for the feed and its clients. */
  tlsSecret?: Input<string | undefined>;
  /**
   * Further flags. One that would break a promise is refused.
   * @default []
   */
  extraArgs?: Input<Input<string>[] | undefined>;
  /**
   * Flags that are passed unchecked, last of all.
   * @default []
   */
  unsafeArgs?: Input<Input<string>[] | undefined>;
  /**
   * Lets the agent unload each AppArmor profile that it updates, as upstream's does. Its pods lose it for good.
   * @default false
   */
  unsafeUnloadProfiles?: Input<boolean | undefined>;
}

/** See {@link KubeArmorAgent.rollout} and {@link AgentArgs.rollout}. */
export interface AgentRollout {
  /**
   * How long a new agent must stay up before the next node takes its turn.
   * @default "30s"
   */
  soak?: Input<string | undefined>;
  /** How much longer each canary, and the last stage, is watched while nothing starts. Without it, 4 × soak. */
  bake?: Input<string | undefined>;
  /** What follows the canaries, in order. Without it, early (1% of each pool) and rest. */
  stages?: Input<Input<AgentRolloutStage>[] | undefined>;
  /**
   * Checked between steps. One that cannot be read is closed.
   * @default []
   */
  gates?: Input<Input<Gate>[] | undefined>;
  /** Stop after this stage. Changing it approves a later one. */
  through?: Input<string | undefined>;
  /**
   * Outside all of these, nothing new starts and the run pauses.
   * @default []
   */
  windows?: Input<Input<RestartWindow>[] | undefined>;
  /** Past this, nothing new starts and the run pauses. */
  maxDuration?: Input<string | undefined>;
  /** The wave outputs of other changes. This one starts only when each is complete. */
  after?: Input<unknown[] | undefined>;
  /**
   * The longest wait for an application's pod to be Ready, or for a gate.
   * @default "10m"
   */
  podTimeout?: Input<string | undefined>;
  /**
   * Where the run record is kept.
   * @default "kube-system"
   */
  recordNamespace?: Input<string | undefined>;
}

/** See {@link AgentRollout.stages}. */
export interface AgentRolloutStage {
  /** Its name, for through and in reports. */
  name: Input<string>;
  /** Picks the nodes with these labels. */
  nodeSelector?: Input<Record<string, Input<string>> | undefined>;
  /** Picks this share of what is left of each pool, emptiest nodes first. */
  percent?: Input<number | undefined>;
  /** In place of the upgrade's. */
  soak?: Input<string | undefined>;
  /** How long the upgrade watches after this stage, starting nothing. */
  bake?: Input<string | undefined>;
}

/** See {@link KubeArmorArgs.controller}. */
export interface KubeArmorController {
  /**
   * The main container's requests and limits.
   * @default {"requests":{"cpu":"10m","memory":"64Mi"}}
   */
  resources?: Input<Resources | undefined>;
  /**
   * The taints that its pods tolerate.
   * @default []
   */
  tolerations?: Input<Input<Toleration>[] | undefined>;
  /** Only Linux nodes with these labels. */
  nodeSelector?: Input<Record<string, Input<string>> | undefined>;
  /** Its priority class. Without one, the agent and the controller outrank workloads and preempt none. */
  priorityClassName?: Input<string | undefined>;
  /** Each field replaces the main container's default. */
  securityContext?: Input<SecurityContext | undefined>;
  /** Added to its pods. */
  podLabels?: Input<Record<string, Input<string>> | undefined>;
  /** Added to its pods. */
  podAnnotations?: Input<Record<string, Input<string>> | undefined>;
  /**
   * While none is ready, new pods start unconfined.
   * @default 2
   */
  replicas?: Input<number | undefined>;
  /**
   * For an API server that cannot reach pods, as on EKS with an overlay.
   * @default false
   */
  hostNetwork?: Input<boolean | undefined>;
  /**
   * The webhook's port, which the API server must reach.
   * @default 9443
   */
  port?: Input<number | undefined>;
  /**
   * The port of its probes.
   * @default 8081
   */
  healthPort?: Input<number | undefined>;
}

/** See {@link KubeArmorArgs.certificate} and {@link ControllerArgs.certificate}. */
export interface Certificate extends NotAnOutput {
  /**
   * How long it is valid. It is renewed once half of that has passed.
   * @default "730d"
   */
  validity?: Input<string | undefined>;
  /**
   * Has cert-manager issue and renew it. It must be a plain value.
   * @default false
   */
  certManager?: boolean;
  /** With certManager, an issuer of yours in place of a private CA. */
  issuerRef?: CertificateIssuerRef;
}

/** See {@link Certificate.issuerRef}. */
export interface CertificateIssuerRef extends NotAnOutput {
  /** The issuer's name. */
  name: Input<string>;
  /**
   * Issuer, ClusterIssuer or an external issuer's kind.
   * @default "Issuer"
   */
  kind?: Input<string | undefined>;
  /**
   * The issuer's API group.
   * @default "cert-manager.io"
   */
  group?: Input<string | undefined>;
}

/** See {@link KubeArmorArgs.policyAuthors}. */
export interface KubeArmorPolicyAuthors extends NotAnOutput {
  /** Whoever has one of these built-in roles in a namespace. Without `groups`, it is admin; else none. */
  roles?: Input<Input<"admin" | "edit">[] | undefined>;
  /** Groups, each with its namespaces. */
  groups?: KubeArmorPolicyAuthorsGroup[];
}

/** See {@link KubeArmorPolicyAuthors.groups}. */
export interface KubeArmorPolicyAuthorsGroup extends NotAnOutput {
  /** The group, as the API server knows it. */
  name: Input<string>;
  /** Where it may write them. They must exist. */
  namespaces: string[];
}

/** See {@link KubeArmorArgs.restart}. */
export interface KubeArmorRestart extends NotAnOutput {
  /**
   * A change starts a new run.
   * @default []
   */
  triggers?: Input<unknown[] | undefined>;
  /** Only these namespaces (globs). The system's and the provider's are reached only by exact name. */
  namespaces?: Input<Input<string>[] | undefined>;
  /**
   * Never these namespaces (globs).
   * @default []
   */
  excludeNamespaces?: Input<Input<string>[] | undefined>;
  /** Only namespaces with these labels. */
  namespaceSelector?: Input<LabelSelector | undefined>;
  /**
   * Never these workloads (globs).
   * @default []
   */
  exclude?: Input<Input<string>[] | undefined>;
  /** Only workloads with these labels, on themselves or their pods. */
  selector?: Input<LabelSelector | undefined>;
  /**
   * Whether StatefulSets are restarted, or listed with the command to run.
   * @default "skip"
   */
  statefulSets?: Input<"skip" | "restart" | undefined>;
  /**
   * Whether DaemonSets are restarted, or listed with the command to run.
   * @default "skip"
   */
  daemonSets?: Input<"skip" | "restart" | undefined>;
  /**
   * Workloads (globs) that may go to zero Ready pods.
   * @default []
   */
  allowDowntime?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) whose data may go with their pods, as in an emptyDir. Others are skipped.
   * @default []
   */
  allowDataLoss?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) whose old pod is gone before the new one starts. It implies their downtime.
   * @default []
   */
  stopFirst?: Input<Input<string>[] | undefined>;
  /**
   * Injected containers that new pods may lack. Losing any other is a failure.
   * @default []
   */
  dropContainers?: Input<Input<string>[] | undefined>;
  /**
   * Workloads (globs) that may be evicted although an operator owns them.
   * @default []
   */
  allowOperatorOwned?: Input<Input<string>[] | undefined>;
  /**
   * The method for Deployments that could go either way.
   * @default "evict"
   */
  prefer?: Input<"evict" | "surge" | undefined>;
  /** In order. A workload joins the first that picks it. */
  stages?: Input<Input<RestartStage>[] | undefined>;
  /** Stop after this stage. Changing it approves a later one. */
  through?: Input<string | undefined>;
  /** How much is in flight at once. */
  concurrency?: Input<RestartConcurrency | undefined>;
  /**
   * How long a workload's first new pod stays Ready before the rest follow.
   * @default "30s"
   */
  soak?: Input<string | undefined>;
  /** How long the run watches, starting nothing, after the canary and before it ends. Without it, 4 × soak. */
  bake?: Input<string | undefined>;
  /**
   * The least time between the starts of two workloads.
   * @default "0s"
   */
  delay?: Input<string | undefined>;
  /**
   * The longest wait for one pod's replacement, or for a budget or gate to allow it.
   * @default "10m"
   */
  podTimeout?: Input<string | undefined>;
  /** Past this, nothing new starts and the run pauses. */
  maxDuration?: Input<string | undefined>;
  /**
   * Outside all of these, nothing new starts and the run pauses.
   * @default []
   */
  windows?: Input<Input<RestartWindow>[] | undefined>;
  /**
   * Failed workloads tolerated before the run halts.
   * @default 0
   */
  maxFailures?: Input<number | undefined>;
  /** The wave outputs of other changes. This one starts only when each is complete. */
  after?: Input<unknown[] | undefined>;
  /**
   * Checked between steps. One that cannot be read is closed.
   * @default []
   */
  gates?: Input<Input<Gate>[] | undefined>;
  /** Where the run record is kept; without it, the install's own. */
  recordNamespace?: Input<string | undefined>;
  /** How long each new pod is given before an old one goes, if it is behind a Service and has no readiness probe. Without it, 4 × soak. */
  warmUp?: Input<string | undefined>;
  /**
   * Undo a failed surge; with an injector, also exempt the workload.
   * @default true
   */
  rollback?: Input<boolean | undefined>;
  /**
   * Lines of a failed pod's log to print before it is removed. They reach neither state nor record.
   * @default 0
   */
  logTail?: Input<number | undefined>;
  /**
   * What a refresh leads to when pods slipped past the webhook after a finished run.
   * @default "warn"
   */
  onDrift?: Input<"warn" | "restart" | undefined>;
  /**
   * Whether the updates that follow a halt succeed with a warning, or fail until it is lifted.
   * @default "warn"
   */
  whileHalted?: Input<"warn" | "fail" | undefined>;
  /**
   * Before anything is touched, prove that the cluster can start an injected pod.
   * @default true
   */
  preflight?: Input<boolean | Preflight | undefined>;
}

/** See {@link KubeArmorArgs.monitoring}. */
export interface KubeArmorMonitoring extends NotAnOutput {
  /**
   * Makes a PodMonitor, which needs the Prometheus Operator. It must be a plain value.
   * @default true
   */
  podMonitor?: boolean;
  /**
   * Makes a PrometheusRule with the alerts, which needs it too. It must be a plain value.
   * @default true
   */
  rules?: boolean;
  /**
   * Makes a ConfigMap labelled grafana_dashboard. It must be a plain value.
   * @default true
   */
  dashboard?: boolean;
  /** Added to those three, for the selectors of your Prometheus and Grafana. */
  labels?: Input<Record<string, Input<string>> | undefined>;
  /**
   * The least time between two readings of the cluster.
   * @default "1m"
   */
  interval?: Input<string | undefined>;
  /**
   * Where you keep this package's docs/monitoring.md. Each alert links to its section there.
   * @default "node_modules/pulumi-kubearmor/docs/monitoring.md"
   */
  runbookUrl?: Input<string | undefined>;
  /**
   * The main container's requests and limits.
   * @default {"requests":{"cpu":"10m","memory":"64Mi"}}
   */
  resources?: Input<Resources | undefined>;
  /**
   * The taints that its pods tolerate.
   * @default []
   */
  tolerations?: Input<Input<Toleration>[] | undefined>;
  /** Only Linux nodes with these labels. */
  nodeSelector?: Input<Record<string, Input<string>> | undefined>;
  /** Its priority class. Without one, the agent and the controller outrank workloads and preempt none. */
  priorityClassName?: Input<string | undefined>;
  /** Each field replaces the main container's default. */
  securityContext?: Input<SecurityContext | undefined>;
  /** Added to its pods. */
  podLabels?: Input<Record<string, Input<string>> | undefined>;
  /** Added to its pods. */
  podAnnotations?: Input<Record<string, Input<string>> | undefined>;
}

/** The arguments of `Agent`. */
export interface AgentArgs {
  /**
   * Where it is installed.
   * @default "kubearmor"
   */
  namespace?: Input<string | undefined>;
  /**
   * The KubeArmor release, from v1.5.3.
   * @default "v1.7.4"
   */
  version?: Input<string | undefined>;
  /**
   * What stands before the name of each of KubeArmor's images, for a mirror.
   * @default "docker.io/kubearmor"
   */
  registry?: Input<string | undefined>;
  /** Whole references, digests included. Each replaces the one that registry and version give. */
  images?: Input<Images | undefined>;
  /**
   * Secrets in the namespace, to pull every image with.
   * @default []
   */
  imagePullSecrets?: Input<Input<string>[] | undefined>;
  /**
   * When images are pulled.
   * @default "IfNotPresent"
   */
  imagePullPolicy?: Input<"IfNotPresent" | "Always" | "Never" | undefined>;
  /**
   * The longest wait for a part to work, and in an upgrade for each node's new agent.
   * @default "10m"
   */
  readyTimeout?: Input<string | undefined>;
  /**
   * Creates the namespace if need be, and labels it for privileged pods. It must be a plain value.
   * @default true
   */
  createNamespace?: boolean;
  /**
   * False where the CRDs come from elsewhere. It must be a plain value.
   * @default true
   */
  manageCrds?: boolean;
  /**
   * Replaces upstream's chart or operator, and keeps the policies.
   * @default false
   */
  takeOver?: Input<boolean | undefined>;
  /**
   * auto lets each node's agent choose; apparmor or bpf states the preference for all.
   * @default "auto"
   */
  enforcer?: Input<"auto" | "apparmor" | "bpf" | undefined>;
  /**
   * Decides the runtime's socket and the host paths. auto reads it from the Nodes.
   * @default "auto"
   */
  environment?: Input<
    | "auto"
    | "generic"
    | "gke"
    | "eks"
    | "aks"
    | "bottlerocket"
    | "talos"
    | "k3s"
    | "rke2"
    | "k0s"
    | "microk8s"
    | "minikube"
    | "docker"
    | "cri-o"
    | "openshift"
    | undefined
  >;
  /** Whether the kernels have BTF. Without it, it is judged by their versions. */
  btf?: Input<boolean | undefined>;
  /** The container runtime's socket, in place of the environment's. */
  socket?: Input<string | undefined>;
  /**
   * Nodes that need an agent of their own. A node joins the first that picks it.
   * @default []
   */
  nodePools?: Input<Input<NodePool>[] | undefined>;
  /** What happens to whatever an Allow policy leaves out. */
  defaultPosture?: Input<DefaultPosture | undefined>;
  /**
   * The events that are logged for pods.
   * @default ["process","network"]
   */
  visibility?: Input<Input<"process" | "file" | "network" | "capabilities" | "dns" | "ima">[] | undefined>;
  /** By namespace: `file`, `network`, `capabilities` and `visibility` of its own. It must be a plain object. */
  namespacePostures?: Record<string, Input<NamespacePosture>>;
  /** As a policy's rollout, for a posture that would newly block. false applies it at once. It must not be an Output. */
  postureRollout?: false | PolicyRollout;
  /**
   * The events that are logged for nodes.
   * @default []
   */
  hostVisibility?: Input<Input<"process" | "file" | "network" | "capabilities" | "dns" | "ima">[] | undefined>;
  /**
   * Enforces KubeArmorHostPolicy, which is ignored otherwise.
   * @default false
   */
  hostPolicies?: Input<boolean | undefined>;
  /**
   * Where no policy is enforced, besides kube-system and the install's own. On BPF-LSM, exclude them in each policy too.
   * @default []
   */
  untrackedNamespaces?: Input<Input<string>[] | undefined>;
  /**
   * The cluster's name in alerts.
   * @default "default"
   */
  clusterName?: Input<string | undefined>;
  /** Limits a flood of alerts. */
  alertThrottling?: Input<AlertThrottling | undefined>;
  /** Mutual TLS for the log feeds, with certificates that it makes. It is on unless the agent has a tlsSecret. It must be a plain value. */
  logTls?: boolean;
  /** Gathers the agents' feeds behind one Service. It plays no part in enforcement. */
  relay?: Relay;
  /**
   * The main container's requests and limits.
   * @default {"requests":{"cpu":"10m","memory":"64Mi"}}
   */
  resources?: Input<Resources | undefined>;
  /**
   * The taints that its pods tolerate.
   * @default [{"operator":"Exists"}]
   */
  tolerations?: Input<Input<Toleration>[] | undefined>;
  /** Only Linux nodes with these labels. */
  nodeSelector?: Input<Record<string, Input<string>> | undefined>;
  /** Its priority class. Without one, the agent and the controller outrank workloads and preempt none. */
  priorityClassName?: Input<string | undefined>;
  /** Each field replaces the main container's default. */
  securityContext?: Input<SecurityContext | undefined>;
  /** Added to its pods. */
  podLabels?: Input<Record<string, Input<string>> | undefined>;
  /** Added to its pods. */
  podAnnotations?: Input<Record<string, Input<string>> | undefined>;
  /** The key of a taint that new nodes join with. It is removed from each once its agent enforces. */
  startupTaint?: Input<string | undefined>;
  /** The most of a pool's agents that an upgrade replaces at once. Without it, 10%; with rollout: false, 1. */
  maxUnavailable?: Input<number | string | undefined>;
  /** The pace of an upgrade, which is staged and reverted on harm. false makes it a plain rolling update. */
  rollout?: Input<false | AgentRollout | undefined>;
  /**
   * The log feed, on each node's addresses.
   * @default 32767
   */
  logPort?: Input<number | undefined>;
  /**
   * The health service, on each node's addresses.
   * @default 29766
   */
  healthPort?: Input<number | undefined>;
  /** In place of logTls: a kubernetes.io/tls Secret holding your own CA, for the feed and its clients. */
  tlsSecret?: Input<string | undefined>;
  /**
   * Further flags. One that would break a promise is refused.
   * @default []
   */
  extraArgs?: Input<Input<string>[] | undefined>;
  /**
   * Flags that are passed unchecked, last of all.
   * @default []
   */
  unsafeArgs?: Input<Input<string>[] | undefined>;
  /**
   * Lets the agent unload each AppArmor profile that it updates, as upstream's does. Its pods lose it for good.
   * @default false
   */
  unsafeUnloadProfiles?: Input<boolean | undefined>;
  /**
   * With off, the canaries of an upgrade need not show on a throwaway pod that a policy blocks.
   * @default "warn"
   */
  verify?: Input<"warn" | "require" | "off" | undefined>;
}

/** The arguments of `Controller`. */
export interface ControllerArgs {
  /** The Agent, or its ref output. The controller starts once the agents are ready. */
  agent: Agent | Input<AgentRef>;
  /** The webhook's serving certificate. */
  certificate?: Certificate;
  /**
   * The main container's requests and limits.
   * @default {"requests":{"cpu":"10m","memory":"64Mi"}}
   */
  resources?: Input<Resources | undefined>;
  /**
   * The taints that its pods tolerate.
   * @default []
   */
  tolerations?: Input<Input<Toleration>[] | undefined>;
  /** Only Linux nodes with these labels. */
  nodeSelector?: Input<Record<string, Input<string>> | undefined>;
  /** Its priority class. Without one, the agent and the controller outrank workloads and preempt none. */
  priorityClassName?: Input<string | undefined>;
  /** Each field replaces the main container's default. */
  securityContext?: Input<SecurityContext | undefined>;
  /** Added to its pods. */
  podLabels?: Input<Record<string, Input<string>> | undefined>;
  /** Added to its pods. */
  podAnnotations?: Input<Record<string, Input<string>> | undefined>;
  /**
   * While none is ready, new pods start unconfined.
   * @default 2
   */
  replicas?: Input<number | undefined>;
  /**
   * For an API server that cannot reach pods, as on EKS with an overlay.
   * @default false
   */
  hostNetwork?: Input<boolean | undefined>;
  /**
   * The webhook's port, which the API server must reach.
   * @default 9443
   */
  port?: Input<number | undefined>;
  /**
   * The port of its probes.
   * @default 8081
   */
  healthPort?: Input<number | undefined>;
  /**
   * For a pod that could reach nodes with and without AppArmor: steer keeps it to those with.
   * @default "skip"
   */
  mixedNodes?: Input<"skip" | "steer" | undefined>;
}

/** The arguments of `Webhook`. */
export interface WebhookArgs {
  /** The Controller, or its ref output. The webhook is registered once it is ready. */
  controller: Controller | Input<ControllerRef>;
  /**
   * Never injected and never restarted (exact names).
   * @default []
   */
  excludeNamespaces?: Input<Input<string>[] | undefined>;
  /** Which new pods are given an AppArmor profile. */
  injection?: Input<WebhookInjection | undefined>;
  /** For the webhook's test, in place of the provider's. */
  kubeconfig?: Input<string | undefined>;
  /** For the webhook's test, in place of the provider's. */
  context?: Input<string | undefined>;
}

/** See {@link WebhookArgs.injection}. */
export interface WebhookInjection {
  /**
   * False leaves new pods alone, and makes restart unconfine the fleet.
   * @default true
   */
  enabled?: Input<boolean | undefined>;
  /** Only these namespaces (exact names). */
  namespaces?: Input<Input<string>[] | undefined>;
  /** Only namespaces with these labels. */
  namespaceSelector?: Input<LabelSelector | undefined>;
  /**
   * Workloads that are neither injected nor restarted, as namespace/name or namespace/kind/name.
   * @default []
   */
  exempt?: Input<Input<string>[] | undefined>;
  /**
   * How long a new pod waits for a silent webhook.
   * @default 3
   */
  timeoutSeconds?: Input<number | undefined>;
}

/** The arguments of `InjectionWebhook`. */
export interface InjectionWebhookArgs {
  /** The Service in front of the injector. */
  service: Input<InjectionWebhookService>;
  /** Where the injector takes admission reviews. */
  path: Input<string>;
  /** What an injected pod has, in the form of a restart's until. */
  carries: Input<PodTest>;
  /** Of the MutatingWebhookConfiguration, in place of SERVICE.NAMESPACE.svc. */
  name?: Input<string | undefined>;
  /**
   * Never injected (exact names).
   * @default []
   */
  excludeNamespaces?: Input<Input<string>[] | undefined>;
  /** Which new pods are sent to the injector. */
  injection?: Input<InjectionWebhookInjection | undefined>;
  /** The injector's serving certificate. */
  certificate?: Input<InjectionWebhookCertificate | undefined>;
  /** The dry-run pod by which the injector is proved. */
  probe?: Input<InjectionWebhookProbe | undefined>;
  /**
   * How long the injector may take to start and pass the proof.
   * @default "5m"
   */
  readyTimeout?: Input<string | undefined>;
  /** For the proof, in place of the provider's. */
  kubeconfig?: Input<string | undefined>;
  /** For the proof, in place of the provider's. */
  context?: Input<string | undefined>;
}

/** See {@link InjectionWebhookArgs.service}. */
export interface InjectionWebhookService {
  /** Its namespace, which must exist and is never injected. */
  namespace: Input<string>;
  /** Its name. */
  name: Input<string>;
  /**
   * Its port.
   * @default 443
   */
  port?: Input<number | undefined>;
}

/** See {@link InjectionWebhookArgs.injection}. */
export interface InjectionWebhookInjection {
  /**
   * False leaves new pods alone, and keeps the registration.
   * @default true
   */
  enabled?: Input<boolean | undefined>;
  /** Only these namespaces (exact names). */
  namespaces?: Input<Input<string>[] | undefined>;
  /** Only namespaces with these labels. */
  namespaceSelector?: Input<LabelSelector | undefined>;
  /**
   * Workloads that are not injected, as namespace/name or namespace/kind/name.
   * @default []
   */
  exempt?: Input<Input<string>[] | undefined>;
  /**
   * How long a new pod waits for a silent webhook.
   * @default 3
   */
  timeoutSeconds?: Input<number | undefined>;
  /** Only pods with these labels. */
  selector?: Input<LabelSelector | undefined>;
  /**
   * Calls it again if a later webhook changes the pod. It must not inject twice.
   * @default false
   */
  reinvoke?: Input<boolean | undefined>;
}

/** See {@link InjectionWebhookArgs.certificate}. */
export interface InjectionWebhookCertificate {
  /** The TLS Secret for the injector to mount, in place of SERVICE-tls. */
  secretName?: Input<string | undefined>;
  /**
   * How long it is valid. It is renewed once half of that has passed.
   * @default "730d"
   */
  validity?: Input<string | undefined>;
}

/** See {@link InjectionWebhookArgs.probe}. */
export interface InjectionWebhookProbe {
  /** Where pods opt in by label. */
  labels?: Input<Record<string, Input<string>> | undefined>;
  /** Where pods opt in by annotation. */
  annotations?: Input<Record<string, Input<string>> | undefined>;
  /**
   * For clusters that admit only some. It is never pulled.
   * @default "registry.k8s.io/pause:3.10"
   */
  image?: Input<string | undefined>;
}

/** The arguments of `SecurityPolicy`, which depend on its `kind`. */
export type SecurityPolicyArgs =
  KubeArmorPolicyArgs | KubeArmorClusterPolicyArgs | KubeArmorHostPolicyArgs | KubeArmorNetworkPolicyArgs;

/** The arguments of a `SecurityPolicy` that is a KubeArmorPolicy. */
export interface KubeArmorPolicyArgs {
  /** Which kind of policy. It must be a plain value. */
  kind?: "KubeArmorPolicy";
  /** What it selects, and its rules. */
  spec: Input<KubeArmorPolicySpec>;
  /** Accepted so that a manifest can be passed as it is. */
  apiVersion?: Input<"security.kubearmor.com/v1" | undefined>;
  /** The policy's name and namespace. */
  metadata?: Input<PolicyMetadata | undefined>;
  /** How what would newly block is tried and staged. false applies it at once. It must not be an Output. */
  rollout?: false | PolicyRollout;
}

/** See {@link KubeArmorPolicyArgs.spec}. */
export interface KubeArmorPolicySpec {
  /** The pods that it applies to. */
  selector?: Input<PolicySelector | undefined>;
  /** Which programs may run. */
  process?: Input<ProcessRules | undefined>;
  /** Which files may be opened. */
  file?: Input<FileRules | undefined>;
  /** Which system calls are audited. */
  syscalls?: Input<SyscallsRules | undefined>;
  /** Rules in AppArmor's own language. */
  apparmor?: Input<string | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
  /** Which sockets and names may be used. */
  network?: Input<NetworkRules | undefined>;
  /** Which capabilities may be used. */
  capabilities?: Input<CapabilitiesRules | undefined>;
  /** Built-in protections. */
  presets?: Input<Input<PolicyPreset>[] | undefined>;
}

/** See {@link KubeArmorPolicySpec.selector} and {@link KubeArmorNetworkPolicySpec.selector}. */
export interface PolicySelector {
  /** Labels that must all be present. */
  matchLabels?: Input<Record<string, Input<string>> | undefined>;
  /** Requirements that must all hold. */
  matchExpressions?: Input<Input<PolicySelectorMatchExpression>[] | undefined>;
}

/** See {@link PolicySelector.matchExpressions}. */
export interface PolicySelectorMatchExpression {
  /** What is compared. */
  key?: Input<"label" | undefined>;
  /** Whether a match is wanted or unwanted. */
  operator?: Input<"In" | "NotIn" | undefined>;
  /** Namespaces, or labels as "key=value". */
  values?: Input<Input<string>[] | undefined>;
}

/** See {@link KubeArmorPolicySpec.process} and {@link KubeArmorClusterPolicySpec.process}, among others. */
export interface ProcessRules {
  /** Programs. */
  matchPaths?: Input<Input<ProcessPathRule>[] | undefined>;
  /** Directories of programs. */
  matchDirectories?: Input<Input<ProcessDirectoryRule>[] | undefined>;
  /** Programs, by pattern. */
  matchPatterns?: Input<Input<ProcessPatternRule>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link ProcessRules.matchPaths}. */
export interface ProcessPathRule {
  /** The absolute path of a file. */
  path?: Input<string | undefined>;
  /** A program's name, at any path. */
  execname?: Input<string | undefined>;
  /** The arguments that it may be given. */
  allowedArgs?: Input<Input<string>[] | undefined>;
  /** With Allow, only for the file's owner. */
  ownerOnly?: Input<boolean | undefined>;
  /** Whether the rule covers processes that run in a terminal. */
  pts?: Input<boolean | undefined>;
  /** Only when one of these programs does it. */
  fromSource?: Input<Input<RuleSource>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link ProcessPathRule.fromSource} and {@link ProcessDirectoryRule.fromSource}, among others. */
export interface RuleSource {
  /** The absolute path of a file. */
  path?: Input<string | undefined>;
}

/** See {@link ProcessRules.matchDirectories}. */
export interface ProcessDirectoryRule {
  /** The absolute path of a directory, ending in /. */
  dir: Input<string>;
  /** Subdirectories too. */
  recursive?: Input<boolean | undefined>;
  /** With Allow, only for the file's owner. */
  ownerOnly?: Input<boolean | undefined>;
  /** Whether the rule covers processes that run in a terminal. */
  pts?: Input<boolean | undefined>;
  /** Only when one of these programs does it. */
  fromSource?: Input<Input<RuleSource>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link ProcessRules.matchPatterns}. */
export interface ProcessPatternRule {
  /** An AppArmor glob. */
  pattern: Input<string>;
  /** With Allow, only for the file's owner. */
  ownerOnly?: Input<boolean | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link KubeArmorPolicySpec.file} and {@link KubeArmorClusterPolicySpec.file}, among others. */
export interface FileRules {
  /** Files. */
  matchPaths?: Input<Input<FilePathRule>[] | undefined>;
  /** Directories. */
  matchDirectories?: Input<Input<FileDirectoryRule>[] | undefined>;
  /** Files, by pattern. */
  matchPatterns?: Input<Input<FilePatternRule>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link FileRules.matchPaths}. */
export interface FilePathRule {
  /** The absolute path of a file. */
  path: Input<string>;
  /** Only reading is permitted. */
  readOnly?: Input<boolean | undefined>;
  /** With Allow, only for the file's owner. */
  ownerOnly?: Input<boolean | undefined>;
  /** Whether the rule covers processes that run in a terminal. */
  pts?: Input<boolean | undefined>;
  /** Only when one of these programs does it. */
  fromSource?: Input<Input<RuleSource>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link FileRules.matchDirectories}. */
export interface FileDirectoryRule {
  /** The absolute path of a directory, ending in /. */
  dir: Input<string>;
  /** Subdirectories too. */
  recursive?: Input<boolean | undefined>;
  /** Only reading is permitted. */
  readOnly?: Input<boolean | undefined>;
  /** With Allow, only for the file's owner. */
  ownerOnly?: Input<boolean | undefined>;
  /** Whether the rule covers processes that run in a terminal. */
  pts?: Input<boolean | undefined>;
  /** Only when one of these programs does it. */
  fromSource?: Input<Input<RuleSource>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link FileRules.matchPatterns}. */
export interface FilePatternRule {
  /** An AppArmor glob. */
  pattern: Input<string>;
  /** Only reading is permitted. */
  readOnly?: Input<boolean | undefined>;
  /** With Allow, only for the file's owner. */
  ownerOnly?: Input<boolean | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link KubeArmorPolicySpec.syscalls} and {@link KubeArmorClusterPolicySpec.syscalls}, among others. */
export interface SyscallsRules {
  /** System calls. */
  matchSyscalls?: Input<Input<SyscallRule>[] | undefined>;
  /** System calls on a path. */
  matchPaths?: Input<Input<SyscallsPathRule>[] | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link SyscallsRules.matchSyscalls}. */
export interface SyscallRule {
  /** The system calls. */
  syscall?: Input<Input<string>[] | undefined>;
  /** Only when one of these programs makes the call. */
  fromSource?: Input<Input<SyscallRuleFromSource>[] | undefined>;
}

/** See {@link SyscallRule.fromSource} and {@link SyscallsPathRule.fromSource}. */
export interface SyscallRuleFromSource {
  /** The absolute path of a file. */
  path?: Input<string | undefined>;
  /** A directory of programs. */
  dir?: Input<string | undefined>;
  /** Subdirectories too. */
  recursive?: Input<boolean | undefined>;
}

/** See {@link SyscallsRules.matchPaths}. */
export interface SyscallsPathRule {
  /** A file, or a directory ending in /. */
  path?: Input<string | undefined>;
  /** Subdirectories too. */
  recursive?: Input<boolean | undefined>;
  /** The system calls. */
  syscall?: Input<Input<string>[] | undefined>;
  /** Only when one of these programs makes the call. */
  fromSource?: Input<Input<SyscallRuleFromSource>[] | undefined>;
}

/** See {@link KubeArmorPolicySpec.network} and {@link KubeArmorClusterPolicySpec.network}. */
export interface NetworkRules {
  /** Protocols. */
  matchProtocols?: Input<Input<NetworkProtocolRule>[] | undefined>;
  /** DNS queries. */
  matchDNSQueries?: Input<Input<NetworkDNSQueryRule>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link NetworkRules.matchProtocols}. */
export interface NetworkProtocolRule {
  /** A protocol or socket type, such as tcp or raw. */
  protocol: Input<string>;
  /** Whether the rule covers processes that run in a terminal. */
  pts?: Input<boolean | undefined>;
  /** Only when one of these programs does it. */
  fromSource?: Input<Input<RuleSource>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link NetworkRules.matchDNSQueries} and {@link HostNetworkRules.matchDNSQueries}. */
export interface NetworkDNSQueryRule {
  /** The name that is looked up. */
  domain: Input<string>;
  /** Only when one of these programs does it. */
  fromSource?: Input<Input<RuleSource>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link KubeArmorPolicySpec.capabilities} and {@link KubeArmorClusterPolicySpec.capabilities}. */
export interface CapabilitiesRules {
  /** Capabilities. */
  matchCapabilities?: Input<Input<CapabilityRule>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link CapabilitiesRules.matchCapabilities}. */
export interface CapabilityRule {
  /** A capability in lower case, such as net_raw. */
  capability: Input<string>;
  /** Only when one of these programs does it. */
  fromSource?: Input<Input<RuleSource>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link KubeArmorPolicySpec.presets} and {@link KubeArmorClusterPolicySpec.presets}. */
export interface PolicyPreset {
  /** The preset, such as filelessExec. */
  name?: Input<string | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
}

/** See {@link KubeArmorPolicyArgs.metadata} and {@link KubeArmorClusterPolicyArgs.metadata}, among others. */
export interface PolicyMetadata {
  /** Without it, Pulumi derives one from the resource's name. */
  name?: Input<string | undefined>;
  /** For a KubeArmorPolicy; the other kinds are cluster-wide. */
  namespace?: Input<string | undefined>;
  /** The policy's labels. */
  labels?: Input<Record<string, Input<string>> | undefined>;
  /** The policy's annotations. */
  annotations?: Input<Record<string, Input<string>> | undefined>;
}

/** The arguments of a `SecurityPolicy` that is a KubeArmorClusterPolicy. */
export interface KubeArmorClusterPolicyArgs {
  /** Which kind of policy. It must be a plain value. */
  kind: "KubeArmorClusterPolicy";
  /** What it selects, and its rules. */
  spec: Input<KubeArmorClusterPolicySpec>;
  /** Accepted so that a manifest can be passed as it is. */
  apiVersion?: Input<"security.kubearmor.com/v1" | undefined>;
  /** The policy's name and namespace. */
  metadata?: Input<PolicyMetadata | undefined>;
  /** How what would newly block is tried and staged. false applies it at once. It must not be an Output. */
  rollout?: false | PolicyRollout;
}

/** See {@link KubeArmorClusterPolicyArgs.spec}. */
export interface KubeArmorClusterPolicySpec {
  /** The pods that it applies to; without it, all. */
  selector?: Input<ClusterPolicySelector | undefined>;
  /** Which programs may run. */
  process?: Input<ProcessRules | undefined>;
  /** Which files may be opened. */
  file?: Input<FileRules | undefined>;
  /** Which system calls are audited. */
  syscalls?: Input<SyscallsRules | undefined>;
  /** Rules in AppArmor's own language. */
  apparmor?: Input<string | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
  /** Which sockets and names may be used. */
  network?: Input<NetworkRules | undefined>;
  /** Which capabilities may be used. */
  capabilities?: Input<CapabilitiesRules | undefined>;
  /** Built-in protections. */
  presets?: Input<Input<PolicyPreset>[] | undefined>;
}

/** See {@link KubeArmorClusterPolicySpec.selector}. */
export interface ClusterPolicySelector {
  /** Requirements that must all hold. */
  matchExpressions?: Input<Input<ClusterPolicySelectorMatchExpression>[] | undefined>;
}

/** See {@link ClusterPolicySelector.matchExpressions}. */
export interface ClusterPolicySelectorMatchExpression {
  /** What is compared. */
  key?: Input<"namespace" | "label" | undefined>;
  /** Whether a match is wanted or unwanted. */
  operator?: Input<"In" | "NotIn" | undefined>;
  /** Namespaces, or labels as "key=value". */
  values?: Input<Input<string>[] | undefined>;
}

/** The arguments of a `SecurityPolicy` that is a KubeArmorHostPolicy. */
export interface KubeArmorHostPolicyArgs {
  /** Which kind of policy. It must be a plain value. */
  kind: "KubeArmorHostPolicy";
  /** What it selects, and its rules. */
  spec: Input<KubeArmorHostPolicySpec>;
  /** Accepted so that a manifest can be passed as it is. */
  apiVersion?: Input<"security.kubearmor.com/v1" | undefined>;
  /** The policy's name and namespace. */
  metadata?: Input<PolicyMetadata | undefined>;
  /** How what would newly block is tried and staged. false applies it at once. It must not be an Output. */
  rollout?: false | PolicyRollout;
}

/** See {@link KubeArmorHostPolicyArgs.spec}. */
export interface KubeArmorHostPolicySpec {
  /** The nodes that it applies to. */
  nodeSelector: Input<HostPolicyNodeSelector>;
  /** Which programs may run. */
  process?: Input<ProcessRules | undefined>;
  /** Which files may be opened. */
  file?: Input<FileRules | undefined>;
  /** Which system calls are audited. */
  syscalls?: Input<SyscallsRules | undefined>;
  /** Rules in AppArmor's own language. */
  apparmor?: Input<string | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
  /** Which sockets and names may be used. */
  network?: Input<HostNetworkRules | undefined>;
  /** Which capabilities may be used. */
  capabilities?: Input<HostCapabilitiesRules | undefined>;
  /** Which devices may be attached. */
  device?: Input<HostDeviceRules | undefined>;
}

/** See {@link KubeArmorHostPolicySpec.nodeSelector} and {@link KubeArmorNetworkPolicySpec.nodeSelector}. */
export interface HostPolicyNodeSelector {
  /** Labels that must all be present. */
  matchLabels?: Input<Record<string, Input<string>> | undefined>;
}

/** See {@link KubeArmorHostPolicySpec.network}. */
export interface HostNetworkRules {
  /** Protocols. */
  matchProtocols?: Input<Input<HostNetworkProtocolRule>[] | undefined>;
  /** DNS queries. */
  matchDNSQueries?: Input<Input<NetworkDNSQueryRule>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link HostNetworkRules.matchProtocols}. */
export interface HostNetworkProtocolRule {
  /** A protocol or socket type, such as tcp or raw. */
  protocol: Input<string>;
  /** Only when one of these programs does it. */
  fromSource: Input<Input<RuleSource>[]>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link KubeArmorHostPolicySpec.capabilities}. */
export interface HostCapabilitiesRules {
  /** Capabilities. */
  matchCapabilities?: Input<Input<HostCapabilityRule>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link HostCapabilitiesRules.matchCapabilities}. */
export interface HostCapabilityRule {
  /** A capability in lower case, such as net_raw. */
  capability: Input<string>;
  /** Only when one of these programs does it. */
  fromSource: Input<Input<RuleSource>[]>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link KubeArmorHostPolicySpec.device}. */
export interface HostDeviceRules {
  /** USB devices. */
  matchDevice?: Input<Input<HostDeviceRule>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link HostDeviceRules.matchDevice}. */
export interface HostDeviceRule {
  /** The USB class, by name or number. */
  class: Input<string>;
  /** The USB subclass. */
  subClass?: Input<number | undefined>;
  /** The USB protocol. */
  protocol?: Input<number | undefined>;
  /** How deep in the tree of hubs it is attached. */
  level?: Input<number | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** The arguments of a `SecurityPolicy` that is a KubeArmorNetworkPolicy. */
export interface KubeArmorNetworkPolicyArgs {
  /** Which kind of policy. It must be a plain value. */
  kind: "KubeArmorNetworkPolicy";
  /** What it selects, and its rules. */
  spec: Input<KubeArmorNetworkPolicySpec>;
  /** Accepted so that a manifest can be passed as it is. */
  apiVersion?: Input<"security.kubearmor.com/v1" | undefined>;
  /** The policy's name and namespace. */
  metadata?: Input<PolicyMetadata | undefined>;
  /** How what would newly block is tried and staged. false applies it at once. It must not be an Output. */
  rollout?: false | PolicyRollout;
}

/** See {@link KubeArmorNetworkPolicyArgs.spec}. */
export interface KubeArmorNetworkPolicySpec {
  /** The pods that it applies to. */
  selector?: Input<PolicySelector | undefined>;
  /** The nodes that it applies to. */
  nodeSelector?: Input<HostPolicyNodeSelector | undefined>;
  /** Whether each pod has its own quota. */
  level?: Input<"pod" | "policy" | "Pod" | "Policy" | undefined>;
  /** Rules for what comes in. */
  ingress?: Input<Input<IngressRule>[] | undefined>;
  /** Rules for what goes out. */
  egress?: Input<Input<EgressRule>[] | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is, from 1 to 10. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link KubeArmorNetworkPolicySpec.ingress}. */
export interface IngressRule {
  /** The other side. */
  from?: Input<Input<NetworkPeer>[] | undefined>;
  /** Network interfaces. */
  iface?: Input<Input<string>[] | undefined>;
  /** Ports. */
  ports?: Input<Input<NetworkPort>[] | undefined>;
  /** A quota of data. */
  limit?: Input<string | undefined>;
  /** The period of that quota. */
  duration?: Input<string | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** See {@link IngressRule.from} and {@link EgressRule.to}. */
export interface NetworkPeer {
  /** Addresses. */
  ipBlock: Input<NetworkPeerIpBlock>;
}

/** See {@link NetworkPeer.ipBlock}. */
export interface NetworkPeerIpBlock {
  /** A range in CIDR form. */
  cidr: Input<string>;
}

/** See {@link IngressRule.ports} and {@link EgressRule.ports}. */
export interface NetworkPort {
  /** A number or a service's name, as text. */
  port: Input<string>;
  /** The last port of a range. */
  endPort?: Input<number | undefined>;
  /** The protocol. */
  protocol?: Input<"TCP" | "UDP" | "SCTP" | "tcp" | "udp" | "sctp" | undefined>;
}

/** See {@link KubeArmorNetworkPolicySpec.egress}. */
export interface EgressRule {
  /** The other side. */
  to?: Input<Input<NetworkPeer>[] | undefined>;
  /** Network interfaces. */
  iface?: Input<Input<string>[] | undefined>;
  /** Ports. */
  ports?: Input<Input<NetworkPort>[] | undefined>;
  /** A quota of data. */
  limit?: Input<string | undefined>;
  /** The period of that quota. */
  duration?: Input<string | undefined>;
  /** Allow makes an allow-list of what matches. */
  action?: Input<"Allow" | "Audit" | "Block" | undefined>;
  /** How grave a match is. */
  severity?: Input<number | undefined>;
  /** Added to the alert. */
  tags?: Input<Input<string>[] | undefined>;
  /** Added to the alert. */
  message?: Input<string | undefined>;
}

/** The arguments of `HardeningBaseline`. */
export interface HardeningBaselineArgs {
  /**
   * Which of them to apply. It must be a plain value.
   * @default ["package-managers","service-account-token","system-binaries","trusted-certificates","accounts","network-scanners","crypto-miners","temporary-programs"]
   */
  policies?: (
    | "package-managers"
    | "service-account-token"
    | "system-binaries"
    | "trusted-certificates"
    | "accounts"
    | "network-scanners"
    | "crypto-miners"
    | "temporary-programs"
  )[];
  /**
   * Whether they block, or only raise alerts.
   * @default "Audit"
   */
  action?: Input<"Audit" | "Block" | undefined>;
  /** Only these; without it, all but the system's. */
  namespaces?: Input<Input<string>[] | undefined>;
  /**
   * Never these namespaces.
   * @default []
   */
  excludeNamespaces?: Input<Input<string>[] | undefined>;
  /**
   * Never pods with any of these labels, each as "key=value".
   * @default []
   */
  excludePods?: Input<Input<string>[] | undefined>;
  /**
   * For single policies. Their exclusions add to the baseline's.
   * @default []
   */
  overrides?: Input<Input<HardeningBaselineOverride>[] | undefined>;
  /**
   * What stands before each policy's name in the cluster.
   * @default "baseline"
   */
  prefix?: Input<string | undefined>;
  /** How what would newly block is tried and staged. false applies it at once. It must not be an Output. */
  rollout?: false | PolicyRollout;
}

/** See {@link HardeningBaselineArgs.overrides}. */
export interface HardeningBaselineOverride {
  /** Which policy. */
  policy: Input<
    | "package-managers"
    | "service-account-token"
    | "system-binaries"
    | "trusted-certificates"
    | "accounts"
    | "network-scanners"
    | "crypto-miners"
    | "temporary-programs"
  >;
  /** In place of the baseline's. */
  action?: Input<"Audit" | "Block" | undefined>;
  /**
   * Never these namespaces.
   * @default []
   */
  excludeNamespaces?: Input<Input<string>[] | undefined>;
  /**
   * Never pods with any of these labels, each as "key=value".
   * @default []
   */
  excludePods?: Input<Input<string>[] | undefined>;
}

/** The arguments of `PolicySet`. */
export interface PolicySetArgs {
  /** Files, folders and globs of KubeArmor's YAML or JSON, from the program's folder. Plain values. */
  files: string[];
  /** Each KubeArmorPolicy is made once for each of these, in place of its own namespace. Plain values. */
  namespaces?: string[];
  /** How what would newly block is tried and staged. false applies it at once. It must not be an Output. */
  rollout?: false | PolicyRollout;
}

/** An object that decides which resources exist, and so cannot itself be an Output. */
export interface NotAnOutput {
  /** Not an argument. It makes the compiler refuse an Output here. */
  apply?: never;
}
