/** Fresh reads that can show an apparent failure to have another cause. */
import { isReady, isTerminating } from "../../../fleet/pod.ts";
import { RESOURCES } from "../../../model/cluster.ts";
import { isApiError } from "../../../model/errors.ts";
import type { KubeObject, Node } from "../../../model/kubernetes.ts";
import type { Handler } from "./context.ts";

type Scalable = KubeObject & { spec?: { replicas?: unknown } };

/** A workload that the caller may not read counts as still there. */
export const lookUp: Handler<"look-up"> = async ({ run: { cluster }, state: { workload } }) => {
  const { apiVersion, kind, namespace, name, uid, controller } = workload;
  try {
    const type = await cluster.resolve(apiVersion, kind);
    if (!type) return { type: "looked-up", exists: true };
    // A custom resource may have no namespace, although its pods do.
    const found =
      (await cluster.get<Scalable>(type, { namespace, name })) ??
      (controller ? undefined : await cluster.get<Scalable>(type, { name }));
    if (found?.metadata.uid !== uid || isTerminating(found)) return { type: "looked-up", exists: false };
    const { replicas } = found.spec ?? {};
    return { type: "looked-up", exists: true, replicas: typeof replicas === "number" ? replicas : undefined };
  } catch (error) {
    if (!isApiError(error, 400, 403)) throw error;
    return { type: "looked-up", exists: true };
  }
};

/** It lists by name, since a run needs no permission to get nodes. */
export const readNode: Handler<"read-node"> = async ({ run: { cluster } }, { pod: { metadata, spec } }) => {
  const nodes = await cluster.list<Node>(RESOURCES.Node, { fieldSelector: `metadata.name=${spec.nodeName}` });
  return nodes.some(isReady) ? undefined : { type: "node-down", uid: metadata.uid };
};
