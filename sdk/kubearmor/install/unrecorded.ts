/**
 * An update that is killed while it creates an object leaves that object in the cluster, and out of Pulumi's state. From
 * 4.29 the Kubernetes provider refuses to create an object that exists, so the next update has to remove it first.
 */
import type { Cluster, ObjectRef, ResourceType } from "../../model/cluster.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import { waitUntilClear } from "./obstacles.ts";

/** On each object that a component creates: a digest of its resource's URN. */
export const RESOURCE_ANNOTATION = "pulumi-kubearmor/resource";

const DELETION_TIMEOUT = "2m";

/** Guesses the plural from the kind, which is right for every kind that the components create. */
export function typeOf(apiVersion: string, kind: string): ResourceType {
  const plural = kind.toLowerCase().replace(/y$/, "ies").replace(/ss$/, "sses").replace(/[^s]$/, "$&s");
  return { apiVersion, kind, plural };
}

/** The object that the resource with this mark made. A policy that names no namespace is sought in all. */
export async function findMarked(
  cluster: Cluster,
  type: ResourceType,
  { namespace, name }: ObjectRef,
  mark: string,
): Promise<KubeObject | undefined> {
  const named = await cluster.list(type, { namespace, fieldSelector: `metadata.name=${name}` });
  return named.find(({ metadata }) => metadata.annotations?.[RESOURCE_ANNOTATION] === mark);
}

/** Puts back an object that was removed, unless Pulumi has created it since. */
export async function restoreUnlessCreated(cluster: Cluster, type: ResourceType, removed: KubeObject): Promise<void> {
  const { namespace, name, labels, annotations } = removed.metadata;
  if (await cluster.get(type, { namespace, name })) return;
  await cluster.create(type, { ...removed, metadata: { namespace, name, labels, annotations } });
}

/** Resolves once the name is free. A workload's pods keep running, and its successor adopts them. */
export async function removeUnrecorded(cluster: Cluster, type: ResourceType, { metadata }: KubeObject): Promise<void> {
  await cluster.delete(type, metadata, { uid: metadata.uid }, { keepDependents: type.apiVersion === "apps/v1" });
  const remains = async (): Promise<string | undefined> =>
    (await cluster.get(type, metadata)) && `${type.kind} ${metadata.name} is still being deleted.`;
  await waitUntilClear(remains, DELETION_TIMEOUT);
}
