import type { Repair } from "../audit/audit.ts";

/** Kustomize reads a target's name as a regular expression. */
const literal = (name: string): string => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** A Kustomize component. Each `patch` is also one for `kubectl patch --type=json`. */
export function toComponent(repairs: readonly Repair[]): object {
  const patches = repairs.map(({ subject: { type, name }, patch }) => {
    const [kind, ...group] = type.split(".");
    return { target: { group: group.join("."), kind, name: literal(name) }, patch: JSON.stringify(patch) };
  });
  return { apiVersion: "kustomize.config.k8s.io/v1alpha1", kind: "Component", patches };
}
