/** A rollback's exemption is kept on the webhook's registration, and would go with it when a new name replaces that. */
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { matchesWorkload, parseWorkloadKey } from "../../model/glob.ts";
import { MANAGED_BY } from "../../model/installation.ts";
import { rolledBackOn } from "../../restart/injectors/exemption.ts";
import type { Registration } from "../../restart/injectors/registration.ts";
import { RESOURCE_ANNOTATION } from "./unrecorded.ts";

export interface NextRegistration {
  name: string;
  /** The name of its one webhook, which follows from the Service. */
  webhook: string;
  /** Its `RESOURCE_ANNOTATION`. */
  mark: string;
  /** Its `injection.exempt`. */
  exempt: string[];
}

/** The workloads that a rollback exempted, and that `next` would have injected again. */
export async function findLostExemptions(cluster: Cluster, next: NextRegistration): Promise<string[]> {
  const labelSelector = `${MANAGED_BY.key}=${MANAGED_BY.value}`;
  const isReplaced = ({ metadata, webhooks }: Registration): boolean =>
    metadata.name !== next.name &&
    (metadata.annotations?.[RESOURCE_ANNOTATION] === next.mark || webhooks?.[0]?.name === next.webhook);
  return (await cluster.list<Registration>(RESOURCES.MutatingWebhookConfiguration, { labelSelector }))
    .filter(isReplaced)
    .flatMap(rolledBackOn)
    .filter((key) => !matchesWorkload(next.exempt, parseWorkloadKey(key)));
}
