/** The annotations by which a namespace overrides the agents' configuration. */

export const POSTURE_ANNOTATIONS = {
  file: "kubearmor-file-posture",
  network: "kubearmor-network-posture",
  capabilities: "kubearmor-capabilities-posture",
} as const;

export const VISIBILITY_ANNOTATION = "kubearmor-visibility";

/** What becomes of whatever an Allow list leaves out. `file` covers processes too. */
export type Postures = Record<keyof typeof POSTURE_ANNOTATIONS, "audit" | "block">;

export type PostureKind = keyof Postures;
export const POSTURE_KINDS = Object.keys(POSTURE_ANNOTATIONS) as PostureKind[];

export type NamespacePostures = Record<string, Partial<Postures> & { visibility?: string[] }>;

/** An install's postures. A namespace's outrank the default. */
export interface PostureSettings {
  default: Postures;
  namespaces: Record<string, Partial<Postures>>;
}

export function annotationsFor({ visibility, ...postures }: NamespacePostures[string] = {}): Record<string, string> {
  const given = Object.entries(postures).filter(([, posture]) => posture !== undefined);
  return {
    ...Object.fromEntries(given.map(([kind, posture]) => [POSTURE_ANNOTATIONS[kind as keyof Postures], posture])),
    // The agent reads an empty one as absent.
    ...(visibility && { [VISIBILITY_ANNOTATION]: visibility.join(",") || "none" }),
  };
}
