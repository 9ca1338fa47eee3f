/** What `verify` writes into clusters, and what it answers. */

/** On its Jobs and policies. */
export const VERIFY_LABEL = "pulumi-kubearmor/verify";

/** On the agents' DaemonSet, from a failure on one of its AppArmor nodes until the next success there: the cause. */
export const PROOF_FAILED_ANNOTATION = "pulumi-kubearmor/proof-failed";

/** `unproven`: the proof could not be made, which shows nothing either way. */
export type ProofOutcome = "passed" | "failed" | "unproven";

/** The proof on one node, which stands for the nodes that share its pool and enforcer. */
export interface Proof {
  node: string;
  enforcer: "apparmor" | "bpf";
  /** The name of the agents' DaemonSet. */
  pool: string;
  outcome: ProofOutcome;
  /** What was seen and, unless it passed, the likely cause. */
  detail: string;
}

export interface Verification {
  /** The worst of the proofs; `unproven` if there are none. */
  outcome: ProofOutcome;
  /** Where the throwaway pods ran. */
  namespace?: string;
  proofs: Proof[];
  notes: string[];
}

export const VERIFY_MODES = ["warn", "require", "off"] as const;
export type VerifyMode = (typeof VERIFY_MODES)[number];

/** Enough for an agent that has just started to work through the pods of a full node. */
export const VERIFY_TIMEOUT = "2m";
