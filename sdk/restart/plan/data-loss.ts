import { containerStatuses } from "../../fleet/pod.ts";
import { isKind, specOf } from "../../fleet/workload.ts";
import { listSome } from "../../model/wording.ts";
import type { Candidate } from "./candidate.ts";
import { dataOnHost, storageLost } from "./data.ts";
import { newPodOf, whyClosed } from "./new-pod.ts";
import { areAllStuck } from "./stuck.ts";

export interface DataLoss {
  /** A sentence without its full stop. */
  cause: string;
  /** How its owner could keep the data. */
  remedy: string;
}

/** The data that replacing the workload's pods would lose, or might. */
export function dataLossOf(candidate: Candidate): DataLoss | undefined {
  const loss = deletedData(candidate) ?? strandedData(candidate);
  return loss && !neverRan(candidate) ? loss : undefined;
}

function neverRan(candidate: Candidate): boolean {
  const statuses = candidate.stale.flatMap(containerStatuses);
  return areAllStuck(candidate) && statuses.every(({ restartCount, lastState }) => !restartCount && !lastState);
}

function deletedData({ workload }: Candidate): DataLoss | undefined {
  const { data, unknown } = storageLost(specOf(workload));
  if (data.length > 0) {
    const cause = `What looks like real data, in ${listSome([...data, ...unknown])}, is lost with its pods`;
    return { cause, remedy: "move that to a claim" };
  }
  if (unknown.length === 0) return undefined;
  const cause = `What is in ${listSome(unknown)} is lost with its pods, and nothing shows it to be scratch space`;
  return { cause, remedy: "move it to a claim if it is data" };
}

function strandedData(candidate: Candidate): DataLoss | undefined {
  const { fleet, workload } = candidate;
  const paths = isKind(workload, "DaemonSet") ? [] : dataOnHost(specOf(workload));
  if (paths.length === 0) return undefined;
  const taken = new Set(workload.pods.map((pod) => pod.spec.nodeName));
  const next = newPodOf(candidate, workload).spec;
  const other = fleet.all("Node").find((node) => !taken.has(node.metadata.name) && !whyClosed(next, node));
  const cause = `What looks like real data, in ${listSome(paths)}, stays behind if a new pod goes to another node`;
  return other && { cause: `${cause}, such as ${other.metadata.name}`, remedy: "pin it to its node" };
}
