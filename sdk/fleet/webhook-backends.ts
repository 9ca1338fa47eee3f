/** The workloads that serve admission webhooks. While one is replaced, other new pods may miss what it gives them. */
import type { LabelSelector, Labels } from "../model/kubernetes.ts";
import { matchesSelector } from "../model/selector.ts";
import type { Fleet } from "./fleet.ts";
import type { Workload } from "./workload.ts";

export interface WebhookBackend {
  webhook: string;
  /** Its Service's namespace and selector. */
  namespace: string;
  selector: Labels;
  /** The pods that cannot be created while it is down, if any. */
  blocks?: { namespaceSelector: LabelSelector; objectSelector: LabelSelector };
}

export function webhooksServedBy(fleet: Fleet, { namespace, pods }: Workload): WebhookBackend[] {
  return fleet.webhookBackends.filter(
    (backend) =>
      backend.namespace === namespace &&
      pods.some(({ metadata }) => matchesSelector({ matchLabels: backend.selector }, metadata.labels)),
  );
}

/** A webhook that would refuse this workload's new pods once all of its old ones are gone. */
export function webhookLockingOut(fleet: Fleet, workload: Workload): string | undefined {
  return webhooksServedBy(fleet, workload).find(
    ({ blocks }) =>
      blocks &&
      matchesSelector(blocks.namespaceSelector, fleet.namespace(workload.namespace)?.metadata.labels) &&
      matchesSelector(blocks.objectSelector, workload.pods[0]?.metadata.labels),
  )?.webhook;
}
