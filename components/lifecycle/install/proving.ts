import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { isSwitchedOff, readRegistration } from "../../../sdk/restart/injectors/registration.ts";
import type { Cluster } from "../../../sdk/model/cluster.ts";
import { RENDER_ONLY, type Context, type Lifecycle, type Target } from "../host/lifecycle.ts";

export interface ProofInputs {
  connection: Target;
  /** The UID of the webhook configuration that Pulumi made. */
  webhookUid?: string;
  /** A change of it is a reason to check again. */
  revision: string;
  readyTimeout: string;
}

/**
 * Holds the update until a webhook does what it was registered for. Pulumi waits for nothing here, and a webhook that
 * cannot be reached fails open without a sign.
 */
export function proving<Inputs extends ProofInputs>(
  configurationOf: (inputs: Inputs) => string,
  prove: (cluster: Cluster, inputs: Inputs, context: Context) => Promise<object | void>,
): Lifecycle<Inputs, object> {
  async function verify(inputs: Inputs, context: Context): Promise<object> {
    if (inputs.connection === RENDER_ONLY) return {};
    return withCluster(inputs.connection, async (cluster) => {
      const webhook = await readRegistration(cluster, configurationOf(inputs));
      if (!webhook || webhook.metadata.uid !== inputs.webhookUid) {
        throw new Error(
          "The cluster that kubeconfig and context lead to does not hold the webhook that this stack registered, so " +
            "nothing is restarted. Leave both out, to use the Kubernetes provider's; or, if the webhook was deleted, " +
            "run pulumi up --refresh.",
        );
      }
      return (await prove(cluster, inputs, context)) ?? {};
    });
  }

  return {
    check: (inputs) => inputs,

    async diff(state, inputs) {
      if (!isDeepStrictEqual(state, inputs)) return "update";
      if (inputs.connection === RENDER_ONLY) return "none";
      const registration = await withCluster(inputs.connection, (cluster) =>
        readRegistration(cluster, configurationOf(inputs)),
      ).catch(() => undefined);
      return registration && isSwitchedOff(registration) ? "update" : "none";
    },

    create: verify,
    update: (_state, inputs, context) => verify(inputs, context),
    read: () => Promise.resolve({}),
    delete: () => Promise.resolve(),
  };
}
