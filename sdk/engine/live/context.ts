import type { Fleet } from "../../fleet/fleet.ts";
import type { NodeState } from "../../fleet/node-states.ts";
import type { Clock } from "../../model/clock.ts";
import type { Cluster } from "../../model/cluster.ts";
import type { Http } from "../../model/http.ts";
import type { Pace } from "../../model/pace.ts";
import type { Progress } from "../../model/report.ts";
import type { RunRecord } from "../record/record.ts";
import type { RecordWriter } from "../record/writer.ts";
import type { Gates } from "./gates.ts";
import type { ProgressReporter } from "./progress.ts";
import type { Stops } from "./stops.ts";
import type { Waiters } from "./waiters.ts";

/** What a run needs from its caller. The engine knows the cluster and the clock only as interfaces. */
export interface Run {
  cluster: Cluster;
  clock: Clock;
  http: Http;
  /** Calls with one name are one run, with one record. */
  name: string;
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface PacedRun extends Run {
  pace: Pace;
}

/** A run that holds its lease. Its writes fail once the lease is lost, and its fleet is current. */
export interface Session<R extends RunRecord = RunRecord> extends PacedRun {
  fleet: Fleet;
  waiters: Waiters;
  stops: Stops;
  gates: Gates;
  record: RecordWriter<R>;
  progress: ProgressReporter;
  nodeState: (name: string | undefined) => NodeState;
  /** The API server's clock, to the second. */
  serverNow(): number;
}
