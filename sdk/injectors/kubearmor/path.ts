/** Where on a new pod's way to its node a cluster gives it a profile. */
import { MIXED_NODES_ANNOTATION } from "../../model/installation.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import type { Fleet } from "../../plan/fleet.ts";
import { seesBindings } from "../registration.ts";
import { refusesAnnotatedBindings } from "../../model/binding-support.ts";
import { MIXED_NODES, type MixedNodes } from "./decision.ts";

export const isBuiltIn = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.[MIXED_NODES_ANNOTATION] !== undefined;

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
