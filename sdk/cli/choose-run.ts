import { COMMON_FORMAT } from "../engine/record/record.ts";
import { findRuns, type FoundRun } from "../engine/record/store.ts";
import { UPGRADE_KIND } from "../kubearmor/upgrade/request.ts";
import type { Cluster } from "../model/cluster.ts";
import { InputError, isApiError } from "../model/errors.ts";
import type { RunOptions } from "./restart-commands.ts";

/** Of all the cluster's runs, those that a command may mean when it is given no `--run`. */
export type Meant = (runs: FoundRun[]) => FoundRun[];

/** Every install that was ever upgraded has such a record, which must not make each command ambiguous. */
const withoutPastUpgrades: Meant = (runs) => runs.filter((run) => run.kind !== UPGRADE_KIND || !isSettled(run));

const preferring =
  (meant: Meant): Meant =>
  (runs) =>
    meant(runs).length > 0 ? meant(runs) : runs;

const restarts: Meant = (runs) => runs.filter(({ kind }) => kind === undefined);
const unsettled = preferring((runs) => runs.filter((run) => !isSettled(run)));

export const MEANT = {
  plan: restarts,
  retry: preferring(restarts),
  status: (runs) => unsettled(withoutPastUpgrades(runs)),
  pause: (runs) => unsettled(preferring(withoutPastUpgrades)(runs)),
  // It lifts a halt, and means something for a complete restart too, so it does not guess.
  resume: preferring(withoutPastUpgrades),
} satisfies Record<string, Meant>;

function standingOf(run: FoundRun): string {
  try {
    const { record, requests } = run.open(COMMON_FORMAT);
    if (requests.pause && record.state !== "halted") return "paused";
    return record.state === "running" ? "unfinished" : record.state;
  } catch {
    return "unreadable";
  }
}

export const isSettled = (run: FoundRun): boolean => standingOf(run) === "complete";

/**
 * The run that `--run` names, or else the only one that is `meant`; undefined where there is none. A Pulumi run is called
 * project/stack/resource, and answers to the end of that too, as any run does to its record's namespace/name.
 */
export async function chooseRun(
  cluster: Cluster,
  { run: wanted, recordNamespace }: RunOptions,
  meant: Meant = (runs) => runs,
): Promise<FoundRun | undefined> {
  const find = (name?: string): Promise<FoundRun[]> => findRuns(cluster, name, recordNamespace).catch(adviseNamespace);
  const exact = wanted === undefined ? [] : await find(wanted);
  const runs = exact.length > 0 ? exact : await find();
  const candidates =
    wanted === undefined
      ? meant(runs)
      : runs.filter((run) => `/${run.name}`.endsWith(`/${wanted}`) || recordName(run) === wanted);
  if (candidates.length > 1) {
    const problem = wanted === undefined ? "This cluster has several runs" : `Several runs are called ${wanted}`;
    throw new InputError(`${problem}. Choose one with --run:${listRuns(candidates)}`);
  }
  if (wanted !== undefined && candidates.length === 0) {
    const others = runs.length > 0 ? `It has:${listRuns(runs)}` : "It has none; check --kubeconfig and --context.";
    throw new InputError(`This cluster has no run called ${wanted}. ${others}`);
  }
  return candidates[0];
}

function adviseNamespace(error: unknown): never {
  if (!isApiError(error, 403) || !error.message.includes("at the cluster scope")) throw error;
  throw new InputError(`${error.message} To look in one namespace only, add --record-namespace.`);
}

function listRuns(runs: readonly FoundRun[]): string {
  return runs
    .map((run) => `\n  ${run.name} (${recordName(run)}): ${run.kind ?? "restart"}, ${standingOf(run)}`)
    .join("");
}

export function recordName({ ref }: FoundRun): string {
  return `${ref.namespace}/${ref.name}`;
}
