import { isApiError } from "../../../model/errors.ts";
import { isTerminating } from "../../../fleet/pod.ts";
import type { Performer } from "./scene.ts";

/** A workload that the caller may not read counts as still there. */
export const lookUp: Performer<"look-up"> = async ({ run: { cluster }, state: { workload } }) => {
  const { apiVersion, kind, namespace, name, uid, controller } = workload;
  try {
    const type = await cluster.resolve(apiVersion, kind);
    if (!type) return { type: "looked-up", exists: true };
    // A custom resource may have no namespace, although its pods do.
    const found =
      (await cluster.get(type, { namespace, name })) ?? (controller ? undefined : await cluster.get(type, { name }));
    return { type: "looked-up", exists: found?.metadata.uid === uid && !isTerminating(found) };
  } catch (error) {
    if (!isApiError(error, 400, 403)) throw error;
    return { type: "looked-up", exists: true };
  }
};
