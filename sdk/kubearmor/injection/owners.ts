/** What a pod's owner will do with it once it has been changed. */
import type { NewMetadata, OwnerReference } from "../../model/kubernetes.ts";

/** A program that manages pods by three-way patches keeps on each what it asked for, under such a name. */
const LAST_APPLIED = /\/last-applied(?:-configuration)?$/;

export const controllingOwner = ({ ownerReferences }: NewMetadata): OwnerReference | undefined =>
  ownerReferences?.find(({ controller }) => controller);

/** Only an owner's API version tells Kubernetes' own `StatefulSet` or `Job` from Kruise's or Volcano's. */
export const isBuiltInOwner = ({ apiVersion }: OwnerReference): boolean => /^(?:apps\/|batch\/)?v1$/.test(apiVersion);

export const isBare = (metadata: NewMetadata): boolean => controllingOwner(metadata) === undefined;

/** Velero restores a pod as it ran, less its node and its owners. */
export const isRestored = ({ labels = {} }: NewMetadata): boolean => "velero.io/restore-name" in labels;

/**
 * Whether the pod's manifest may be applied again, by a person or by an operator. That leaves added fields alone, but
 * puts back the whole list of node selector terms, which the API server refuses to change.
 */
export function isAppliedAgain(metadata: NewMetadata): boolean {
  const owner = controllingOwner(metadata);
  if (!owner) return true;
  return !isBuiltInOwner(owner) && Object.keys(metadata.annotations ?? {}).some((key) => LAST_APPLIED.test(key));
}
