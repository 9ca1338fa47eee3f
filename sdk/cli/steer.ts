/** `pause`, `resume` and `retry`, which leave a request in the run record. None of them touches a pod. */

import { COMMON_FORMAT } from "../engine/record/record.ts";
import type { FoundRun } from "../engine/record/store.ts";
import { requestPause, requestResume } from "../engine/requests.ts";
import { injectorFor } from "../kubearmor/injection/injector-for.ts";
import { systemClock } from "../model/clock.ts";
import type { Cluster } from "../model/cluster.ts";
import { InputError, parseInput } from "../model/errors.ts";
import { workloadGlob } from "../model/selection-schemas.ts";
import { listSome, ownCommand, printable } from "../model/wording.ts";
import { requestRetry } from "../restart/retry.ts";
import { statusOrRecord } from "../restart/status.ts";
import { chooseRun } from "./choose-run.ts";
import { print, printJson, withCluster } from "./conventions.ts";
import type { RunOptions } from "./restart-commands.ts";

export function pause(options: RunOptions): Promise<void> {
  return steer(options, async (cluster, run) => {
    await requestPause(cluster, run);
    const { name } = run;
    return `Run ${name} starts nothing new until ${ownCommand(name, "resume")}. What is in flight settles first.`;
  });
}

export function resume(options: RunOptions): Promise<void> {
  return steer(options, async (cluster, run) => {
    await requestResume(cluster, run);
    const { name } = run;
    const stage = stageStoppedAfter(run);
    if (stage !== undefined) return `Run ${name} still stops after stage ${stage}; change through to go on.`;
    return `Run ${name} may go on. If it has already stopped, the next \`pulumi up\` takes it up.`;
  });
}

/** The stage at which `through` stopped the run. It only chooses a message, so an unreadable record is no error. */
function stageStoppedAfter(run: FoundRun): string | undefined {
  try {
    const { reason, policy } = run.open(COMMON_FORMAT).record;
    return reason === "through" ? policy.through : undefined;
  } catch {
    return undefined;
  }
}

export function retry(workload: string, options: RunOptions): Promise<void> {
  const glob = parseInput(workloadGlob, workload, "The workload");
  return steer(options, async (cluster, run) => {
    const workloads = await requestRetry(cluster, run, glob);
    const { record, requests } = run.open(COMMON_FORMAT);
    const isHeld = requests.pause || (record.state === "halted" && !requests.resume);
    const when = isHeld ? `After ${ownCommand(record.name, "resume")}, the` : "The";
    return `${when} next \`pulumi up\` tries ${listSome(workloads, 10)} again.`;
  });
}

/** Makes a request, and prints the sentence that it gives; with --json, the run's report as it then stands. */
function steer(options: RunOptions, request: (cluster: Cluster, run: FoundRun) => Promise<string>): Promise<void> {
  return withCluster({ kubeconfig: options.kubeconfig, context: options.context }, async (cluster) => {
    const recordedRun = async (): Promise<FoundRun> => {
      const run = await chooseRun(cluster, options);
      if (run) return run;
      throw new InputError("No run is recorded in this cluster; check --kubeconfig and --context.");
    };
    const outcome = await request(cluster, await recordedRun());
    if (options.json)
      printJson((await statusOrRecord({ cluster, clock: systemClock, injectorFor }, await recordedRun())).report);
    else print(printable(outcome));
  });
}
