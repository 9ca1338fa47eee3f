/**
 * The namespaces in which a cluster's provider runs its own pods. Nobody else can repair those, so they are neither
 * injected nor restarted, and do not count in coverage, unless they are asked for by their exact names.
 */
import { matchesGlob } from "./glob.ts";
import type { LabelSelector, Labels } from "./kubernetes.ts";
import { matchesSelector, NAME_LABEL } from "./selector.ts";

/** The namespaces of each provider: exact names, or a prefix and a `*`. */
const PROVIDER_NAMES: Readonly<Record<string, readonly string[]>> = {
  GKE: ["gke-gmp-system", "gke-managed-*", "gmp-system"],
  OpenShift: ["openshift", "openshift-*"],
};

/** AKS's names follow no pattern, and some are also those of the same add-on when a user installs it. */
const AKS_LABEL = { key: "kubernetes.azure.com/managedby", value: "aks" };

export interface NamedNamespace {
  name: string;
  labels?: Labels;
}

/** "AKS", "GKE" or "OpenShift", if the namespace is that provider's own. */
export function providerOf({ name, labels }: NamedNamespace): string | undefined {
  if (labels?.[AKS_LABEL.key] === AKS_LABEL.value) return "AKS";
  for (const provider in PROVIDER_NAMES) {
    if (PROVIDER_NAMES[provider]?.some((glob) => matchesGlob(glob, name))) return provider;
  }
  return undefined;
}

/** Whether all that a selector matches is asked for by name. */
export function selectsByName({ matchLabels = {}, matchExpressions = [] }: LabelSelector): boolean {
  return (
    NAME_LABEL in matchLabels || matchExpressions.some(({ key, operator }) => key === NAME_LABEL && operator === "In")
  );
}

/** Whether a webhook of this package, with this selector, is called in the namespace. */
export function reachesNamespace(selector: LabelSelector, namespace: NamedNamespace): boolean {
  return matchesSelector(selector, namespace.labels) && (selectsByName(selector) || !providerOf(namespace));
}

/**
 * What keeps a webhook out of the providers' namespaces. It takes both a selector, which cannot match a prefix, and a
 * match condition, which cannot see a namespace's labels.
 */
export const OUTSIDE_PROVIDERS = {
  requirement: { key: AKS_LABEL.key, operator: "NotIn", values: [AKS_LABEL.value] },
  condition: Object.values(PROVIDER_NAMES)
    .flat()
    .map((glob) =>
      glob.endsWith("*") ? `!request.namespace.startsWith("${glob.slice(0, -1)}")` : `request.namespace != "${glob}"`,
    )
    .join(" && "),
};
