import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { isApiError } from "../../model/errors.ts";
import { parseWorkloadKey, workloadKey, type WorkloadRef } from "../../model/glob.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import type { Exemption } from "../injector.ts";
import { exemptionExpression } from "./exemption-cel.ts";

/** The name of the one match condition that all exemptions share, and of the annotation that lists them. */
const ROLLED_BACK = "pulumi-kubearmor/rolled-back";
const ATTEMPTS = 10;

interface Configuration extends KubeObject {
  webhooks?: { name: string }[];
}

/** Exempts by a match condition on the webhook, which leaves the workload itself untouched. */
export function webhookExemption(cluster: Cluster, webhook: string): Exemption {
  const type = RESOURCES.MutatingWebhookConfiguration;

  async function attempt(workload: WorkloadRef, exempt: boolean): Promise<void> {
    const configuration = await cluster.get<Configuration>(type, { name: webhook });
    if (!configuration) {
      if (exempt) throw new Error(`there is no MutatingWebhookConfiguration ${webhook}`);
      return;
    }
    const { annotations, resourceVersion } = configuration.metadata;
    const keys = new Set(annotations?.[ROLLED_BACK]?.split(","));
    if (exempt) keys.add(workloadKey(workload));
    else if (!keys.delete(workloadKey(workload))) return;
    const matchConditions = [{ name: ROLLED_BACK, expression: exemptionExpression([...keys].map(parseWorkloadKey)) }];
    // An apply removes what it omits and touches no other manager's fields, so Pulumi and Helm see no change.
    const applied = {
      apiVersion: type.apiVersion,
      kind: type.kind,
      metadata: { name: webhook, resourceVersion },
      ...(keys.size > 0 && {
        metadata: { name: webhook, resourceVersion, annotations: { [ROLLED_BACK]: [...keys].sort().join(",") } },
        webhooks: configuration.webhooks?.map(({ name }) => ({ name, matchConditions })),
      }),
    };
    await cluster.patch(type, { name: webhook }, applied, { type: "apply" });
  }

  async function set(workload: WorkloadRef, exempt: boolean, attemptsLeft = ATTEMPTS): Promise<void> {
    try {
      await attempt(workload, exempt);
    } catch (error) {
      if (!isApiError(error, 409) || attemptsLeft === 1) throw error;
      await set(workload, exempt, attemptsLeft - 1);
    }
  }

  // Rollbacks take turns, or each would keep spoiling the others' reads.
  let queue: Promise<unknown> = Promise.resolve();
  return {
    by: "webhook",
    webhook,
    set(workload, exempt) {
      const turn = queue.then(() => set(workload, exempt));
      queue = turn.catch(() => undefined);
      return turn;
    },
  };
}
