/** Names that are written into clusters, and so can never change. */

export const FIELD_MANAGER = "pulumi-kubearmor";

/** On a pod template: starts a surge or a recreate. */
export const STAMP_ANNOTATION = "pulumi-kubearmor/restart";
/** On a workload or namespace, set to "true" by its owner. */
export const SKIP_ANNOTATION = "pulumi-kubearmor/skip";
export const ALLOW_DOWNTIME_ANNOTATION = "pulumi-kubearmor/allow-downtime";

export const RECORD_LABEL = "pulumi-kubearmor/run-record";
export const PREFLIGHT_LABEL = "pulumi-kubearmor/preflight";
/** On the pod that tests the webhook. The built-in controller answers with an annotation of the same key. */
export const PROBE_LABEL = "pulumi-kubearmor/probe";
/** On each object that a policy's rollout makes: "trial" or "stage". */
export const PART_LABEL = "pulumi-kubearmor/rollout-part";
/** On the policy that audits the pods of other images than a workload's list was learnt on. */
export const OTHER_IMAGES_LABEL = "pulumi-kubearmor/other-images";
export const LEASE = { namespace: "kube-system", name: "pulumi-kubearmor-restart" };

export const SYSTEM_NAMESPACES: readonly string[] = ["kube-system", "kube-public", "kube-node-lease"];

/** Names that KubeArmor itself defines. */
export const ENFORCER_LABEL = "kubearmor.io/enforcer";
export const KUBEARMOR_APP_LABEL = "kubearmor-app";
export const APPARMOR_ANNOTATION_PREFIX = "container.apparmor.security.beta.kubernetes.io/";

/** On each object that a rollout makes, with its id. */
export const ROLLOUT_LABEL = "pulumi-kubearmor/rollout";
/** Begins the value of `ROLLOUT_LABEL` on what the command `trial` makes. */
export const FILE_TRIAL_PREFIX = "file-";

/** The annotation of a pod in which the agent blocks nothing. */
export const NEVER_BLOCKED = { "kubearmor-policy": "audited" } as const;
