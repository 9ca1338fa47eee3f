import { type ResourceValidationArgs, Secret } from "@pulumi/policy";
import type { PatchOperation } from "../sdk/model/finding.ts";
import { isRecord } from "../sdk/rules/field.ts";
import { applyPatch, type Through, under } from "../sdk/rules/fixes/patch.ts";
import { type Judge, patched, repair } from "../sdk/rules/fixes/repair.ts";
import { subjectsOfResource } from "../sdk/rules/resource.ts";
import type { Rule } from "../sdk/rules/rule.ts";
import type { Subject } from "../sdk/rules/subject.ts";
import { unguarded } from "./internals.ts";

const throughSecrets: Through = (value, edit) =>
  value instanceof Secret ? new Secret(throughSecrets(value.value, edit)) : edit(value);

/** A copy in plain text, for the rules to read. Each string that was a secret by itself is added to `secrets`. */
function revealed(value: unknown, secrets: Set<string>): unknown {
  if (value instanceof Secret) {
    if (typeof value.value === "string") secrets.add(value.value);
    return revealed(value.value, secrets);
  }
  if (Array.isArray(value)) return value.map((item) => revealed(item, secrets));
  return isRecord(value)
    ? Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, revealed(inner, secrets)]))
    : value;
}

/** An exclusion repeats the name of the backend's namespace, which may be a secret. */
function concealed(operation: PatchOperation, secrets: Set<string>): PatchOperation {
  const text = JSON.stringify(operation.value ?? null);
  const repeats = [...secrets].some((secret) => text.includes(JSON.stringify(secret)));
  return repeats ? { ...operation, value: new Secret(operation.value) } : operation;
}

/**
 * The resource's properties with the rule's automatic fixes made, or undefined if there is none to make.
 *
 * Resources arrive in no fixed order, and an edit that came and went with it would show in every preview. So the first
 * pass disregards Namespaces: where a label already spares one, to exclude it by name changes nothing. The second adds
 * only what a label opts in, which would otherwise be blocked.
 */
export function remediate(
  { type, name, props: guarded }: ResourceValidationArgs,
  rule: Rule,
  judge: Judge,
  earlier: Subject[],
): Record<string, unknown> | undefined {
  const props = unguarded(guarded);
  const secrets = new Set<string>();
  const subjects = subjectsOfResource({ type, name, props: revealed(props, secrets) as typeof props });
  const first = repair(
    subjects,
    [rule],
    judge,
    earlier.filter(({ type }) => type !== "Namespace"),
  );
  const second = repair(
    subjects.map((subject, index) => patched(subject, first[index] ?? [])),
    [rule],
    judge,
    earlier,
  );
  const patch = subjects.flatMap(({ path }, index) => under(path, [...(first[index] ?? []), ...(second[index] ?? [])]));
  if (patch.length === 0) return undefined;
  return applyPatch(
    props,
    patch.map((operation) => concealed(operation, secrets)),
    throughSecrets,
  );
}
