import { digest } from "../../model/digest.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import type { ChangeId } from "../../model/wave.ts";

/** A rollout is its policies' rules. Their names, namespaces and selectors may differ from one cluster to the next. */
export function rolloutId(kind: string, policies: readonly PolicyObject[]): ChangeId {
  return { kind, digest: digest(policies.map(({ spec: { selector, ...rules } }) => digest(rules)).sort()) };
}
