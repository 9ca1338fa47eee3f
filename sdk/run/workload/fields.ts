/** Changing a workload's fields for a while, and leaving them, and their ownership, as they were. */
import { isDeepStrictEqual } from "node:util";
import { RESOURCES, type Cluster, type ResourceType } from "../../model/cluster.ts";
import { isApiError } from "../../model/errors.ts";
import type { WorkloadRef } from "../../model/glob.ts";
import type { Controller, FieldSet, IntOrPercent, ManagedFieldsEntry } from "../../model/kubernetes.ts";
import { FIELD_MANAGER } from "../../model/names.ts";
import type { ControllerKind } from "../../plan/fleet.ts";
import { fieldPath, HOLD_FIELDS, ownersOf, valueAt, type HoldField, type HoldValues } from "../../plan/hold.ts";
import type { HeldField } from "../record/record.ts";

const ATTEMPTS = 20;

export function typeOf({ kind }: WorkloadRef): ResourceType {
  return RESOURCES[kind as ControllerKind];
}

export function heldFields(controller: Controller, values: HoldValues): HeldField[] {
  return HOLD_FIELDS.flatMap((field) => {
    const during = values[field];
    const owners = ownersOf(controller, field).map(({ manager, operation }) => ({ manager, operation }));
    return during === undefined ? [] : [{ field, before: valueAt(controller, field), during, owners }];
  });
}

function specPatch(values: [HoldField, IntOrPercent | null][]): object {
  const { timing = [], rolling = [] } = Object.groupBy(values, ([field]) =>
    field.includes(".") ? "rolling" : "timing",
  );
  const rollingUpdate = Object.fromEntries(rolling.map(([field, value]) => [field.split(".").pop() ?? "", value]));
  return { ...Object.fromEntries(timing), ...(rolling.length > 0 && { strategy: { rollingUpdate } }) };
}

export function holdPatch(fields: HeldField[]): object {
  return specPatch(fields.map(({ field, during }) => [field, during]));
}

/** A field that somebody else has set since is theirs again, and is left alone. */
export function stillHeld(controller: Controller, fields: HeldField[]): HeldField[] {
  return fields.filter(({ field, during }) => valueAt(controller, field) === during);
}

export function releasePatch(controller: Controller, fields: HeldField[]): object {
  return specPatch(stillHeld(controller, fields).map(({ field, before }) => [field, before ?? null]));
}

/** Patches one workload, each time against the very version that the patch was worked out from. */
export class Editor {
  /** The newest version that the API server has answered with. */
  latest?: Controller;
  private readonly cluster: Cluster;
  private readonly ref: WorkloadRef & { uid: string };

  constructor(cluster: Cluster, ref: WorkloadRef & { uid: string }) {
    this.cluster = cluster;
    this.ref = ref;
  }

  /** `watched` saves a read, unless it lags behind our own last write. Undefined when the workload is gone. */
  async edit(
    change: (controller: Controller) => { metadata?: object; spec?: object } | undefined,
    watched?: Controller,
  ): Promise<Controller | undefined> {
    const lags = (watched?.metadata.generation ?? -1) < (this.latest?.metadata.generation ?? 0);
    let controller = lags ? await this.read() : watched;
    for (let attempt = 1; controller; attempt++) {
      const { metadata, spec } = change(controller) ?? {};
      if (Object.keys({ ...metadata, ...spec }).length === 0) break;
      const patch = { metadata: { ...metadata, resourceVersion: controller.metadata.resourceVersion }, spec };
      try {
        return (this.latest = await this.cluster.patch<Controller>(typeOf(this.ref), this.ref, patch));
      } catch (error) {
        if (!isApiError(error, 404, 409) || attempt === ATTEMPTS) throw error;
        controller = await this.read();
      }
    }
    return controller;
  }

  /** Puts the values back, and then their owners, who would otherwise meet a conflict when they next change one. */
  async restore(fields: HeldField[], watched?: Controller): Promise<void> {
    if (fields.length === 0) return;
    const restored = await this.edit((controller) => ({ spec: releasePatch(controller, fields) }), watched);
    if (!restored || !handBack(restored, fields)) return;
    // The watched copy keeps only some managers, so this starts from a whole one.
    await this.edit((controller) => handBack(controller, fields), restored === watched ? undefined : restored);
  }

  private async read(): Promise<Controller | undefined> {
    const controller = await this.cluster.get<Controller>(typeOf(this.ref), this.ref);
    return controller?.metadata.uid === this.ref.uid ? (this.latest = controller) : undefined;
  }
}

const isOurs = ({ manager }: ManagedFieldsEntry): boolean => manager === FIELD_MANAGER;

function handBack(controller: Controller, fields: HeldField[]): { metadata: object } | undefined {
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
