/** `pause`, `resume` and `retry`, which leave a request in the run record. None of them touches a pod. */

import { COMMON_FORMAT, type StoredRun } from "../engine/record/record.ts";
import type { FoundRun } from "../engine/record/store.ts";
import { requestPause, requestResume } from "../engine/requests.ts";
import { injectorFor } from "../kubearmor/injection/injector-for.ts";
import { readSuspensionsIfAllowed } from "../kubearmor/suspensions.ts";
import { UPGRADE_KIND } from "../kubearmor/upgrade/request.ts";
import { statusOfRun } from "../kubearmor/upgrade/status.ts";
import { systemClock } from "../model/clock.ts";
import type { Cluster } from "../model/cluster.ts";
import { InputError, parseInput } from "../model/errors.ts";
import { workloadGlob } from "../model/selection-schemas.ts";
import { resumeCommand } from "../model/suspension.ts";
import { listSome, ownCommand, printable } from "../model/wording.ts";
import { requestRetry } from "../restart/retry.ts";
import { chooseRun, isSettled, MEANT, type Meant, recordName } from "./choose-run.ts";
import { print, printJson, withCluster } from "./conventions.ts";
import type { RunOptions } from "./restart-commands.ts";

export function pause(options: RunOptions): Promise<void> {
  return steer(options, MEANT.pause, async (cluster, run) => {
    await requestPause(cluster, run);
    const { name, kind } = run;
    const until = `until ${ownCommand(name, "resume")}`;
    return kind === UPGRADE_KIND
      ? `Run ${name} replaces no further agent ${until}. The nodes that it has begun are finished first.`
      : `Run ${name} starts nothing new ${until}. What is in flight settles first.`;
  });
}

export function resume(options: RunOptions): Promise<void> {
  return steer(options, MEANT.resume, async (cluster, run) => {
    if (isSettled(run) && options.run === undefined) await refuseIfPolicyIsMeant(cluster, run.name);
    await requestResume(cluster, run);
    return afterResume(run);
  });
}

function afterResume(run: FoundRun): string {
  const { name, kind } = run;
  if (isSettled(run) && kind === undefined) {
    return `Run ${name} is complete. The next \`pulumi up\` starts another, for the workloads that are not current.`;
  }
  const record = opened(run)?.record;
  const stage = record?.reason === "through" ? record.policy.through : undefined;
  if (stage !== undefined) return `Run ${name} still stops after stage ${stage}; change through to go on.`;
  if (kind === UPGRADE_KIND && record?.state === "halted") {
    return `Run ${name} may go on. If the program still has the reverted release, the next \`pulumi up\` tries it again, from its canaries.`;
  }
  return `Run ${name} may go on. If it has already stopped, the next \`pulumi up\` takes it up.`;
}

/** Whoever forgets a policy's name must not start another restart by it. */
async function refuseIfPolicyIsMeant(cluster: Cluster, run: string): Promise<void> {
  const [suspension] = (await readSuspensionsIfAllowed(cluster)) ?? [];
  if (!suspension) return;
  throw new InputError(
    `Run ${run} is neither paused nor halted. To end a suspension, name its policy: ${resumeCommand(suspension.policy)}. ` +
      `To have the run look at its workloads again: ${ownCommand(run, "resume")}.`,
  );
}

/** A request can be left with a record that cannot be read. */
function opened(run: FoundRun): StoredRun | undefined {
  try {
    return run.open(COMMON_FORMAT);
  } catch {
    return undefined;
  }
}

export function retry(workload: string, options: RunOptions): Promise<void> {
  const glob = parseInput(workloadGlob, workload, "The workload");
  return steer(options, MEANT.retry, async (cluster, run) => {
    const workloads = await requestRetry(cluster, run, glob);
    const { record, requests } = run.open(COMMON_FORMAT);
    const isHeld = requests.pause || (record.state === "halted" && !requests.resume);
    const when = isHeld ? `After ${ownCommand(record.name, "resume")}, the` : "The";
    return `${when} next \`pulumi up\` tries ${listSome(workloads, 10)} again.`;
  });
}

/** Makes a request, and prints the sentence that it gives; with --json, the run's report as it then stands. */
function steer(
  options: RunOptions,
  meant: Meant,
  request: (cluster: Cluster, run: FoundRun) => Promise<string>,
): Promise<void> {
  return withCluster({ kubeconfig: options.kubeconfig, context: options.context }, async (cluster) => {
    const recordedRun = async (name: string | undefined): Promise<FoundRun> => {
      const run = await chooseRun(cluster, { ...options, run: name }, meant);
      if (run) return run;
      const wayOut = meant === MEANT.resume ? " To end a suspension, name its policy." : "";
      throw new InputError(`No run is recorded in this cluster; check --kubeconfig and --context.${wayOut}`);
    };
    const chosen = await recordedRun(options.run);
    const outcome = await request(cluster, chosen);
    if (!options.json) return print(printable(outcome));
    const run = await recordedRun(recordName(chosen));
    printJson((await statusOfRun({ cluster, clock: systemClock, injectorFor }, run)).report);
  });
}
