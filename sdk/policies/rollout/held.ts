import { AGENT_DEFAULTS, readAgentConfig } from "../../kubearmor/agent-config.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { auditingForm } from "../../model/security-policy/auditing.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { kindsFor } from "./kinds.ts";
import { listKey } from "./list-key.ts";
import { readPolicies } from "./objects.ts";
import { PostureChange } from "./postures.ts";
import { isSame } from "./rename.ts";
import type { Held, Wanted } from "./request.ts";

/** Of the policies alone. */
function heldForm({ policies, removed = [] }: Wanted, stored: PolicyObject[]): Held {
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

/** Those by which a program may know a policy of the cluster, since it may leave the namespace to its provider. */
const listKeysOf = (policy: PolicyObject): string[] => [
  listKey(policy),
  listKey({ ...policy, metadata: { name: policy.metadata.name } }),
];

/**
 * The postures are written before the policies. If a hit failed the update, the Allow rule that mends it would never be
 * written. So while a declared list differs from the cluster's, the postures are only held, with this message.
 */
export async function heldForLists(
  cluster: Cluster,
  declared: string[] = [],
  hit: string,
): Promise<string | undefined> {
  if (declared.length === 0) return undefined;
  const written = new Set((await readPolicies(cluster)).flatMap(listKeysOf));
  if (declared.every((key) => written.has(key))) return undefined;
  return `${hit}\nThis update changes an Allow list, so it holds the postures, and the next one judges them again.`;
}
