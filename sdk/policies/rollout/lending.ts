/**
 * Allow lists add up, and are written one at a time. Where several become a pod's first at once, whichever came first
 * would deny all that the others allow. So while they come or go, each of their copies has the others' rules too.
 */
import { cached } from "../../model/cached.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { type FlatRule, type PolicySpec, sectionsOf } from "../../model/security-policy/flatten.ts";
import { identityOf, listOf, type NamedRule } from "../trial/restriction.ts";
import { type PolicyChange, type Restrictions, touches } from "./change.ts";

/** With no qualifier and no source, so that a borrowed rule denies nothing itself. */
function allowing(rules: FlatRule[]): PolicySpec {
  const entries = rules.map(({ section, by, target, recursive }) => ({
    section,
    by,
    entry: { [by]: target, ...(recursive && { recursive }) },
  }));
  return { ...sectionsOf(entries), action: "Allow" };
}

/** Each list that a container gets where it had none, with a pod that gets it. */
export function firstLists(restrictions: Restrictions): { pod: Pod; list: NamedRule[] }[] {
  return restrictions
    .distinct()
    .flatMap(({ pod, restriction: { confined, after, earlier } }) =>
      confined
        .filter((kind) => !earlier?.confined.includes(kind))
        .map((kind) => ({ pod, list: listOf(after, kind, restrictions.nodes.enforcerOf(pod.spec.nodeName)) })),
    );
}

export function withBorrowedRules(changes: PolicyChange[], lists: { pod: Pod; list: NamedRule[] }[]): PolicyChange[] {
  const byName = Map.groupBy(changes, ({ policy }) => policy.metadata.name);
  const borrowed = new Map<PolicyChange, Map<string, FlatRule>>();
  for (const { pod, list } of lists) {
    for (const name of new Set(list.map(({ policy }) => policy))) {
      const borrower = byName.get(name)?.find((change) => touches(change, pod));
      if (!borrower) continue;
      for (const rule of list.filter(({ policy }) => policy !== name))
        cached(borrowed, borrower, () => new Map<string, FlatRule>()).set(identityOf(rule), rule);
    }
  }
  return changes.map((change) => {
    const rules = borrowed.get(change);
    return rules ? { ...change, borrowed: allowing([...rules.values()]) } : change;
  });
}
