/**
 * An agent raises no alert for an Audit rule unless the namespace's visibility has the rule's kind. The controller adds
 * what is lacking. A visibility that anybody else has set on the namespace outranks it.
 */
import type { KubeObject } from "../model/kubernetes.ts";
import { flatten, type PolicySpec, visibilityFor } from "../model/security-policy/flatten.ts";
import { VISIBILITY_ANNOTATION } from "../model/security-policy/namespace-settings.ts";
import { itemsOf } from "./agents.ts";

/**
 * The last word of a visibility that is ours, which the agent passes over. Being part of the value, it goes with any
 * write of somebody else's, as an annotation of its own would not.
 */
export const AUTO = "auto";

/** On a namespace whose visibility a trial has widened: how to put it back. */
export const WIDENED_ANNOTATION = "pulumi-kubearmor/widened-visibility";

/** On the Deployment of a controller that does this. */
export const KEEPS_VISIBILITY_ANNOTATION = "pulumi-kubearmor/keeps-visibility";

export const isAuto = (visibility: string | null | undefined): boolean => visibility?.endsWith(`,${AUTO}`) ?? false;

export const hasOwnVisibility = (visibility: string | null | undefined): boolean =>
  typeof visibility === "string" && !isAuto(visibility);

export const visibilityOf = (namespace?: KubeObject): string | undefined =>
  namespace?.metadata.annotations?.[VISIBILITY_ANNOTATION];

export function autoVisibility(words: readonly string[]): string {
  return [...[...new Set(words)].filter((word) => !["", "none", AUTO].includes(word)).sort(), AUTO].join(",");
}

export function auditedKinds(spec: PolicySpec): string[] {
  return [...new Set(flatten(spec).flatMap((rule) => (rule.action === "Audit" && visibilityFor(rule)) || []))];
}

/** What the namespace's annotation should be, given the install's visibility and what its Audit rules need. */
export function wantedVisibility(
  namespace: KubeObject,
  general: readonly string[],
  needed: readonly string[],
): string | undefined {
  const present = visibilityOf(namespace);
  if (hasOwnVisibility(present)) return present;
  // A trial takes back what it has added.
  if (present && namespace.metadata.annotations?.[WIDENED_ANNOTATION]) {
    return autoVisibility([...itemsOf(present), ...needed]);
  }
  return needed.every((kind) => general.includes(kind)) ? undefined : autoVisibility([...general, ...needed]);
}
