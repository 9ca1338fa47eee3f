/** Where on a new pod's way to its node a cluster gives it a profile. */
import { MIXED_NODES_ANNOTATION } from "../../model/installation.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import type { Fleet } from "../../plan/fleet.ts";
import { seesBindings } from "../registration.ts";
import { MIXED_NODES, type MixedNodes } from "./decision.ts";

/** By minor version, the first patch that refuses a Binding which adds an AppArmor annotation. Later minors all do. */
const FIRST_TO_REFUSE: Record<number, number> = { 35: 11, 36: 7, 37: 3 };

export const isBuiltIn = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.[MIXED_NODES_ANNOTATION] !== undefined;

/** By its version alone: a vendor may have taken the change into an older one, which only a real Binding shows. */
export function refusesAnnotatedBindings(version: string): boolean {
  const [, minor = 0, patch = 0] = (/^v?1\.(\d+)\.(\d+)/.exec(version) ?? []).map(Number);
  return minor > 37 || patch >= (FIRST_TO_REFUSE[minor] ?? Infinity);
}

/**
 * The built-in controller's setting, if a pod's creation is its only chance of a profile. Undefined where its Binding
 * is a chance too, as it always is with upstream's controller.
 */
export function creationOnly({ registrations, serverVersion = "" }: Fleet): MixedNodes | undefined {
  for (const registration of registrations) {
    const mode = MIXED_NODES.find((each) => each === registration.metadata.annotations?.[MIXED_NODES_ANNOTATION]);
    if (mode && (refusesAnnotatedBindings(serverVersion) || !seesBindings(registration))) return mode;
  }
  return undefined;
}
