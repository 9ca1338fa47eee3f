import { digest } from "../../model/digest.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";

/** It leaves out the name, which Pulumi may derive. */
export const listKey = ({ metadata, spec }: PolicyObject): string => digest([metadata.namespace, spec]).slice(0, 16);

/** Those by which a program may know a policy of the cluster, since it may leave the namespace to its provider. */
export const listKeysOf = (policy: PolicyObject): string[] => [
  listKey(policy),
  listKey({ ...policy, metadata: { name: policy.metadata.name } }),
];
