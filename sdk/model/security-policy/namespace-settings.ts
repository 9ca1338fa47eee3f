/** The annotations by which a namespace overrides the agents' configuration. */

export const POSTURE_ANNOTATIONS = {
  file: "kubearmor-file-posture",
  network: "kubearmor-network-posture",
  capabilities: "kubearmor-capabilities-posture",
} as const;

export const VISIBILITY_ANNOTATION = "kubearmor-visibility";

/** What becomes of whatever an Allow list leaves out. `file` covers processes too. */
export type Postures = Record<keyof typeof POSTURE_ANNOTATIONS, "audit" | "block">;
