/** The built-in controller's settings, as a client reads them from the webhook's registration. */
import type { Fleet } from "../../fleet/fleet.ts";
import { refusesAnnotatedBindings } from "../../model/binding-support.ts";
import { MIXED_NODES_ANNOTATION } from "../../model/installation.ts";
import { seesBindings } from "../../restart/injectors/registration.ts";
import type { MixedNodes } from "./decision.ts";
import { parsePools, type Pools } from "./pools.ts";

/** On the webhook's configuration: the node pools, as `formatPools` writes them. */
export const POOLS_ANNOTATION = "pulumi-kubearmor/node-pools";

export interface ControllerSettings {
  mixedNodes: MixedNodes;
  pools: Pools;
  /** A pod's creation is its only chance of a profile. Otherwise its Binding is one too. */
  creationOnly: boolean;
}

/** Undefined where upstream's controller serves the webhook, or none does. */
export function controllerSettings({ registrations, serverVersion = "" }: Fleet): ControllerSettings | undefined {
  const [registration] = registrations;
  if (!registration) return undefined;
  const { annotations = {} } = registration.metadata;
  return {
    mixedNodes: annotations[MIXED_NODES_ANNOTATION] === "steer" ? "steer" : "skip",
    pools: parsePools(annotations[POOLS_ANNOTATION]) ?? [],
    creationOnly: refusesAnnotatedBindings(serverVersion) || !seesBindings(registration),
  };
}
