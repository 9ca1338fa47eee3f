import { proveInjector, type InjectorTrial } from "../../../sdk/injectors/generic-proof.ts";
import { awaitProof, reachedNamespaces, type Reach } from "../../../sdk/install/injection.ts";
import { proving, type ProofInputs } from "./proving.ts";

export interface InjectorProofInputs extends ProofInputs {
  configuration: string;
  trial: InjectorTrial & Pick<Reach, "enabled" | "namespaceSelector">;
}

export const injectorProof = proving<InjectorProofInputs>(
  ({ configuration }) => configuration,
  async (cluster, { configuration, trial, readyTimeout }, context) => {
    const namespaces = await reachedNamespaces(cluster, trial);
    const wait = { configuration, enabled: trial.enabled, timeout: readyTimeout, otherwise: "without it" };
    await awaitProof(cluster, wait, (registration) => proveInjector(cluster, namespaces, registration, trial), context);
  },
);
