import type { PatchOperation } from "../../model/finding.ts";
import { Field } from "../field.ts";
import { Inventory } from "../inventory.ts";
import type { Rule, Violation } from "../rule.ts";
import type { Subject } from "../subject.ts";
import { applyPatch } from "./patch.ts";

export type Judge = (rule: Rule, subject: Subject, inventory: Inventory) => Violation[];

/** Each fix only narrows a webhook, so the rounds end by themselves. What is left after this many stays a finding. */
const MOST_ROUNDS = 32;

/** The first automatic fix of each webhook. A second one assumes the old webhook, so it waits for the next round. */
function patchOf(violations: Violation[]): PatchOperation[] {
  const fixable = violations.filter(({ fix }) => fix?.automatic);
  return [...Map.groupBy(fixable, ({ path }) => String(path?.[1])).values()].flatMap(
    ([first]) => first?.fix?.patch ?? [],
  );
}

/** The subject as a patch leaves it. */
export function patched(subject: Subject, patch: readonly PatchOperation[]): Subject {
  return patch.length === 0
    ? subject
    : { ...subject, body: new Field(subject.id, applyPatch(subject.body.raw, patch)) };
}

/**
 * Makes the automatic fixes of `rules`, in their order, until none is left, and gives the whole patch for each of
 * `subjects`. The `neighbours` are only consulted.
 */
export function repair(
  subjects: readonly Subject[],
  rules: readonly Rule[],
  judge: Judge,
  neighbours: readonly Subject[] = [],
): PatchOperation[][] {
  const states = subjects.map((subject) => ({ subject, patch: [] as PatchOperation[] }));
  const round = (rule: Rule): boolean => {
    const inventory = new Inventory([...neighbours, ...states.map(({ subject }) => subject)]);
    let changed = false;
    for (const state of states.filter(({ subject }) => rule.types.includes(subject.type))) {
      const patch = patchOf(judge(rule, state.subject, inventory));
      state.subject = patched(state.subject, patch);
      state.patch.push(...patch);
      changed ||= patch.length > 0;
    }
    return changed;
  };
  for (const rule of rules.filter(({ repairable }) => repairable)) {
    for (let count = 0; count < MOST_ROUNDS; count++) if (!round(rule)) break;
  }
  return states.map(({ patch }) => patch);
}
