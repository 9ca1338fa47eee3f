import { auditingForm } from "../../model/security-policy/auditing.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { isSame } from "./rename.ts";
import type { Held, Wanted } from "./request.ts";

export function heldForm({ policies, removed = [] }: Wanted, stored: PolicyObject[]): Held {
  return {
    policies: policies.map((policy) => {
      const spec = stored.find((other) => isSame(policy, other))?.spec;
      return spec ? { ...policy, spec } : auditingForm(policy);
    }),
    removed: stored.filter((policy) => removed.some((other) => isSame(policy, other))),
  };
}
