/** What a change of policies would newly keep one container from doing. */
import { canBlock } from "../../model/security-policy/effects.ts";
import type { FlatRule } from "../../model/security-policy/flatten.ts";
import type { Postures } from "../../model/security-policy/namespace-settings.ts";
import { type Activity, allows, blocks, resourceOf } from "./matching.ts";

export type NamedRule = FlatRule & { policy: string };

export interface Restriction {
  /** The rules that block, and did not before. */
  blocking: NamedRule[];
  /** The kinds of operation that an Allow list confines more narrowly than before, under the posture `block`. */
  confined: ListKind[];
  /** Every rule of the container after the change, from any policy. */
  after: NamedRule[];
  /** All that it was kept from before the change. */
  earlier?: Restriction;
}

/** An Allow list of each kind, with the posture that governs it. */
const POSTURE_OF = {
  process: "file",
  file: "file",
  network: "network",
  dns: "network",
  capabilities: "capabilities",
} as const;
export type ListKind = keyof typeof POSTURE_OF;

/** The kinds of list that deny what they leave out. */
export const blockingKinds = (postures: Postures): ListKind[] =>
  (Object.keys(POSTURE_OF) as ListKind[]).filter((kind) => postures[POSTURE_OF[kind]] === "block");

export function identityOf(rule: FlatRule): string {
  const { section, by, target, action, source, recursive, readOnly, ownerOnly, pts, allowedArgs } = rule;
  return JSON.stringify([
    section,
    by,
    rule.text ?? target,
    action,
    source,
    !!recursive,
    !!readOnly,
    !!ownerOnly,
    pts,
    allowedArgs,
  ]);
}

/** Those of `rules` that `others` lacks. */
export function without<Rule extends FlatRule>(rules: Rule[], others: FlatRule[]): Rule[] {
  const known = new Set(others.map(identityOf));
  return rules.filter((rule) => !known.has(identityOf(rule)));
}

/** With AppArmor, files and programs are one list: allowing either leaves out the rest of both. */
export function listOf<Rule extends FlatRule>(rules: Rule[], kind: ListKind, enforcer: string | undefined): Rule[] {
  const joined = enforcer !== "bpf" && POSTURE_OF[kind] === "file";
  return rules.filter(({ action, section, by }) => {
    const own = by === "domain" ? "dns" : section;
    return action === "Allow" && (joined ? own === "file" || own === "process" : own === kind);
  });
}

/** An Allow rule for one program makes an exception to a Block rule on the same target. */
const exceptionsTo = (rule: FlatRule, rules: FlatRule[]): FlatRule[] =>
  rules.filter(({ action, source, target }) => action === "Allow" && source && !rule.source && target === rule.target);

export function restrictionOf(
  before: NamedRule[],
  after: NamedRule[],
  {
    postures,
    earlierPostures = postures,
    enforcer,
  }: { postures: Postures; earlierPostures?: Postures; enforcer?: string },
): Restriction | undefined {
  const dropped = without(before, after);
  const added = new Set(without(after, before));
  const blocking = after.filter(
    (rule) => canBlock(rule) && (added.has(rule) || exceptionsTo(rule, dropped).length > 0),
  );
  const confined = blockingKinds(postures).filter((kind) => {
    if (listOf(after, kind, enforcer).length === 0) return false;
    if (earlierPostures[POSTURE_OF[kind]] !== "block") return true;
    return listOf(before, kind, enforcer).length === 0 || listOf(dropped, kind, enforcer).length > 0;
  });
  if (blocking.length + confined.length === 0) return undefined;
  const earlier = before.length > 0 ? restrictionOf([], before, { postures: earlierPostures, enforcer }) : undefined;
  return { blocking, confined, after, earlier };
}

/** If the change would newly block what the alert reports, the edit to the policies that would permit it. */
export function editToPermit({ blocking, confined, after }: Restriction, alert: Activity): string | undefined {
  const rule = blocking.find(
    (each) => blocks(each, alert) && !exceptionsTo(each, after).some((exception) => allows(exception, alert)),
  );
  if (rule) return `narrow or remove ${rule.field} of ${rule.policy}`;
  const kind = confined.find((each) => each === alert.operation.toLowerCase());
  const leftOut = kind && resourceOf(alert) !== undefined && !after.some((each) => allows(each, alert));
  return leftOut ? `add an Allow rule for it under ${kind}` : undefined;
}

/** The same of something that was denied. What the rules before the change denied too is not the change's doing. */
export function editToUndo(restriction: Restriction, denial: Activity): string | undefined {
  const { earlier } = restriction;
  return earlier && editToPermit(earlier, denial) ? undefined : editToPermit(restriction, denial);
}
