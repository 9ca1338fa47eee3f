import { findRuns, type FoundRun } from "../engine/record/store.ts";
import type { Cluster } from "../model/cluster.ts";
import { InputError, isApiError } from "../model/errors.ts";
import type { RunOptions } from "./restart-commands.ts";

/**
 * The run that `--run` names, or the cluster's only one; undefined where it has none. A Pulumi run is called
 * project/stack/resource, and answers to the end of that too, as any run does to its record's namespace/name.
 */
export async function chooseRun(
  cluster: Cluster,
  { run: wanted, recordNamespace }: RunOptions,
): Promise<FoundRun | undefined> {
  const find = (name?: string): Promise<FoundRun[]> => findRuns(cluster, name, recordNamespace).catch(adviseNamespace);
  const exact = wanted === undefined ? [] : await find(wanted);
  const runs = exact.length > 0 ? exact : await find();
  const candidates = runs.filter(
    (run) => wanted === undefined || `/${run.name}`.endsWith(`/${wanted}`) || recordName(run) === wanted,
  );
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
  return runs.map((run) => `\n  ${run.name} (${recordName(run)})`).join("");
}

function recordName({ ref }: FoundRun): string {
  return `${ref.namespace}/${ref.name}`;
}
