import type * as engine from "../engine/live/context.ts";
import type { Fleet } from "../fleet/fleet.ts";
import type { Cluster } from "../model/cluster.ts";
import type { Pod } from "../model/kubernetes.ts";
import type { Policy } from "../model/policy.ts";
import type { Injector } from "./injectors/injector.ts";
import type { RestartRecord } from "./record.ts";

/** What a security agent denied to new pods. Like a log, it is shown when one fails, and never stored. */
export interface Denials {
  /** Called, again and again, for each new pod that has a node. */
  follow(pod: Pod): void;
  quote(podUid: string): string | undefined;
}

export interface InjectorContext {
  cluster: Cluster;
  fleet: Fleet;
  /** Without `until`, a pod created at or after this time is current. Before a run has begun, none is. */
  since?: string;
  /** A preview may come before the install. */
  preview?: boolean;
}

export interface Run extends engine.Run {
  policy: Policy;
  /** The caller gives it, since KubeArmor's injector is a layer above. */
  injectorFor: (policy: Policy, context: InjectorContext) => Injector;
  denials?: Denials;
}

/** A restart with a view of its cluster. */
export interface ObservedRun extends Omit<Run, "http" | "injectorFor"> {
  fleet: Fleet;
  injector: Injector;
}

export interface LiveRun extends engine.Session<RestartRecord>, ObservedRun {}
