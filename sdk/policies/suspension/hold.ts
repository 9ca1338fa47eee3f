/** Keeps the policies in the cluster as their suspensions say. The agents on BPF-LSM read nothing else. */
import { isDeepStrictEqual } from "node:util";
import { listPolicies, type StoredPolicy } from "../../kubearmor/install/installed.ts";
import { policyName, type SuspensionRecord } from "../../kubearmor/suspensions.ts";
import type { Cluster, ObjectRef } from "../../model/cluster.ts";
import { POLICY_KINDS, policyKinds } from "../../model/installation.ts";
import { PART_LABEL } from "../../model/names.ts";
import type { PolicySpec } from "../../model/security-policy/flatten.ts";
import { copyName, ROLLOUT_LABEL } from "../rollout/names.ts";
import { originalOf, suspendedSpec, withSelectorOf } from "./form.ts";
import { rewrite } from "./write.ts";

export function refOf(policy: string): ObjectRef {
  const [name = "", namespace] = policy.split("/").reverse();
  return { namespace, name };
}

export const isCopy = ({ metadata }: StoredPolicy): boolean => metadata.labels?.[PART_LABEL] !== undefined;

/** Whether it is the policy of that name, or a copy by which a rollout enforces it. */
export function belongsTo({ metadata: { namespace, name, labels = {} } }: StoredPolicy, policy: string): boolean {
  const wanted = refOf(policy);
  if (labels[PART_LABEL] !== "stage") return policyName({ namespace, name }) === policy;
  return namespace === wanted.namespace && name.startsWith(copyName(wanted.name, `stage-${labels[ROLLOUT_LABEL]}`));
}

/** The policies that a suspension covers. */
export async function readMembers(cluster: Cluster, policy: string): Promise<StoredPolicy[]> {
  const { namespace, name } = refOf(policy);
  const kinds = policyKinds.filter((kind) => (POLICY_KINDS[kind].scope === "Namespaced") === (namespace !== undefined));
  const queries = [{ fieldSelector: `metadata.name=${name}` }, { labelSelector: `${PART_LABEL}=stage` }];
  const found = await Promise.all(queries.map((query) => listPolicies(cluster, { namespace, ...query }, kinds)));
  return found.flat().filter((each) => belongsTo(each, policy));
}

/** A rollout may have narrowed the selector, and will put it back itself. */
function formOf(member: StoredPolicy, record: SuspensionRecord): PolicySpec {
  const original = originalOf(member, record) ?? originalOf({ ...member, metadata: refOf(record.policy) }, record);
  return withSelectorOf(member.spec, suspendedSpec(member.spec, original));
}

export const isHeld = (member: StoredPolicy, record: SuspensionRecord): boolean =>
  isDeepStrictEqual({ ...formOf(member, record), tags: [] }, { ...member.spec, tags: [] });

/**
 * Puts each suspended policy into its form, unless it is there, and resolves with all of them. Whoever writes a policy
 * reads the suspensions afterwards and calls this, as `suspend` reads the policy after it has written its record. So
 * whichever comes second sees the other.
 */
export async function holdSuspensions(cluster: Cluster, records: readonly SuspensionRecord[]): Promise<StoredPolicy[]> {
  const hold = async (record: SuspensionRecord): Promise<(StoredPolicy | undefined)[]> => {
    const members = await readMembers(cluster, record.policy);
    return Promise.all(members.map((member) => rewrite(cluster, member, (fresh) => formOf(fresh, record))));
  };
  return (await Promise.all(records.map(hold))).flat().filter((policy) => policy !== undefined);
}
