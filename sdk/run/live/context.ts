import type { Injector } from "../../injectors/injector.ts";
import type { Clock } from "../../model/clock.ts";
import type { Cluster } from "../../model/cluster.ts";
import type { Http } from "../../model/http.ts";
import type { Policy } from "../../model/policy.ts";
import type { Progress } from "../../model/report.ts";
import type { Fleet } from "../../plan/fleet.ts";
import type { Brake } from "./brake.ts";
import type { Journal } from "../record/journal.ts";
import type { Ledger } from "./ledger.ts";
import type { Narrator } from "./narrator.ts";
import type { Pulse } from "./pulse.ts";

export interface Run {
  cluster: Cluster;
  clock: Clock;
  http: Http;
  name: string;
  policy: Policy;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

/** A run with a view of its cluster. */
export interface Surveyed extends Omit<Run, "http"> {
  fleet: Fleet;
  injector: Injector;
}

/** A run that holds the lease. Its fleet follows the cluster. */
export interface LiveRun extends Run, Surveyed {
  pulse: Pulse;
  brake: Brake;
  ledger: Ledger;
  journal: Journal;
  narrator: Narrator;
  /** What a killed run left in flight is judged by what that run asked for. */
  earlierInjector: Injector;
  isNewNode: (node: string | undefined) => boolean;
}
