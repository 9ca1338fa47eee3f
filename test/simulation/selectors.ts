/** Selectors, read apart from the product's own reading, so that a mistake there is not repeated here. */

export const POLICY_KINDS = ["KubeArmorPolicy", "KubeArmorClusterPolicy"];

/** The agents ignore the pods of these namespaces. */
const UNTRACKED = ["kube-system", "kubearmor"];

const hasAll = (labels: object, wanted: object = {}) =>
  Object.entries(wanted).every(([key, value]) => labels[key] === value);

/** A label selector of Kubernetes. */
export function matchesLabels({ matchLabels, matchExpressions = [] }: any, labels: object) {
  const holds = ({ key, operator, values }: any) =>
    ({
      In: values?.includes(labels[key]),
      NotIn: !values?.includes(labels[key]),
      Exists: key in labels,
      DoesNotExist: !(key in labels),
    })[operator as string];
  return hasAll(labels, matchLabels) && matchExpressions.every(holds);
}

/** KubeArmor's expressions have the key `namespace` or `label`. The simulation takes at most one of each. */
export function selects({ metadata, spec }: any, { metadata: { namespace, labels = {} } }: any) {
  const { matchExpressions = [] } = spec.selector ?? {};
  // This key names containers, of which a simulated pod has one.
  const { "kubearmor.io/container.name": _, ...matchLabels } = spec.selector?.matchLabels ?? {};
  if (new Set(matchExpressions.map(({ key }) => key)).size < matchExpressions.length) {
    throw new Error(`The simulation cannot evaluate the selector of ${metadata.name}, which repeats a key.`);
  }
  const facts = { namespace: [namespace], label: Object.entries(labels).map((label) => label.join("=")) };
  const holds = ({ key, operator, values }: any) =>
    facts[key].some((fact) => values.includes(fact)) === (operator === "In");
  return (
    (metadata.namespace ?? namespace) === namespace && hasAll(labels, matchLabels) && matchExpressions.every(holds)
  );
}

/** The programs that these policies forbid a pod to run. Only `process.matchPaths` is modelled. */
export function blockedPrograms(policies: any[], pod: any): string[] {
  if (UNTRACKED.includes(pod.metadata.namespace)) return [];
  return policies
    .filter((policy) => selects(policy, pod))
    .flatMap(({ spec: { action = "Block", process = {} } }) =>
      (process.matchPaths ?? []).filter((rule) => (rule.action ?? process.action ?? action) === "Block"),
    )
    .map(({ path }) => path);
}

/** What these policies allow a pod to run. Undefined if it has no Allow list. */
export function allowedPrograms(policies: any[], pod: any): string[] | undefined {
  const lists = UNTRACKED.includes(pod.metadata.namespace) ? [] : policies.filter((policy) => selects(policy, pod));
  const allowed = lists
    .flatMap(({ spec: { action = "Block", process = {} } }) =>
      (process.matchPaths ?? []).filter((rule) => (rule.action ?? process.action ?? action) === "Allow"),
    )
    .map(({ path }) => path);
  return allowed.length > 0 ? allowed : undefined;
}
