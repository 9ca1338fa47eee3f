import { withCluster } from "../../../sdk/cluster/index.ts";
import { proveInjector, type InjectorCheck } from "../../../sdk/restart/injectors/generic-proof.ts";
import { awaitProof, reachedNamespaces, type WebhookScope } from "../../../sdk/kubearmor/install/injection.ts";
import { RENDER_ONLY, type Lifecycle } from "../host/lifecycle.ts";
import { proving, type ProofInputs } from "./proving.ts";

export interface InjectorProofInputs extends ProofInputs {
  configuration: string;
  trial: InjectorCheck & Pick<WebhookScope, "enabled" | "namespaceSelector">;
}

interface Outputs {
  /** There was no namespace to try it in, so the proof is still owed. */
  awaitsNamespace?: true;
}

const proof = proving<InjectorProofInputs>(
  ({ configuration }) => configuration,
  async (cluster, { configuration, trial, readyTimeout }, context): Promise<Outputs> => {
    const namespaces = await reachedNamespaces(cluster, trial);
    const wait = { configuration, enabled: trial.enabled, timeout: readyTimeout, otherwise: "without it" };
    await awaitProof(cluster, wait, (registration) => proveInjector(cluster, namespaces, registration, trial), context);
    return namespaces.length === 0 ? { awaitsNamespace: true } : {};
  },
);

export const injectorProof: Lifecycle<InjectorProofInputs, Outputs> = {
  ...proof,

  async diff({ awaitsNamespace, ...state }, inputs, context) {
    const change = await proof.diff(state, inputs, context);
    if (change !== "none" || !awaitsNamespace || inputs.connection === RENDER_ONLY) return change;
    const namespaces = await withCluster(inputs.connection, (cluster) =>
      reachedNamespaces(cluster, inputs.trial),
    ).catch(() => []);
    return namespaces.length > 0 ? "update" : "none";
  },
};
