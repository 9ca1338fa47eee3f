import type { Cluster } from "../../model/cluster.ts";
import { InputError, isApiError } from "../../model/errors.ts";
import { POLICY_GROUP, POLICY_KINDS, policyKinds, type PolicyKind } from "../../model/installation.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import { SPECS } from "../../model/security-policy/specs.ts";
import { listed } from "./obstacles.ts";

type StoredPolicy = KubeObject & { spec?: unknown };

/** The API server hides a field from the moment that its CRD lacks it, so a stored policy would be weakened unseen. */
export async function refusePruning(cluster: Cluster): Promise<void> {
  const losses: string[] = [];
  for (const kind of policyKinds) {
    for (const { metadata, spec } of await policiesOf(cluster, kind)) {
      const fields = (SPECS[kind].safeParse(spec).error?.issues ?? []).flatMap((issue) =>
        issue.code === "unrecognized_keys" ? issue.keys.map((key) => [...issue.path, key].join(".")) : [],
      );
      const name = [metadata.namespace, metadata.name].filter(Boolean).join("/");
      if (fields.length > 0) losses.push(`${kind} ${name} (${fields.join(", ")})`);
    }
  }
  if (losses.length === 0) return;
  throw new InputError(
    `version: this release's CRDs would drop fields of these policies: ${listed(losses)}. Nothing was changed.\n` +
      "Set version to the release that they were written for, or remove those fields.",
  );
}

function policiesOf(cluster: Cluster, kind: PolicyKind): Promise<StoredPolicy[]> {
  const type = { apiVersion: `${POLICY_GROUP}/v1`, kind, plural: POLICY_KINDS[kind].plural };
  return cluster.list<StoredPolicy>(type).catch((error: unknown) => {
    if (isApiError(error, 404)) return [];
    throw error;
  });
}
