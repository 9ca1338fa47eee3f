import type * as k8s from "@pulumi/kubernetes";
import { milliseconds, SECOND } from "../../sdk/model/duration.ts";
import { MANAGED_BY, PART_OF, POD_SECURITY_LABELS } from "../../sdk/model/installation.ts";
import type { Labels } from "../../sdk/model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL, NEVER_BLOCKED } from "../../sdk/model/names.ts";
import type { SharedSettings } from "../settings/agent.ts";
import { KUBEARMOR_IMAGES } from "../settings/images.ts";
import type { PodSettings } from "../settings/pod.ts";

export type Container = k8s.types.input.core.v1.Container;
export type PodSpec = k8s.types.input.core.v1.PodSpec;
export type SecurityContext = k8s.types.input.core.v1.SecurityContext;
export type PolicyRule = k8s.types.input.rbac.v1.PolicyRule;

export interface ObjectMeta {
  name: string;
  namespace?: string;
  labels: Labels;
  annotations?: Labels;
}

export const appLabel = (app: string): Labels => ({ [KUBEARMOR_APP_LABEL]: app });

export function metadata(name: string, namespace?: string, app?: string): ObjectMeta {
  return {
    name,
    ...(namespace && { namespace }),
    labels: { [MANAGED_BY.key]: MANAGED_BY.value, [PART_OF.key]: PART_OF.value, ...(app && appLabel(app)) },
  };
}

/** Tells Pulumi how long to wait for a workload's pods. */
export function readyWithin({ readyTimeout }: SharedSettings, times = 1): Labels {
  return { "pulumi.com/timeoutSeconds": String(Math.ceil((times * milliseconds(readyTimeout)) / SECOND)) };
}

/** Pulumi would wait ten seconds for a Service's endpoints to settle, which the wait for its pods makes needless. */
export const SKIP_AWAIT: Labels = { "pulumi.com/skipAwait": "true" };

export function image(
  { images, registry, version, imagePullPolicy }: SharedSettings,
  name: keyof typeof KUBEARMOR_IMAGES,
  tag = version,
): Partial<Container> {
  return { image: images[KUBEARMOR_IMAGES[name]] ?? `${registry}/${name}:${tag}`, imagePullPolicy };
}

export const UNPRIVILEGED = {
  allowPrivilegeEscalation: false,
  capabilities: { drop: ["ALL"] },
  readOnlyRootFilesystem: true,
  seccompProfile: { type: "RuntimeDefault" },
} satisfies SecurityContext;

/** The images name no user, so `runAsNonRoot` alone would keep them from starting. */
export const NON_ROOT = { ...UNPRIVILEGED, runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000 };

export function securityContext(defaults: SecurityContext, { securityContext: given }: PodSettings): SecurityContext {
  const set = Object.entries(given).filter(([, value]) => value !== undefined);
  // Kubernetes refuses a privileged container that forbids escalation.
  return { ...defaults, ...(given.privileged && { allowPrivilegeEscalation: true }), ...Object.fromEntries(set) };
}

export function podTemplate(
  shared: SharedSettings,
  pod: PodSettings,
  selector: Labels,
  spec: PodSpec,
): k8s.types.input.core.v1.PodTemplateSpec {
  const { podLabels, podAnnotations, nodeSelector, tolerations, priorityClassName } = pod;
  return {
    metadata: {
      labels: { ...podLabels, ...selector },
      // On BPF-LSM an untracked namespace is not enough: any deletion of a policy has the agent enforce the rest there.
      annotations: { ...podAnnotations, ...NEVER_BLOCKED },
    },
    spec: {
      nodeSelector: { ...nodeSelector, "kubernetes.io/os": "linux" },
      ...(tolerations.length > 0 && { tolerations }),
      ...(priorityClassName && { priorityClassName }),
      ...(shared.imagePullSecrets.length > 0 && {
        imagePullSecrets: shared.imagePullSecrets.map((name) => ({ name })),
      }),
      ...spec,
    },
  };
}

export function namespace(name: string): k8s.core.v1.NamespacePatchArgs {
  const modes = POD_SECURITY_LABELS.map((key) => [key, "privileged"] as const);
  return { apiVersion: "v1", kind: "Namespace", metadata: { name, labels: Object.fromEntries(modes) } };
}
