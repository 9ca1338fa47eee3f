/** The objects that a pod needs to start. Neither admission nor a running pod shows that one is missing. */
import type { Container, LocalReference, PodSpec, Volume } from "../../model/kubernetes.ts";
import type { Skip } from "../../model/reasons.ts";
import { listSome } from "../../model/wording.ts";

export type ReferenceKind = "Secret" | "ConfigMap" | "ResourceClaim" | "ResourceClaimTemplate";

export interface Reference {
  kind: ReferenceKind;
  name: string;
  /** The keys that the object must have. */
  keys: string[];
  /** The kubelet goes on without a pull secret, so one is missed only when none of these is left either. */
  alternatives?: string[];
}

/** Kubernetes recreates this ConfigMap in every namespace, so it is never missing for long. */
const ROOT_CA = "kube-root-ca.crt";

function required(
  kind: ReferenceKind,
  source?: LocalReference & { key?: string; items?: { key: string }[] },
): Reference[] {
  if (!source?.name || source.optional || source.name === ROOT_CA) return [];
  const keys = [source, ...(source.items ?? [])].flatMap(({ key }) => key ?? []);
  return [{ kind, name: source.name, keys }];
}

function ofContainer({ env = [], envFrom = [] }: Container): Reference[] {
  return [
    ...env.flatMap(({ valueFrom }) => [
      ...required("Secret", valueFrom?.secretKeyRef),
      ...required("ConfigMap", valueFrom?.configMapKeyRef),
    ]),
    ...envFrom.flatMap((from) => [...required("Secret", from.secretRef), ...required("ConfigMap", from.configMapRef)]),
  ];
}

function ofVolume({ secret, configMap, projected, csi }: Volume): Reference[] {
  const sources = [{ secret: { ...secret, name: secret?.secretName }, configMap }, ...(projected?.sources ?? [])];
  return [
    ...sources.flatMap((source) => [...required("Secret", source.secret), ...required("ConfigMap", source.configMap)]),
    ...required("Secret", csi?.nodePublishSecretRef),
  ];
}

function pullSecrets(secrets: LocalReference[]): Reference[] {
  const references = secrets.flatMap((secret) => required("Secret", secret));
  return references.map((reference) => ({ ...reference, alternatives: references.map(({ name }) => name) }));
}

export function referencesOf({
  containers,
  initContainers = [],
  volumes = [],
  resourceClaims = [],
  imagePullSecrets = [],
}: PodSpec): Reference[] {
  return [
    ...[...initContainers, ...containers].flatMap(ofContainer),
    ...volumes.flatMap(ofVolume),
    ...pullSecrets(imagePullSecrets),
    ...resourceClaims.flatMap((claim) => [
      ...required("ResourceClaim", { name: claim.resourceClaimName }),
      ...required("ResourceClaimTemplate", { name: claim.resourceClaimTemplateName }),
    ]),
  ];
}

/** `missing` holds phrases such as "Secret db". */
export function missingReferences(missing: readonly string[]): Skip {
  return {
    reason: "missing-reference",
    detail: `A new pod would be without ${listSome(missing, 5)}; restore that, or take it out of the template, before its pods are lost some other way.`,
  };
}
