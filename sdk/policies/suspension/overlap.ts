/** Whether two policies can meet in one pod or on one node, now or later. It errs towards yes. */
import type { Labels } from "../../model/kubernetes.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { reachesNamespace } from "../../model/security-policy/selects.ts";

/** The agent reads the values of these keys as lists or patterns. */
const IS_NO_LABEL = /^kube(?:rnetes|armor)\.io\/(?:hostname|container\.name)/;

const contradict = (a: Labels = {}, b: Labels = {}): boolean =>
  Object.entries(a).some(([key, value]) => Object.hasOwn(b, key) && b[key] !== value && !IS_NO_LABEL.test(key));

/** Undefined for a cluster policy that names none, or only those that it spares. */
function namespacesOf({ metadata, spec }: PolicyObject): string[] | undefined {
  if (metadata.namespace) return [metadata.namespace];
  const named = spec.selector?.matchExpressions?.filter(
    ({ key, operator }) => key === "namespace" && operator === "In",
  );
  return named?.length ? named.flatMap(({ values = [] }) => values) : undefined;
}

export const isForPods = ({ kind }: Pick<PolicyObject, "kind">): boolean =>
  kind === "KubeArmorPolicy" || kind === "KubeArmorClusterPolicy";

export function mayOverlap(a: PolicyObject, b: PolicyObject): boolean {
  if (!isForPods(a) || !isForPods(b)) {
    return a.kind === b.kind && !contradict(a.spec.nodeSelector?.matchLabels, b.spec.nodeSelector?.matchLabels);
  }
  const isShared = (namespace: string): boolean => reachesNamespace(a, namespace) && reachesNamespace(b, namespace);
  const sharesNamespace = (namespacesOf(a) ?? namespacesOf(b))?.some(isShared) ?? true;
  return sharesNamespace && !contradict(a.spec.selector?.matchLabels, b.spec.selector?.matchLabels);
}
