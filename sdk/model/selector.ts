import type { LabelSelector, Labels } from "./kubernetes.ts";

/** The one label that every Namespace has. */
export const NAME_LABEL = "kubernetes.io/metadata.name";

/** An empty selector matches everything. */
export function matchesSelector(selector: LabelSelector, labels: Labels = {}): boolean {
  for (const key in selector.matchLabels) if (labels[key] !== selector.matchLabels[key]) return false;
  return (selector.matchExpressions ?? []).every(({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    const listed = value !== undefined && (values ?? []).includes(value);
    if (operator === "In") return listed;
    if (operator === "NotIn") return !listed;
    if (operator === "Gt") return Number(value) > Number(values?.[0]);
    if (operator === "Lt") return Number(value) < Number(values?.[0]);
    return (operator === "Exists") === (value !== undefined);
  });
}
