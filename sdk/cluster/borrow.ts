import type { Cluster, ObjectRef, ResourceType } from "../model/cluster.ts";
import { isApiError } from "../model/errors.ts";
import type { KubeObject } from "../model/kubernetes.ts";
import { FIELD_MANAGER } from "../model/names.ts";
import { retryOnConflict } from "../model/retry.ts";

type MergePatch = { metadata?: object; spec?: object };

/**
 * Edits somebody else's object, and gives the fields back to their managers, whose next apply would otherwise conflict.
 * `edit` is given a fresh read, and returns a merge patch or nothing.
 */
export async function editBorrowed<T extends KubeObject>(
  cluster: Cluster,
  type: ResourceType,
  ref: ObjectRef,
  edit: (object: T) => MergePatch | undefined,
): Promise<void> {
  const written = await retryOnConflict(async () => {
    const object = await cluster.get<T>(type, ref);
    const patch = object && edit(object);
    if (!object || !patch) return undefined;
    const { resourceVersion, managedFields = [] } = object.metadata;
    const after = await cluster.patch(type, ref, { ...patch, metadata: { ...patch.metadata, resourceVersion } });
    const owners = managedFields.filter(
      ({ manager, operation }) => manager !== FIELD_MANAGER || operation !== "Update",
    );
    // An empty list would leave the managers as they are.
    return { resourceVersion: after.metadata.resourceVersion, managedFields: owners.length > 0 ? owners : [{}] };
  });
  if (!written) return;
  // If somebody has written meanwhile, the list of managers is no longer the one that was read.
  await cluster.patch(type, ref, { metadata: written }).catch((error: unknown) => {
    if (!isApiError(error, 404, 409)) throw error;
  });
}
