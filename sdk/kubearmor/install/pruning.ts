import type { Cluster } from "../../model/cluster.ts";
import { InputError } from "../../model/errors.ts";
import { policyKinds } from "../../model/installation.ts";
import { SPECS } from "../../model/security-policy/specs.ts";
import { listPolicies } from "./installed.ts";
import { listed } from "./obstacles.ts";

/** The API server hides a field from the moment that its CRD lacks it, so a stored policy would be weakened unseen. */
export async function refusePruning(cluster: Cluster): Promise<void> {
  const losses: string[] = [];
  for (const { kind, metadata, spec } of await listPolicies(cluster, {}, policyKinds)) {
    const fields = (SPECS[kind].safeParse(spec).error?.issues ?? []).flatMap((issue) =>
      issue.code === "unrecognized_keys" ? issue.keys.map((key) => [...issue.path, key].join(".")) : [],
    );
    const name = [metadata.namespace, metadata.name].filter(Boolean).join("/");
    if (fields.length > 0) losses.push(`${kind} ${name} (${fields.join(", ")})`);
  }
  if (losses.length === 0) return;
  throw new InputError(
    `version: this release's CRDs would drop fields of these policies: ${listed(losses)}. Nothing was changed.\n` +
      "Set version to the release that they were written for, or remove those fields.",
  );
}
