import { waitFor } from "../support/wait.ts";
import { workloadMirrors, type Mirrors } from "./mirror.ts";
import { isFinished, isReady, selects } from "./pods.ts";

function isRolledOut({ kind, metadata, spec, status }: any): boolean {
  if (status.observedGeneration !== metadata.generation) return false;
  if (kind === "DaemonSet") return status.numberReady === status.desiredNumberScheduled;
  const counts = [status.replicas, status.readyReplicas, status.availableReplicas];
  if (kind === "Deployment" && !spec.paused) counts.push(status.updatedReplicas);
  return counts.every((count = 0) => count === spec.replicas);
}

/** The workloads, pods and budgets that are not yet at rest. */
export function unsettled(mirrors: Mirrors, namespace?: string): any[] {
  const pods = mirrors.pods.all(namespace);
  const readyIn = Map.groupBy(pods.filter(isReady), (pod) => pod.metadata.namespace);
  const isCounted = ({ metadata, spec, status }: any) => {
    const selected = (readyIn.get(metadata.namespace) ?? []).filter((pod) =>
      selects(spec.selector, pod.metadata.labels),
    );
    const cannotCount = status.conditions?.some(({ reason }: any) => reason === "SyncFailed");
    return (
      cannotCount || (status.observedGeneration === metadata.generation && status.currentHealthy === selected.length)
    );
  };
  return [
    ...workloadMirrors(mirrors).flatMap((mirror) => mirror.all(namespace).filter((it) => !isRolledOut(it))),
    ...pods.filter((pod) => !isReady(pod) && !isFinished(pod)),
    ...mirrors.budgets.all(namespace).filter((budget) => !isCounted(budget)),
  ];
}

export async function waitUntilSettled(mirrors: Mirrors, namespace?: string, timeoutMs?: number): Promise<void> {
  await Promise.all([mirrors.pods, mirrors.budgets, ...workloadMirrors(mirrors)].map((it) => it.catchUp(namespace)));
  const describe = ({ kind, metadata, status }: any) =>
    `\n${kind} ${metadata.namespace}/${metadata.name}: ${JSON.stringify(status.containerStatuses ?? status).slice(0, 1500)}`;
  await waitFor(
    () => `these to settle:${unsettled(mirrors, namespace).slice(0, 8).map(describe).join("")}`,
    () => unsettled(mirrors, namespace).length === 0,
    timeoutMs,
  );
}
