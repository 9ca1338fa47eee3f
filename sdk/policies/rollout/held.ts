import { AGENT_DEFAULTS, readAgentConfig } from "../../kubearmor/agent-config.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { auditingForm } from "../../model/security-policy/auditing.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { kindsFor } from "./kinds.ts";
import { readPolicies } from "./objects.ts";
import { PostureChange } from "./postures.ts";
import { isSame } from "./rename.ts";
import type { Held, Wanted } from "./request.ts";

/** Of the policies alone. */
export function heldForm({ policies, removed = [] }: Wanted, stored: PolicyObject[]): Held {
  return {
    policies: policies.map((policy) => {
      const spec = stored.find((other) => isSame(policy, other))?.spec;
      return spec ? { ...policy, spec } : auditingForm(policy);
    }),
    removed: stored.filter((policy) => removed.some((other) => isSame(policy, other))),
  };
}

export async function readHeld(cluster: Cluster, wanted: Wanted): Promise<Held> {
  const { policies, removed = [], postures, earlierPostures = {} } = wanted;
  const held = heldForm(wanted, await readPolicies(cluster, kindsFor([...policies, ...removed])));
  if (!postures) return held;
  const [config = AGENT_DEFAULTS, namespaces] = await Promise.all([
    readAgentConfig(cluster),
    cluster.list(RESOURCES.Namespace),
  ]);
  return { ...held, postures: new PostureChange(postures, earlierPostures, config).held(namespaces) };
}
