import { withCluster } from "../../../sdk/cluster/index.ts";
import { AGENT_DEFAULTS, readAgentConfig } from "../../../sdk/kubearmor/agent-config.ts";
import { releasePostures } from "../../../sdk/policies/rollout/postures.ts";
import { type Lifecycle, RENDER_ONLY } from "../host/lifecycle.ts";
import { type CleanupInputs, rolloutCleanup } from "../rollout/cleanup.ts";

/** As a policy's, and it also takes off the annotations that stages have left on namespaces. */
export const posturesCleanup: Lifecycle<CleanupInputs> = {
  ...rolloutCleanup,

  async delete(state, context) {
    await rolloutCleanup.delete(state, context);
    if (state.connection === RENDER_ONLY) return;
    await withCluster(state.connection, async (cluster) => {
      const { postures } = (await readAgentConfig(cluster)) ?? AGENT_DEFAULTS;
      await releasePostures(cluster, postures);
    });
  },
};
