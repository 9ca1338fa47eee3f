import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { RESOURCES } from "../../../sdk/model/cluster.ts";
import { WEBHOOK_CONFIGURATION } from "../../../sdk/model/installation.ts";
import { findHazards } from "../../../sdk/install/hazards.ts";
import { awaitInjection, type Reach } from "../../../sdk/install/injection.ts";
import { hasUnknowns, RENDER_ONLY, type Context, type Lifecycle, type Target } from "../host/lifecycle.ts";

export interface CoverageInputs {
  connection: Target;
  reach: Reach;
  /** The UID of the webhook configuration that Pulumi made. */
  webhookUid?: string;
  /** A change is a reason to check again. */
  revision: string;
  readyTimeout: string;
}

/**
 * Holds the update until the webhook does what it was registered for. Pulumi waits for nothing here, the controller is
 * Ready before it knows the nodes, and a webhook that cannot be reached fails open without a sign.
 */
export const coverage: Lifecycle<CoverageInputs, object> = {
  check: (inputs) => inputs,

  async preview({ connection, reach }, { log }) {
    if (connection === RENDER_ONLY || hasUnknowns([connection, reach]) || !reach.enabled) return;
    // The agent's own preview says so when the cluster cannot be read.
    const hazards = await withCluster(connection, (cluster) => findHazards(cluster, reach)).catch(() => []);
    for (const hazard of hazards) log.warn(hazard);
  },

  diff: (state, inputs) => Promise.resolve(isDeepStrictEqual(state, inputs) ? "none" : "update"),
  create: verify,
  update: (_state, inputs, context) => verify(inputs, context),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};

async function verify(
  { connection, reach, webhookUid, readyTimeout }: CoverageInputs,
  context: Context,
): Promise<object> {
  if (connection === RENDER_ONLY) return {};
  await withCluster(connection, async (cluster) => {
    const webhook = await cluster.get(RESOURCES.MutatingWebhookConfiguration, { name: WEBHOOK_CONFIGURATION });
    if (!webhook || webhook.metadata.uid !== webhookUid) {
      throw new Error(
        "The cluster that kubeconfig and context lead to does not hold the webhook that this stack registered, so " +
          "nothing is restarted. Leave both out, to use the Kubernetes provider's; or, if the webhook was deleted, " +
          "run pulumi up --refresh.",
      );
    }
    await awaitInjection(cluster, reach, readyTimeout, context);
  });
  return {};
}
