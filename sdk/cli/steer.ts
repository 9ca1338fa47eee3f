/** `pause`, `resume` and `retry`, which leave a request in the run record. None of them touches a pod. */

import { systemClock } from "../model/clock.ts";
import type { Cluster } from "../model/cluster.ts";
import { InputError, parseInput } from "../model/errors.ts";
import { workloadGlob } from "../model/glob.ts";
import { listSome, ownCommand } from "../model/wording.ts";
import { printable } from "../report/text.ts";
import type { StoredRun } from "../run/record/store.ts";
import { requestPause, requestResume, requestRetry } from "../run/requests.ts";
import { runStatus } from "../run/status.ts";
import { chooseRun } from "./choose-run.ts";
import { print, printJson, withCluster } from "./conventions.ts";
import type { RunOptions } from "./restart-commands.ts";

export function pause(options: RunOptions): Promise<void> {
  return steer(options, async (cluster, stored) => {
    await requestPause(cluster, stored);
    const { name } = stored.record;
    return `Run ${name} starts nothing new until ${ownCommand(name, "resume")}. What is in flight settles first.`;
  });
}

export function resume(options: RunOptions): Promise<void> {
  return steer(options, async (cluster, stored) => {
    await requestResume(cluster, stored);
    const { name, reason, policy } = stored.record;
    if (reason === "through") return `Run ${name} still stops after stage ${policy.through}; change through to go on.`;
    return `Run ${name} may go on. If it has already stopped, the next \`pulumi up\` takes it up.`;
  });
}

export function retry(workload: string, options: RunOptions): Promise<void> {
  const glob = parseInput(workloadGlob, workload, "The workload");
  return steer(options, async (cluster, stored) => {
    const workloads = await requestRetry(cluster, stored, glob);
    const { record, requests } = stored;
    const isHeld = requests.pause || (record.state === "halted" && !requests.resume);
    const when = isHeld ? `After ${ownCommand(record.name, "resume")}, the` : "The";
    return `${when} next \`pulumi up\` tries ${listSome(workloads, 10)} again.`;
  });
}

/** Makes a request, and prints the sentence that it gives; with --json, the run's report as it then stands. */
function steer(options: RunOptions, request: (cluster: Cluster, stored: StoredRun) => Promise<string>): Promise<void> {
  return withCluster({ kubeconfig: options.kubeconfig, context: options.context }, async (cluster) => {
    const recordedRun = async (): Promise<StoredRun> => {
      const stored = await chooseRun(cluster, options.run);
      if (stored) return stored;
      throw new InputError("No run is recorded in this cluster; check --kubeconfig and --context.");
    };
    const outcome = await request(cluster, await recordedRun());
    if (options.json) printJson((await runStatus(cluster, systemClock, await recordedRun())).report);
    else print(printable(outcome));
  });
}
