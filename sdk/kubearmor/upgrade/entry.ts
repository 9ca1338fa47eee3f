/** An upgrade of the agents, as the components call it. */
import { networkHttp } from "../../cluster/http.ts";
import { withCluster } from "../../cluster/index.ts";
import type { Run } from "../../engine/live/context.ts";
import { systemClock } from "../../model/clock.ts";
import type { Cluster, Connection } from "../../model/cluster.ts";
import type { Report } from "../../model/report.ts";
import { verifyProver } from "./proof.ts";
import type { UpgradeRequest } from "./request.ts";
import { admit, runUpgrade } from "./run.ts";

export { forecastUpgrade } from "./forecast.ts";
export { upgradeMessage, upgradePassed } from "./outcome.ts";
export { haltedRelease, hasWorkLeft } from "./record.ts";

export type Caller = Pick<Run, "signal" | "onProgress">;

function runOn(cluster: Cluster, { name }: UpgradeRequest, caller?: Caller): Run {
  return { ...caller, cluster, clock: systemClock, http: networkHttp(), name };
}

/** Before the templates are written: finishes a revert that was killed, and rejects if `haltedRelease` objects. */
export function admitRelease(connection: Connection, request: UpgradeRequest, caller?: Caller): Promise<void> {
  return withCluster(connection, (cluster) => admit(runOn(cluster, request, caller), request));
}

/** After they are written. It gives no report if no agent is old and no run is unfinished. */
export function upgradeAgents(
  connection: Connection,
  request: UpgradeRequest,
  caller?: Caller,
): Promise<Report | undefined> {
  return withCluster(connection, (cluster) => runUpgrade(runOn(cluster, request, caller), request, verifyProver));
}
