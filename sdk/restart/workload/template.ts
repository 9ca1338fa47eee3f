/** This product's own marks on a pod template. */
import { digest } from "../../model/digest.ts";
import type { Controller, Labels, PodTemplate } from "../../model/kubernetes.ts";
import { STAMP_ANNOTATION } from "../../model/names.ts";
import type { Policy } from "../../model/policy.ts";
import type { MetadataPatch } from "../injectors/injector.ts";
import type { Entry } from "../record.ts";
import { releasePatch, timingFields } from "./fields.ts";

const PARTS = ["labels", "annotations"] as const;

/** A digest of the template less the stamp and the opt-out, which are this product's own doing. */
export function templateDigest(template: PodTemplate | undefined, { injector }: Policy): string {
  const own = [STAMP_ANNOTATION, injector?.optOut?.label, injector?.optOut?.annotation];
  const theirs = (entries: Labels = {}): Labels =>
    Object.fromEntries(Object.entries(entries).filter(([key]) => !own.includes(key)));
  return digest([...PARTS.map((part) => theirs(template?.metadata?.[part])), template?.spec]);
}

export function stampOf(controller: Controller | undefined): string | undefined {
  return controller?.spec.template.metadata?.annotations?.[STAMP_ANNOTATION];
}

export function isStamped(controller: Controller | undefined, { stamp }: { stamp?: string }): boolean {
  return stamp !== undefined && stampOf(controller) === stamp;
}

/** Undoes a surge. One patch takes the stamp off and ends the hold: ending the hold first would let the old pod go. */
export function unstamping(controller: Controller, entry: Readonly<Entry>): { spec: object } | undefined {
  if (!isStamped(controller, entry)) return undefined;
  return { spec: { ...releasePatch(controller, timingFields(entry)), template: { metadata: entry.undo } } };
}

/** Whether a pod's or a template's metadata has what the patch sets. */
export function carries(metadata: MetadataPatch, patch: MetadataPatch): boolean {
  return PARTS.every((part) =>
    Object.entries(patch[part] ?? {}).every(([key, value]) => metadata[part]?.[key] === value),
  );
}

/** The patch that takes `patch` off again. */
export function inverse(patch: MetadataPatch, metadata: MetadataPatch = {}): MetadataPatch {
  const [labels, annotations] = PARTS.map(
    (part) =>
      patch[part] && Object.fromEntries(Object.keys(patch[part]).map((key) => [key, metadata[part]?.[key] ?? null])),
  );
  return { labels, annotations };
}

const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** The merge patch that turns `from` into `to`. */
export function replacing(from: unknown, to: unknown): unknown {
  if (!isMap(from) || !isMap(to)) return to ?? null;
  return Object.fromEntries(Object.keys({ ...from, ...to }).map((key) => [key, replacing(from[key], to[key])]));
}
