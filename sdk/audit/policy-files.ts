/** KubeArmor's policies in files. The rule `policy-invalid` finds what is wrong with one, and its document has the line. */
import { POLICY_GROUP, policyKinds } from "../model/installation.ts";
import { MISNAMED_POLICY, POLICY_TYPES, type PolicySubject } from "../rules/policies/kinds.ts";
import type { Subject } from "../rules/subject.ts";
import type { Document } from "./documents.ts";

/** An object counts as a policy by its API group or by its kind, so that a typo in one does not hide it from the rules. */
function isMeantAsPolicy({ id, type }: Subject): boolean {
  return type.endsWith(`.${POLICY_GROUP}`) || policyKinds.some((kind) => id.startsWith(`${kind}/`));
}

/** Several times the depth of a policy's schema, and far from what would exhaust the stack. */
const DEEPEST = 50;

function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => isDeeperThan(levels - 1, inner));
}

/** Adds to a policy what only its file shows. Any other object is given back as it is. */
export function withPolicySource(subject: Subject, document: Document): PolicySubject {
  if (!isMeantAsPolicy(subject)) return subject;
  if (isDeeperThan(DEEPEST, subject.body.raw)) throw new RangeError("The policy is nested too deeply.");
  const type = POLICY_TYPES.includes(subject.type) ? subject.type : MISNAMED_POLICY;
  return { ...subject, type, repeatedKeys: document.repeatedKeys(subject.path) };
}
