/** A suspension in mid-rollout. A bake under it would show nothing, so the stages are taken back and begin again. */
import type { Session } from "../../engine/live/context.ts";
import type { StepFailure } from "../../engine/steps.ts";
import { decode, SUSPENSION_LABEL, SUSPENSION_NAMESPACE, suspensionOf } from "../../kubearmor/suspensions.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import type { ConfigMap } from "../../model/kubernetes.ts";
import { suspensionNote } from "../../model/suspension.ts";
import type { PolicyChange } from "./change.ts";

export const SUSPENDED = "suspended";

/** Resolves with a function that tells of the first of these policies to be suspended before the run ends. */
export async function watchSuspensions(
  { cluster, waiters }: Session,
  changes: PolicyChange[],
): Promise<() => StepFailure | undefined> {
  let failure: StepFailure | undefined;
  const set = (configMap: ConfigMap): void => {
    const suspension = decode(configMap);
    if (!changes.some(({ policy, isRemoved }) => !isRemoved && suspensionOf(policy, [suspension]))) return;
    failure ??= { reason: SUSPENDED, detail: suspensionNote(suspension) };
    waiters.wake();
  };
  const query = { namespace: SUSPENSION_NAMESPACE, labelSelector: SUSPENSION_LABEL };
  const stop = await cluster
    .watch(RESOURCES.ConfigMap, query, { set, delete: () => undefined, fail: waiters.fail })
    .catch(onApiError([403], () => undefined));
  // Every waiter is rejected when the run ends.
  waiters.until((wait) => wait.only([])).catch(() => stop?.());
  return () => failure;
}
