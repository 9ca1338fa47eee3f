import { Field, isRecord, type Path } from "./field.ts";

/** One thing that rules judge: a Kubernetes object, a Helm release, a staged restart or an upgrade of the agents. */
export interface Subject {
  /** `Kind/name` or `Kind/namespace/name`, as findings and waivers name it. */
  id: string;
  /** With its group, unless that is the core one: "Service", "Deployment.apps". */
  type: string;
  apiVersion: string;
  name: string;
  namespace?: string;
  body: Field;
  /** A patch: a field that it omits has some value already, not the default. */
  partial: boolean;
  /** Where it sits in the value that held it. */
  path: Path;
}

export const MUTATING = "MutatingWebhookConfiguration.admissionregistration.k8s.io";
export const VALIDATING = "ValidatingWebhookConfiguration.admissionregistration.k8s.io";
export const MUTATING_POLICY = "MutatingAdmissionPolicy.admissionregistration.k8s.io";
export const MUTATING_POLICY_BINDING = "MutatingAdmissionPolicyBinding.admissionregistration.k8s.io";
/** The type of an admission policy, by the type of its bindings. */
export const ADMISSION_POLICY_OF: Readonly<Record<string, string>> = {
  [MUTATING_POLICY_BINDING]: MUTATING_POLICY,
  "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io":
    "ValidatingAdmissionPolicy.admissionregistration.k8s.io",
};
export const POLICY_BINDINGS = Object.keys(ADMISSION_POLICY_OF);
export const HELM_RELEASE = "Release.helm.sh";
export const STAGED_RESTART = "StagedRestart.pulumi-kubearmor";
export const AGENT_UPGRADE = "AgentUpgrade.pulumi-kubearmor";
export const WORKLOADS = ["Deployment.apps", "DaemonSet.apps", "StatefulSet.apps", "Pod"];

export interface Hints {
  /** For an object that does not state them, as the items of a typed list do not. */
  apiVersion?: string;
  kind?: string;
  /** For an object whose own name is absent or unresolved. */
  name?: string;
  partial?: boolean;
}

const DEEPEST_LIST = 8;
const textOf = (value: unknown): string | undefined =>
  typeof value === "string" && value !== "" && !new Field("", value).unknown ? value : undefined;

export function typeOf(apiVersion: string, kind: string): string {
  if (apiVersion.includes("/")) return `${kind}.${apiVersion.slice(0, apiVersion.indexOf("/"))}`;
  // A configuration that lost its apiVersion is still judged, rather than passed as something else.
  return [MUTATING, VALIDATING].find((type) => type.startsWith(`${kind}.`)) ?? kind;
}

function identify(value: Record<string, unknown>, hints: Hints): { apiVersion: string; kind?: string } {
  return { apiVersion: textOf(value.apiVersion) ?? hints.apiVersion ?? "", kind: textOf(value.kind) ?? hints.kind };
}

/** The objects in `value`, with arrays and `List` wrappers opened. Anything that has no kind is left out. */
export function subjectsOf(value: unknown, hints: Hints = {}, path: Path = []): Subject[] {
  if (path.length > 2 * DEEPEST_LIST) throw new RangeError("The lists of objects are nested too deeply.");
  if (Array.isArray(value)) return value.flatMap((item, index) => subjectsOf(item, hints, [...path, index]));
  if (!isRecord(value)) return [];
  const { apiVersion, kind } = identify(value, hints);
  if (!kind) return [];
  if (kind.endsWith("List") && "items" in value) {
    const items = kind === "List" ? {} : { apiVersion, kind: kind.slice(0, -"List".length) };
    return subjectsOf(value.items, { name: hints.name, ...items }, [...path, "items"]);
  }
  return [subjectOf(value, { ...hints, apiVersion, kind }, path)];
}

/** Cluster-scoped kinds on which charts often put a namespace, which the API server drops. */
const CLUSTER_SCOPED = /^Cluster|WebhookConfiguration$|ingAdmissionPolicy(?:Binding)?$|^Namespace$/;

function subjectOf(
  value: Record<string, unknown>,
  hints: Hints & { apiVersion: string; kind: string },
  path: Path,
): Subject {
  const { apiVersion, kind, partial = false } = hints;
  const metadata = isRecord(value.metadata) ? value.metadata : {};
  const name = textOf(metadata.name) ?? hints.name ?? "(unnamed)";
  const namespace = CLUSTER_SCOPED.test(kind) ? undefined : textOf(metadata.namespace);
  const id = [kind, namespace, name].filter(Boolean).join("/");
  return { id, type: typeOf(apiVersion, kind), apiVersion, name, namespace, body: new Field(id, value), partial, path };
}

export function podTemplateOf(workload: Subject): Field {
  return workload.type === "Pod" ? workload.body : workload.body.at("spec", "template");
}
