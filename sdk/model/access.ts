import { type Cluster, RESOURCES } from "./cluster.ts";

/** Asks the API server whether the caller may do this. `resourceAttributes` is that of a SelfSubjectAccessReview. */
export async function isAllowed(cluster: Cluster, resourceAttributes: object): Promise<boolean> {
  const review = { metadata: {}, spec: { resourceAttributes } };
  const { status } = await cluster.create<{ status?: { allowed?: boolean } }>(
    RESOURCES.SelfSubjectAccessReview,
    review,
  );
  return status?.allowed === true;
}
