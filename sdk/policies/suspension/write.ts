/** Replaces the spec of a policy that somebody else owns, and leaves it theirs. */
import { isDeepStrictEqual } from "node:util";
import type { StoredPolicy } from "../../kubearmor/install/installed.ts";
import type { Cluster } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import type { FieldSet, ManagedFieldsEntry } from "../../model/kubernetes.ts";
import { FIELD_MANAGER } from "../../model/names.ts";
import { retryOnConflict } from "../../model/retry.ts";
import { type PolicySpec, policyType } from "../../model/security-policy/flatten.ts";

const MANAGER = `${FIELD_MANAGER}-suspend`;

type Fields = Record<string, unknown>;
const isMap = (value: unknown): value is Fields => typeof value === "object" && value !== null && !Array.isArray(value);

/** The merge patch that leaves nothing of `before`. */
function replacing(before: unknown, after: unknown): unknown {
  if (!isMap(before) || !isMap(after)) return after ?? null;
  return Object.fromEntries(
    Object.keys({ ...before, ...after }).map((key) => [key, replacing(before[key], after[key])]),
  );
}

function union(a: FieldSet = {}, b: FieldSet = {}): FieldSet {
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((key) => [key, union(a[key], b[key])]));
}

/** Whoever wrote the rules: the one who applies them, if there is one. */
export function ownerOf({ metadata: { managedFields = [] } }: StoredPolicy): ManagedFieldsEntry | undefined {
  const writers = managedFields.filter(({ manager, fieldsV1 }) => manager !== MANAGER && fieldsV1?.["f:spec"]);
  return writers.find(({ operation }) => operation === "Apply") ?? writers[0];
}

/**
 * Gives the fields that we have written to the policy's owner. Its next apply would conflict with fields that stayed
 * ours, and would not remove those that were nobody's.
 */
async function handBack(cluster: Cluster, policy: StoredPolicy, owner?: ManagedFieldsEntry): Promise<void> {
  const { managedFields = [], resourceVersion } = policy.metadata;
  const ours = managedFields.find(({ manager }) => manager === MANAGER);
  if (!ours || !owner) return;
  const isOwner = ({ manager, operation, subresource }: ManagedFieldsEntry): boolean =>
    manager === owner.manager && operation === owner.operation && subresource === owner.subresource;
  const others = managedFields.filter((entry) => entry !== ours && !isOwner(entry));
  const heir = { ...owner, fieldsV1: union(managedFields.find(isOwner)?.fieldsV1, ours.fieldsV1) };
  const metadata = { resourceVersion, managedFields: [heir, ...others] };
  await cluster.patch(policyType(policy.kind), policy.metadata, { metadata });
}

/**
 * `edit` is given the policy as it is, and again after each write of another's. Resolves with the policy as it then
 * stands, or with nothing if it is gone.
 */
export function rewrite(
  cluster: Cluster,
  known: StoredPolicy,
  edit: (policy: StoredPolicy) => PolicySpec,
): Promise<StoredPolicy | undefined> {
  const { kind, metadata } = known;
  const type = policyType(kind);
  const typed = (object: StoredPolicy): StoredPolicy => ({ ...object, kind, spec: object.spec ?? {} });
  const attempt = async (retry: number): Promise<StoredPolicy | undefined> => {
    const read = retry === 0 ? known : await cluster.get<StoredPolicy>(type, metadata);
    if (!read) return undefined;
    const policy = typed(read);
    const spec = edit(policy);
    const patch = {
      metadata: { resourceVersion: policy.metadata.resourceVersion },
      spec: replacing(policy.spec, spec),
    };
    const written = isDeepStrictEqual(spec, policy.spec)
      ? policy
      : typed(await cluster.patch<StoredPolicy>(type, metadata, patch, { manager: MANAGER }));
    await handBack(cluster, written, ownerOf(policy) ?? ownerOf(known));
    return written;
  };
  return retryOnConflict(attempt).catch(onApiError([404], () => undefined));
}
