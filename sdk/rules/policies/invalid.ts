/** This rule loads zod, so an audit imports it only when it meets a policy. */
import { pathName } from "../../model/errors.ts";
import { type ManifestProblem, manifestProblems } from "../../model/security-policy/manifest.ts";
import { parseJson } from "../../model/text.ts";
import { Field, isRecord, type Path } from "../field.ts";
import type { Rule, Violation } from "../rule.ts";
import type { Subject } from "../subject.ts";
import { LAST_APPLIED, MISNAMED_POLICY, POLICY_TYPES, type PolicySubject } from "./kinds.ts";

function valueAt({ body }: Subject, path: Path): unknown {
  return path.reduce<unknown>((parent, key) => (parent as Record<string, unknown> | undefined)?.[key], body.raw);
}

/** A value that a preview lacks is judged in the update. */
const isUnresolved = (policy: Subject, path: Path): boolean =>
  new Field("", valueAt(policy, path)).unknown !== undefined;

function schemaProblems(policy: Subject): ManifestProblem[] {
  // Pulumi keeps notes of its own under __ in what it has read, and an item of a typed list need not state its type.
  const fields = Object.entries(policy.body.raw as object).filter(([key]) => !key.startsWith("__"));
  const [kind] = policy.id.split("/");
  const problems = manifestProblems({ ...Object.fromEntries(fields), apiVersion: policy.apiVersion, kind });
  return problems.filter(({ path, unknownField }) => unknownField ?? !isUnresolved(policy, path));
}

function missingName(policy: Subject): ManifestProblem[] {
  const stated = ["name", "generateName"].some((key) => valueAt(policy, ["metadata", key]));
  return stated || policy.name !== "(unnamed)" ? [] : [{ path: ["metadata", "name"], reason: "it is required" }];
}

function refusals(policy: Subject): Violation[] {
  return [...schemaProblems(policy), ...missingName(policy)].map(({ path, reason, unknownField }) => {
    const outcome = unknownField
      ? "The API server refuses the policy, or drops the field and enforces the rest. To fix it, check its spelling and indentation."
      : "The API server refuses the policy.";
    return { severity: "block", path, message: `${pathName(path)}: ${reason}. ${outcome}` };
  });
}

function repeats({ repeatedKeys = [] }: PolicySubject): Violation[] {
  return repeatedKeys.map(({ path, lostLine }) => ({
    severity: "block",
    path,
    message:
      `${pathName(path)}: it is given twice. Only this one is applied, so what line ${lostLine} says is lost. ` +
      "To fix it, join the two.",
  }));
}

/**
 * Schema problems of a live policy are only warnings: the cluster's CRD accepted it, and may be from a release with
 * other fields.
 */
function liveWarnings(policy: Subject): Violation[] {
  return schemaProblems(policy).map(({ path, reason }) => ({
    severity: "warn",
    message: `${pathName(path)}: ${reason}. Unless the cluster runs a release of KubeArmor that takes it, it has no effect.`,
  }));
}

/** A field that the API server dropped is still in kubectl's record of what it sent. */
function dropped(policy: Subject): Violation[] {
  const applied = parseJson(policy.body.at("metadata", "annotations", LAST_APPLIED).knownText());
  return (isRecord(applied) ? manifestProblems(applied) : [])
    .filter(({ path, unknownField }) => unknownField && path[0] === "spec" && valueAt(policy, path) === undefined)
    .map(({ path, reason }) => ({
      severity: "block",
      message:
        `${pathName(path)}: ${reason}. It was applied with that field, which the API server dropped, so what is ` +
        "enforced is not what was written. To fix it, correct the manifest and apply it again.",
    }));
}

export const invalidPolicy: Rule = {
  id: "policy-invalid",
  severity: "block",
  needs: "object",
  summary: "A KubeArmor policy must fit its schema, and give each key once.",
  help: "The policy is refused, or is enforced without a part of it. Correct the field that the finding names.",
  types: [...POLICY_TYPES, MISNAMED_POLICY],
  check(policy, { live }) {
    if (live) return [...dropped(policy), ...liveWarnings(policy)];
    // A patch may leave out what is required.
    return policy.partial ? [] : [...refusals(policy), ...repeats(policy)];
  },
};
