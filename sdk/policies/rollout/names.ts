/** What a rollout writes into a cluster. By these, any later release finds what a killed one left. */
import { createHash } from "node:crypto";
import type { PolicyKind } from "../../model/installation.ts";
import { PART_LABEL, ROLLOUT_LABEL } from "../../model/names.ts";

export { ROLLOUT_LABEL };
/** On a policy whose selector a rollout has narrowed: how to put it back. */
export const SUPERSEDED_ANNOTATION = "pulumi-kubearmor/superseded";
/** On a namespace whose postures a stage has set: what they were. */
export const POSTURES_ANNOTATION = "pulumi-kubearmor/postures";
/** On a stage's copy: the Allow rules that it needs beside its own while it comes or goes. */
export const BORROWED_ANNOTATION = "pulumi-kubearmor/borrowed";

/** The name of the run that changes an install's postures, and the kind of its wave. */
export const POSTURES_RUN = "postures";

/** Cluster-wide policies of different kinds may have one name. */
const RUN_PREFIXES: Record<PolicyKind, string> = {
  KubeArmorPolicy: "policy",
  KubeArmorClusterPolicy: "policy",
  KubeArmorHostPolicy: "host-policy",
  KubeArmorNetworkPolicy: "network-policy",
};

/** The name of a `SecurityPolicy`'s run. */
export const runOfPolicy = (kind: PolicyKind, policy: string): string => `${RUN_PREFIXES[kind]}/${policy}`;

export type Part = "trial" | "stage";

export const idOf = (run: string): string => createHash("sha256").update(run).digest("hex").slice(0, 10);

export const labelsOf = (id: string, part: Part): Record<string, string> => ({
  [ROLLOUT_LABEL]: id,
  [PART_LABEL]: part,
});

/** Alerts name the copy, so its name begins with the policy's. */
export const copyName = (policy: string, suffix: string): string =>
  `${policy.slice(0, 200).replace(/\.$/, "")}-${suffix}`;
