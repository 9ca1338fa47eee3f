import { canBeAudited, canBlock, socketsOf } from "../../model/security-policy/effects.ts";
import { flatten, type FlatRule, type PolicySpec, RULE_LISTS } from "../../model/security-policy/flatten.ts";
import { kindsFor } from "./matching.ts";
import { without } from "./restriction.ts";

/**
 * Policies that only audit what a change could newly block: what the new one blocks, and what the old one allowed.
 * The agent says nothing of an allowed operation unless an Audit rule matches it too.
 */
export function auditCopies(before: PolicySpec | undefined, after: PolicySpec): PolicySpec[] {
  const dropped = without(flatten(before ?? {}), flatten(after)).filter(({ action }) => action === "Allow");
  return [
    auditing(after.selector, flatten(after).filter(canBlock)),
    auditing(
      before?.selector,
      dropped.map((rule) => ({ ...rule, readOnly: undefined, ownerOnly: undefined })),
    ),
  ].filter((spec) => flatten(spec).length > 0);
}

/** `pts` and `allowedArgs` are left out, as AppArmor leaves them out when it blocks. */
function entriesFor(rule: FlatRule): { section: string; by: string; entry: object }[] {
  const { by, target, recursive, readOnly, ownerOnly, source } = rule;
  const fromSource = source === undefined ? undefined : [{ path: source }];
  const sockets = socketsOf(rule);
  if (sockets.length > 0) {
    return sockets.map((protocol) => ({ section: "network", by: "protocol", entry: { protocol, fromSource } }));
  }
  const entry = { [by]: target, recursive, ownerOnly, fromSource };
  return kindsFor(rule).map((section) => ({ section, by, entry: section === "file" ? { ...entry, readOnly } : entry }));
}

function auditing(selector: PolicySpec["selector"], rules: FlatRule[]): PolicySpec {
  const sections: Record<string, Record<string, object[]>> = {};
  for (const { section, by, entry } of rules.filter(canBeAudited).flatMap(entriesFor)) {
    const [, list] = RULE_LISTS.find(([name, , keys]) => name === section && keys.some((key) => key === by)) ?? [];
    if (list) ((sections[section] ??= {})[list] ??= []).push(entry);
  }
  return { selector, ...sections, action: "Audit" };
}
