import { coalesced } from "../../model/async.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { parseWorkloadKey, workloadKey } from "../../model/glob.ts";
import { decodeKeys, encodeKeys } from "../../model/key-list.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import { retryOnConflict } from "../../model/retry.ts";
import { exemptionConditions } from "./exemption-cel.ts";
import type { Exemption } from "./injector.ts";

/** The name of the match conditions that all exemptions share, and of the annotation that lists them. */
const ROLLED_BACK = "pulumi-kubearmor/rolled-back";

interface Configuration extends KubeObject {
  webhooks?: { name: string }[];
}

/** The workloads that rollbacks have exempted from a registration. */
export const rolledBackOn = (configuration: Configuration | undefined): string[] =>
  decodeKeys(configuration?.metadata.annotations?.[ROLLED_BACK]);

/** Exempts by a match condition on the webhook, which leaves the workload itself untouched. */
export function webhookExemption(cluster: Cluster, webhook: string): Exemption {
  const type = RESOURCES.MutatingWebhookConfiguration;
  const read = (): Promise<Configuration | undefined> => cluster.get<Configuration>(type, { name: webhook });

  /** `changes` says, by workload key, whether it is to be exempt. */
  async function write(changes: Map<string, boolean>): Promise<void> {
    const configuration = await read();
    const before = rolledBackOn(configuration);
    const added = [...changes.keys()].filter((key) => changes.get(key));
    const kept = before.filter((key) => changes.get(key) ?? true);
    if (added.length === 0 && kept.length === before.length) return;
    if (!configuration) throw new Error(`there is no MutatingWebhookConfiguration ${webhook}`);
    const { resourceVersion } = configuration.metadata;
    const keys = [...new Set([...kept, ...added])].sort();
    const matchConditions = exemptionConditions(ROLLED_BACK, keys.map(parseWorkloadKey));
    // An apply removes what it omits and touches no other manager's fields, so Pulumi and Helm see no change.
    const applied = {
      apiVersion: type.apiVersion,
      kind: type.kind,
      metadata: { name: webhook, resourceVersion },
      ...(keys.length > 0 && {
        metadata: { name: webhook, resourceVersion, annotations: { [ROLLED_BACK]: encodeKeys(keys) } },
        webhooks: configuration.webhooks?.map(({ name }) => ({ name, matchConditions })),
      }),
    };
    await cluster.patch(type, { name: webhook }, applied, { type: "apply" });
  }

  // Each write sends the whole list, and the API server compiles it anew. So the changes that come in during one
  // write all go into the next.
  const pending = new Map<string, boolean>();
  const flush = coalesced(() => {
    const changes = new Map(pending);
    pending.clear();
    return retryOnConflict(() => write(changes));
  });
  return {
    by: "webhook",
    webhook,
    list: async () => rolledBackOn(await read()),
    set(workload, exempt) {
      pending.set(workloadKey(workload), exempt);
      return flush();
    },
  };
}
