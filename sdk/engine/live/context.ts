import type { Injector } from "../../restart/injectors/injector.ts";
import type { Clock } from "../../model/clock.ts";
import type { Cluster } from "../../model/cluster.ts";
import type { Http } from "../../model/http.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Policy } from "../../model/policy.ts";
import type { Progress } from "../../model/report.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { RecordWriter } from "../record/writer.ts";
import type { Gates } from "./gates.ts";
import type { ProgressReporter } from "./progress.ts";
import type { Stops } from "./stops.ts";
import type { Waiters } from "./waiters.ts";

/** What a security agent denied to new pods. Like a log, it is shown when one fails, and never stored. */
export interface Denials {
  /** Called, again and again, for each new pod that has a node. */
  follow(pod: Pod): void;
  quote(podUid: string): string | undefined;
}

export interface Run {
  cluster: Cluster;
  clock: Clock;
  http: Http;
  name: string;
  policy: Policy;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  denials?: Denials;
}

/** A run with a view of its cluster. */
export interface ObservedRun extends Omit<Run, "http"> {
  fleet: Fleet;
  injector: Injector;
}

/** A run that holds its lease, whatever its work. Its writes fail once the lease is lost, and its fleet is current. */
export interface Session extends Run {
  fleet: Fleet;
  waiters: Waiters;
  stops: Stops;
  gates: Gates;
  record: RecordWriter;
  progress: ProgressReporter;
  /** The API server's clock, to the second. */
  serverNow(): number;
  onEnd(cleanUp: () => void): void;
}

/** A session that replaces pods. */
export interface LiveRun extends Session, ObservedRun {}
