import type { Cluster, Connection } from "../../model/cluster.ts";
import type { Progress, Report } from "../../model/report.ts";
import type { UpgradeRequest } from "./request.ts";

export interface Caller {
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

/** For a preview: what the update would do, or nothing if no agent is old. It writes nothing. */
export declare function forecastUpgrade(cluster: Cluster, request: UpgradeRequest): Promise<string | undefined>;

/** Why these templates must not be written, if one was reverted and nobody has resumed. It writes nothing. */
export declare function haltedRelease(cluster: Cluster, request: UpgradeRequest): Promise<string | undefined>;

/** Before the templates are written: finishes a revert that was killed, and rejects if `haltedRelease` objects. */
export declare function admitRelease(connection: Connection, request: UpgradeRequest, caller?: Caller): Promise<void>;

/** After they are written. It gives no report if no agent is old and no run is unfinished. */
export declare function upgradeAgents(
  connection: Connection,
  request: UpgradeRequest,
  caller?: Caller,
): Promise<Report | undefined>;

/** What a person is told of a report: why it halted or paused and the way on, or which nodes it left. */
export declare function upgradeMessage(name: string, report: Report): string | undefined;
