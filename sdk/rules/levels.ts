import type { Finding, Severity } from "../model/finding.ts";

interface Levelled {
  id: string;
  severity: Severity;
}

/** This list never grows: a later rule arrives as advisory, so that an upgrade cannot fail a deployment. */
const BLOCK_BY_DEFAULT = new Set([
  "mutating-delete",
  "self-lockout",
  "system-lockout",
  "lease-timeout",
  "long-timeout",
  "backend-down",
  "kubearmor-controller-restarts",
  "kubearmor-agent-patches",
  "restart-system-namespaces",
  "restart-downtime-everywhere",
  "restart-pace",
]);

/** Whether the rule's blocks count as such. With `strict`, every rule has its true level. */
export function canBlock({ id, severity }: Levelled, strict = false): boolean {
  return severity === "block" && (strict || BLOCK_BY_DEFAULT.has(id));
}

/** The violation at the level that it has when nothing is configured. */
export function atDefaultLevel<T extends Pick<Finding, "severity" | "blocksWhenStrict">>(
  rule: Levelled,
  violation: T,
  strict = false,
): T {
  if (violation.severity !== "block" || canBlock(rule, strict)) return violation;
  return { ...violation, severity: "warn", blocksWhenStrict: true };
}
