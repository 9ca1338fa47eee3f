import * as pulumi from "@pulumi/pulumi";
import { withCluster } from "../../sdk/cluster/index.ts";
import { awaitAgentKey } from "../../sdk/kubearmor/install/agent-key.ts";
import { milliseconds, MINUTE } from "../../sdk/model/duration.ts";
import type { Target } from "../lifecycle/host/lifecycle.ts";
import type { AgentSettings } from "../settings/agent.ts";
import { warn } from "./log.ts";
import { survey } from "./survey.ts";
import { userError } from "./user-error.ts";

/**
 * Gives the settings back once the key in their `tlsSecret` is known to be one that the agent can read. The same
 * update may be about to write that Secret, so an update waits for a good key, and a preview only warns.
 */
export function checkedTlsSecret(
  component: pulumi.Resource,
  connection: pulumi.Output<Target>,
  settings: pulumi.Output<AgentSettings>,
): pulumi.Output<AgentSettings> {
  return settings.apply<AgentSettings>((known) => {
    const { namespace, tlsSecret: name, readyTimeout } = known;
    if (name === undefined) return settings;
    const isPreview = pulumi.runtime.isDryRun();
    const patience = isPreview ? 0 : Math.min(milliseconds(readyTimeout), MINUTE);
    const finding = survey(component, connection, `the Secret ${namespace}/${name}`, (target) =>
      withCluster(target, (cluster) => awaitAgentKey(cluster, { namespace, name }, patience)),
    );
    return finding.apply((found) => {
      if (found?.unreadable && !isPreview) throw userError(`${found.message} No agent was changed.`, component);
      if (found && (found.unreadable || !isPreview)) void warn(found.message, component);
      return known;
    });
  });
}
