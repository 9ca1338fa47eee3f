import { withCluster } from "../../../sdk/cluster/index.ts";
import { findHazards } from "../../../sdk/kubearmor/install/hazards.ts";
import { awaitInjection, type WebhookScope } from "../../../sdk/kubearmor/install/injection.ts";
import { WEBHOOK_CONFIGURATION } from "../../../sdk/model/installation.ts";
import { hasUnknowns, RENDER_ONLY, type Lifecycle } from "../host/lifecycle.ts";
import { proving, type ProofInputs } from "./proving.ts";

export interface CoverageInputs extends ProofInputs {
  reach: WebhookScope;
}

const INJECTION_OFF =
  "Injection is off. On AppArmor nodes new pods start unconfined, and no policy applies to an unconfined pod.";

/** The proof of KubeArmor's webhook. */
export const coverage: Lifecycle<CoverageInputs, object> = {
  ...proving<CoverageInputs>(
    () => WEBHOOK_CONFIGURATION,
    (cluster, { reach, readyTimeout }, context) => awaitInjection(cluster, reach, readyTimeout, context),
  ),

  async preview({ connection, reach }, { log }) {
    if (connection === RENDER_ONLY || hasUnknowns([connection, reach])) return;
    if (!reach.enabled) return log.warn(INJECTION_OFF);
    // The agent's own preview says so when the cluster cannot be read.
    const hazards = await withCluster(connection, (cluster) => findHazards(cluster, reach)).catch(() => []);
    for (const hazard of hazards) log.warn(hazard);
  },
};
