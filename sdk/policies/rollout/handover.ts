/**
 * Pulumi writes policies one at a time, and may be killed in between. Where a rule moves from one Allow list to another, or
 * a pod loses all of its lists, the list that is left for a moment would deny what the others allowed.
 */
import { editBorrowed } from "../../cluster/borrow.ts";
import type { StoredPolicy } from "../../kubearmor/install/installed.ts";
import type { Cluster } from "../../model/cluster.ts";
import { policyType } from "../../model/security-policy/flatten.ts";
import { suspendedTag, withRules } from "../suspension/form.ts";
import { identityOf } from "../trial/restriction.ts";
import { isList, type ListChange, type PolicyChange, type Restrictions, touches } from "./change.ts";
import { withBorrowedRules } from "./lending.ts";
import { readChanges, writeStageCopy } from "./objects.ts";

export const mayHandOver = (changes: PolicyChange[]): boolean =>
  changes.length > 1 && changes.some(({ before = {} }) => isList({ spec: before }));

/** The names of the policies that give up a rule which only others have afterwards. */
function giversOf({ before, after }: ListChange): string[] {
  const holders = Map.groupBy(after, identityOf);
  return [...Map.groupBy(before, identityOf)].flatMap(([rule, had]) => {
    const names = had.map(({ policy }) => policy);
    return holders.get(rule)?.every(({ policy }) => !names.includes(policy)) ? names : [];
  });
}

/** The changes whose lists must outlast the others' writes. Where a pod's lists all go, each has the others' rules too. */
export function handovers(changes: PolicyChange[], restrictions: Restrictions): PolicyChange[] {
  if (!mayHandOver(changes)) return [];
  const lists = restrictions.lists();
  const ending = lists.flatMap(({ pod, before, after }) => (after.length === 0 ? { pod, list: before } : []));
  const given = lists.flatMap((list) => giversOf(list).map((name) => ({ name, pod: list.pod })));
  // Pulumi deletes last, so a removed policy gives up nothing too early.
  const gives = (change: PolicyChange): boolean =>
    !change.isRemoved && given.some(({ name, pod }) => name === change.policy.metadata.name && touches(change, pod));
  return withBorrowedRules(changes, ending).filter((change) => change.borrowed !== undefined || gives(change));
}

/** Keeps each list in force by a copy, until the rollout's cleanup. A stage's copy does as well. */
export async function keepByCopies(cluster: Cluster, id: string, kept: PolicyChange[]): Promise<void> {
  for (const { policy, before: spec, borrowed, isRemoved, copy } of await readChanges(cluster, id, kept)) {
    if (spec && !isRemoved && !copy)
      await writeStageCopy(cluster, id, { policy: { ...policy, spec }, borrowed }, { borrows: true });
  }
}

/** Pulumi deletes after the cleanup, when no copy is left. So these policies get the borrowed rules themselves. */
export async function widenRemoved(cluster: Cluster, kept: PolicyChange[]): Promise<void> {
  for (const { policy, borrowed, isRemoved } of kept) {
    if (!isRemoved || !borrowed) continue;
    await editBorrowed<StoredPolicy>(cluster, policyType(policy.kind), policy.metadata, ({ spec }) =>
      suspendedTag(spec) ? undefined : { spec: withRules(spec, borrowed) },
    );
  }
}
