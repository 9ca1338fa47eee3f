/** The field managers of Pulumi's Kubernetes provider. */
export const PULUMI_MANAGER = /^pulumi-(?:resource-)?kubernetes/;

/** Tools that keep putting back what Git says, each with the field managers, labels and annotations that it leaves. */
export const RECONCILERS = {
  "Argo CD": /argocd/i,
  Flux: /(?:kustomize|helm)(?:-controller|\.toolkit\.fluxcd\.io\/)/i,
  Fleet: /fleetagent/i,
  "Config Sync": /configsync/i,
  "kapp-controller": /kapp-controller/i,
};

export function isReconciler(fieldManager: string): boolean {
  return Object.values(RECONCILERS).some((pattern) => pattern.test(fieldManager));
}
