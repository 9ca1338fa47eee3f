/** Changing a workload's fields for a while, and leaving them, and their ownership, as they were. */
import { isDeepStrictEqual } from "node:util";
import { fieldPath, HOLD_FIELDS, ownersOf, valueAt, type HoldField, type HoldValues } from "../../fleet/hold.ts";
import { SECOND } from "../../model/duration.ts";
import type { Controller, FieldSet, IntOrPercent, ManagedFieldsEntry } from "../../model/kubernetes.ts";
import { FIELD_MANAGER } from "../../model/names.ts";
import type { HeldField } from "../record.ts";

/** Describes each field's change. A field that is undefined in `values` is removed until the restore. */
export function heldFields(controller: Controller, values: HoldValues): HeldField[] {
  return HOLD_FIELDS.filter((field) => field in values).map((field) => {
    const owners = ownersOf(controller, field).map(({ manager, operation }) => ({ manager, operation }));
    return { field, before: valueAt(controller, field), during: values[field], owners };
  });
}

/** After the soak, minReadySeconds is lowered only to the warm-up, unless its own value covers that. */
export function pacedBy(warmUp: number, fields: HeldField[]): HeldField[] {
  // The controller counts from a time that is rounded down to the second.
  const paced = Math.ceil(warmUp / SECOND) + 1;
  const needsPace = ({ field, before = 0 }: HeldField): boolean =>
    field === "minReadySeconds" && Number(before) < paced;
  return fields.map((held) => (warmUp > 0 && needsPace(held) ? { ...held, paced } : held));
}

/** The changes that make a Deployment stop every old pod before it starts a new one. */
export function recreateFields(controller: Controller): HeldField[] {
  if (controller.spec.strategy?.type === "Recreate") return [];
  return heldFields(controller, {
    "strategy.type": "Recreate",
    "strategy.rollingUpdate.maxSurge": undefined,
    "strategy.rollingUpdate.maxUnavailable": undefined,
  });
}

/** The fields that keep a new pod from counting as available. */
export function timingFields({ fields }: { fields: HeldField[] }): HeldField[] {
  return fields.filter(({ field }) => !field.startsWith("strategy."));
}

function specPatch(values: [HoldField, IntOrPercent | null][]): object {
  const below = (prefix: string): [string, IntOrPercent | null][] =>
    values
      .filter(([field]) => field.slice(0, field.lastIndexOf(".") + 1) === prefix)
      .map(([field, value]) => [field.slice(prefix.length), value]);
  const rolling = below("strategy.rollingUpdate.");
  const { type } = Object.fromEntries(below("strategy."));
  // The API server refuses a Recreate that has rolling limits.
  const rollingUpdate = type === "Recreate" ? null : rolling.length > 0 ? Object.fromEntries(rolling) : undefined;
  const changesStrategy = type !== undefined || rollingUpdate !== undefined;
  return { ...Object.fromEntries(below("")), ...(changesStrategy && { strategy: { type, rollingUpdate } }) };
}

export function holdPatch(fields: HeldField[]): object {
  return specPatch(fields.map(({ field, during }) => [field, during ?? null]));
}

/** A field that somebody else has set since is theirs again, and is left alone. */
export function stillHeld(controller: Controller, fields: HeldField[]): HeldField[] {
  return fields.filter(({ field, during, paced = during }) => [during, paced].includes(valueAt(controller, field)));
}

/** Lets the rollout go on. With a pace, the controller itself gives each new pod its warm-up, even if the run dies. */
export function easePatch(controller: Controller, fields: HeldField[]): object {
  if (fields.every(({ paced }) => paced === undefined)) return releasePatch(controller, fields);
  return specPatch(
    stillHeld(controller, fields).flatMap(({ field, paced }) => (paced === undefined ? [] : [[field, paced]])),
  );
}

export function releasePatch(controller: Controller, fields: HeldField[]): object {
  return specPatch(stillHeld(controller, fields).map(({ field, before }) => [field, before ?? null]));
}

const isOurs = ({ manager }: ManagedFieldsEntry): boolean => manager === FIELD_MANAGER;

/** The patch that gives restored fields back to those who owned them; undefined if they have them. */
export function handBack(controller: Controller, fields: HeldField[]): { metadata: object } | undefined {
  const entries = structuredClone(controller.metadata.managedFields ?? []);
  for (const { field, owners } of fields) {
    if (!ownersOf(controller, field).some(isOurs)) continue;
    for (const entry of entries.filter(isOurs)) entry.fieldsV1 = without(entry.fieldsV1 ?? {}, fieldPath(field));
    for (const { manager, operation } of owners) {
      let entry = entries.find((each) => each.manager === manager && each.operation === operation && !each.subresource);
      if (!entry) entries.push((entry = { manager, operation, apiVersion: "apps/v1", fieldsType: "FieldsV1" }));
      entry.fieldsV1 = including(entry.fieldsV1, fieldPath(field));
    }
  }
  if (isDeepStrictEqual(entries, controller.metadata.managedFields ?? [])) return undefined;
  return { metadata: { managedFields: entries } };
}

/** In a field set, `{}` is a field that is owned, and "." marks one that is owned and has owned children too. */
function including(set: FieldSet | undefined, [name, ...rest]: string[]): FieldSet {
  if (name === undefined) return set ?? {};
  const child = set?.[name];
  const owned = child && rest.length > 0 && Object.keys(child).length === 0 ? { ".": {} } : child;
  return { ...set, [name]: including(owned, rest) };
}

function without(set: FieldSet, [name = "", ...rest]: string[]): FieldSet {
  const { [name]: child, ...others } = set;
  const kept = child && rest.length > 0 ? without(child, rest) : {};
  return Object.keys(kept).length > 0 ? { ...others, [name]: kept } : others;
}
