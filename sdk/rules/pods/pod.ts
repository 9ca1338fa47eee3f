import { builtInRequest } from "../admission/builtin.ts";
import type { Request } from "../admission/request.ts";
import { NO_LABELS, type SeenLabels } from "../admission/selector.ts";
import {
  DAEMON_SET_CONTROLLER,
  KUBELET,
  REPLICA_SET_CONTROLLER,
  SCHEDULER,
  STATEFUL_SET_CONTROLLER,
  type User,
} from "../admission/users.ts";
import { podMetadata } from "../inventory.ts";
import type { Subject } from "../subject.ts";

/** A workload's pods, as far as admission can tell them from others. */
export interface Pod {
  labels: SeenLabels;
  annotations: SeenLabels;
  /** Unknown for a pod that no controller makes. */
  creator?: User;
}

/** By the workload's type: who creates its pods, and a label that it adds to their template's. */
const CONTROLLERS: Record<string, { creator: User; label: string }> = {
  "Deployment.apps": { creator: REPLICA_SET_CONTROLLER, label: "pod-template-hash" },
  "DaemonSet.apps": { creator: DAEMON_SET_CONTROLLER, label: "controller-revision-hash" },
  "StatefulSet.apps": { creator: STATEFUL_SET_CONTROLLER, label: "controller-revision-hash" },
};

function madeBy(type: string, labels: SeenLabels, annotations: SeenLabels): Pod {
  const controller = CONTROLLERS[type];
  if (!controller) return { labels, annotations };
  const known = new Map([...labels.known, [controller.label, "any"]]);
  return { labels: { ...labels, known }, annotations, creator: controller.creator };
}

export function podOf(workload: Subject): Pod {
  return madeBy(workload.type, podMetadata(workload, "labels"), podMetadata(workload, "annotations"));
}

/** A label or an annotation that no webhook asks for. */
export const UNRELATED: SeenLabels = { known: new Map([["example.invalid/unrelated", "any"]]) };

/** Pods that opt neither in nor out, as a cluster's own do. Some have no annotations at all, and some have others. */
export const PLAIN_PODS: readonly Pod[] = ["Deployment.apps", "DaemonSet.apps"].flatMap((type) =>
  [NO_LABELS, UNRELATED].map((annotations) => madeBy(type, NO_LABELS, annotations)),
);

/** One of the requests in a pod's life. */
export type PodRequest = (pod: Pod, namespace: Request["namespace"]) => Request;

function podRequest(operation: Request["operation"], target: string, user?: User): PodRequest {
  const request = builtInRequest(operation, target);
  return ({ labels, annotations, creator }, namespace) => ({
    ...request,
    namespace,
    user: user ?? creator,
    labels: { object: labels, oldObject: labels },
    annotations,
  });
}

export const CREATE_POD = podRequest("CREATE", "pods");
export const REPORT_POD = podRequest("UPDATE", "pods/status", KUBELET);

/** A controller adopts and deletes its pods, and a kubelet ends each deletion. */
export const POD_REQUESTS: readonly PodRequest[] = [
  CREATE_POD,
  podRequest("UPDATE", "pods"),
  REPORT_POD,
  podRequest("DELETE", "pods"),
  podRequest("DELETE", "pods", KUBELET),
];

/** For a Binding or a TokenRequest, which carries none of its pod's metadata. */
function bareRequest(target: string, user: User, namespace: Request["namespace"]): Request {
  return {
    ...builtInRequest("CREATE", target, namespace),
    user,
    labels: { object: NO_LABELS },
    annotations: NO_LABELS,
  };
}

export const bindPod = (namespace: Request["namespace"]): Request => bareRequest("pods/binding", SCHEDULER, namespace);

export const issueToken = (namespace: Request["namespace"], user = KUBELET): Request =>
  bareRequest("serviceaccounts/token", user, namespace);
