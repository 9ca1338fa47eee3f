import { InputError } from "../../model/errors.ts";
import { type FlatRule, flatten, type PolicyObject } from "../../model/security-policy/flatten.ts";
import { without } from "../trial/restriction.ts";
import type { PolicyRef } from "./request.ts";

export const isSame = (a: PolicyRef, b: PolicyRef): boolean =>
  a.kind === b.kind && a.metadata.name === b.metadata.name && a.metadata.namespace === b.metadata.namespace;

const allowedBy = ({ spec }: PolicyObject): FlatRule[] => flatten(spec).filter(({ action }) => action === "Allow");

/** Pulumi deletes a renamed policy last. Until then it allows all that it did, so no trial or stage would show the loss. */
export function refuseNarrowingRename(before: PolicyObject[], after: PolicyObject[]): void {
  const allowed = after.flatMap(allowedBy);
  const renamed = before.filter((policy) => !after.some((other) => isSame(policy, other)));
  const narrowed = renamed.find((policy) => without(allowedBy(policy), allowed).length > 0);
  if (!narrowed || allowed.length === 0) return;
  throw new InputError(
    `metadata: the policy ${narrowed.metadata.name} is renamed and loses Allow rules at once, which no trial can ` +
      "try. Nothing was changed. Rename it in one update, and change its rules in the next.",
  );
}
