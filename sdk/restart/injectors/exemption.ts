import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { parseWorkloadKey, workloadKey, type WorkloadRef } from "../../model/glob.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import { retryOnConflict } from "../../model/retry.ts";
import type { Exemption } from "./injector.ts";
import { exemptionConditions } from "./exemption-cel.ts";

/** The name of the match conditions that all exemptions share, and of the annotation that lists them. */
const ROLLED_BACK = "pulumi-kubearmor/rolled-back";

interface Configuration extends KubeObject {
  webhooks?: { name: string }[];
}

/** The workloads that rollbacks have exempted from a registration. */
export const rolledBackOn = (configuration: Configuration | undefined): string[] =>
  configuration?.metadata.annotations?.[ROLLED_BACK]?.split(",").filter(Boolean) ?? [];

/** Exempts by a match condition on the webhook, which leaves the workload itself untouched. */
export function webhookExemption(cluster: Cluster, webhook: string): Exemption {
  const type = RESOURCES.MutatingWebhookConfiguration;
  const read = (): Promise<Configuration | undefined> => cluster.get<Configuration>(type, { name: webhook });

  async function attempt(workload: WorkloadRef, exempt: boolean): Promise<void> {
    const configuration = await read();
    if (!configuration) {
      if (exempt) throw new Error(`there is no MutatingWebhookConfiguration ${webhook}`);
      return;
    }
    const { resourceVersion } = configuration.metadata;
    const keys = new Set(rolledBackOn(configuration));
    if (exempt) keys.add(workloadKey(workload));
    else if (!keys.delete(workloadKey(workload))) return;
    const sorted = [...keys].sort();
    const matchConditions = exemptionConditions(ROLLED_BACK, sorted.map(parseWorkloadKey));
    // An apply removes what it omits and touches no other manager's fields, so Pulumi and Helm see no change.
    const applied = {
      apiVersion: type.apiVersion,
      kind: type.kind,
      metadata: { name: webhook, resourceVersion },
      ...(keys.size > 0 && {
        metadata: { name: webhook, resourceVersion, annotations: { [ROLLED_BACK]: sorted.join(",") } },
        webhooks: configuration.webhooks?.map(({ name }) => ({ name, matchConditions })),
      }),
    };
    await cluster.patch(type, { name: webhook }, applied, { type: "apply" });
  }

  // Rollbacks take turns, or each would keep spoiling the others' reads.
  let queue: Promise<unknown> = Promise.resolve();
  return {
    by: "webhook",
    webhook,
    list: async () => rolledBackOn(await read()),
    set(workload, exempt) {
      const turn = queue.then(() => retryOnConflict(() => attempt(workload, exempt)));
      queue = turn.catch(() => undefined);
      return turn;
    },
  };
}
