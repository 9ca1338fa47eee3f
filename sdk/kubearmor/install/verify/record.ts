/**
 * A failed proof on an AppArmor node is recorded on the agents' DaemonSet, where every restart finds it and refuses to
 * begin. A failure on BPF-LSM is not recorded, since BPF-LSM needs no restart.
 */
import { RESOURCES, type Cluster } from "../../../model/cluster.ts";
import { isApiError } from "../../../model/errors.ts";
import type { Controller } from "../../../model/kubernetes.ts";
import { PROOF_FAILED_ANNOTATION, type Proof } from "../../../model/verification.ts";
import { excerpt } from "../../../model/wording.ts";
import { findAgents } from "../../agents.ts";

async function mark(cluster: Cluster, { metadata }: Controller, failure: string | undefined): Promise<void> {
  if (metadata.annotations?.[PROOF_FAILED_ANNOTATION] === failure) return;
  const annotations = { [PROOF_FAILED_ANNOTATION]: failure ?? null };
  await cluster.patch(RESOURCES.DaemonSet, metadata, { metadata: { annotations } });
}

/** Resolves with a note if the outcome could not be recorded. */
export async function recordProof(cluster: Cluster, proof: Proof, pool?: Controller): Promise<string | undefined> {
  if (!pool || proof.enforcer !== "apparmor" || proof.outcome === "unproven") return undefined;
  try {
    await mark(cluster, pool, proof.outcome === "failed" ? `on node ${proof.node}: ${proof.detail}` : undefined);
    return undefined;
  } catch (error) {
    if (!isApiError(error)) throw error;
    return `Restarts will not learn of the outcome on ${proof.node}: ${excerpt(error.message)}.`;
  }
}

export async function forgetFailedProofs(cluster: Cluster): Promise<void> {
  for (const pool of await findAgents(cluster)) await mark(cluster, pool, undefined);
}

export async function hasFailedProof(cluster: Cluster): Promise<boolean> {
  return (await findAgents(cluster)).some(({ metadata }) => metadata.annotations?.[PROOF_FAILED_ANNOTATION]);
}
