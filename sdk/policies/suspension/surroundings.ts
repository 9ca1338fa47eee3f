/**
 * What, beside a policy's own rules, decides what it blocks. While it is suspended, a change of these meets no rule of
 * its, and so passes its trial. `resume` must not then make it block what nobody has tried.
 */
import { readAgentConfig } from "../../kubearmor/agent-config.ts";
import type { StoredPolicy } from "../../kubearmor/install/installed.ts";
import { suspensionOf, type SuspensionRecord } from "../../kubearmor/suspensions.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { digest } from "../../model/digest.ts";
import { flatten, type PolicyObject } from "../../model/security-policy/flatten.ts";
import { POSTURE_ANNOTATIONS } from "../../model/security-policy/namespace-settings.ts";
import { reachesNamespace } from "../../model/security-policy/selects.ts";
import { ROLLOUT_LABEL } from "../rollout/names.ts";
import { identityOf } from "../trial/restriction.ts";
import { originalOf, suspendedSpec, suspendedTag } from "./form.ts";
import { allowRules } from "./grants.ts";
import { belongsTo } from "./hold.ts";
import { isForPods, mayOverlap } from "./overlap.ts";
import type { Scene } from "./scene.ts";

const UNREAD = "unread";

const short = (value: unknown): string => digest(value).slice(0, 10);

/** A suspended policy counts as what its `resume` would restore. */
function unsuspended(policy: StoredPolicy, records: SuspensionRecord[]): PolicyObject {
  const record = suspensionOf(policy, records);
  const original = record && originalOf(policy, record);
  const isUnchanged = original && suspendedTag(suspendedSpec(original.spec)) === suspendedTag(policy.spec);
  return isUnchanged ? { ...policy, spec: original.spec } : policy;
}

async function readPostures(cluster: Cluster, policies: PolicyObject[]): Promise<string> {
  const [config, namespaces] = await Promise.all([readAgentConfig(cluster), cluster.list(RESOURCES.Namespace)]);
  const own = namespaces
    .filter(({ metadata }) => policies.some((policy) => reachesNamespace(policy, metadata.name)))
    .flatMap(({ metadata: { name, annotations = {} } }) =>
      Object.values(POSTURE_ANNOTATIONS).flatMap((key) =>
        key in annotations ? `${name} ${key} ${annotations[key]}` : [],
      ),
    );
  return short([config?.postures, own.sort()]);
}

/** A digest of each. All that held at the suspension must still hold at its end. */
export async function readSurroundings(
  cluster: Cluster,
  name: string,
  policies: PolicyObject[],
  { stored, records }: Scene,
): Promise<string[]> {
  const lists = policies.filter(({ spec }) => allowRules(flatten(spec)).length > 0);
  const neighbours = stored
    .filter((other) => !belongsTo(other, name) && !other.metadata.labels?.[ROLLOUT_LABEL])
    .map((other) => unsuspended(other, records))
    .filter((other) => policies.some((policy) => mayOverlap(policy, other)));
  const permits = neighbours.flatMap(({ spec }) => {
    // To a policy that only blocks, what matters is an exception for one program.
    const rules = allowRules(flatten(spec)).filter(({ source }) => lists.length > 0 || source !== undefined);
    return rules.length > 0 ? short([spec.selector, spec.nodeSelector, rules.map(identityOf)]) : [];
  });
  // A suspension must not fail for want of them. Unread, they match nothing later.
  const postures = lists.some(isForPods) ? await readPostures(cluster, lists).catch(() => undefined) : [];
  return permits.concat(postures ?? UNREAD);
}

export const stillHold = (earlier: string[], now: string[]): boolean =>
  earlier.every((each) => each !== UNREAD && now.includes(each));
