/** How a refused Binding shows: in the API server's words, which the scheduler repeats in the pod's conditions. */
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { WEBHOOK_NAME } from "../../model/installation.ts";
import type { Pod } from "../../model/kubernetes.ts";

/** Whether the message is the API server's refusal of a Binding that adds an AppArmor profile. */
export function isProfileRefusal(message: string): boolean {
  return message.includes("may not add AppArmor annotations");
}

/** Any refusal that KubeArmor's webhook causes: also by changing a pod's own profile, or by its own answer. */
export function isOurRefusal(message: string): boolean {
  return message.includes("AppArmor annotations") || message.includes(`"${WEBHOOK_NAME}"`);
}

/** The first pod that waits for a node because of such a refusal, as `namespace/name`. */
export async function findRefusedPod(
  cluster: Cluster,
  isRefusal: (message: string) => boolean,
): Promise<string | undefined> {
  const waiting = await cluster.list<Pod>(RESOURCES.Pod, { fieldSelector: "spec.nodeName=" }, (pod) => ({
    metadata: { name: pod.metadata.name, namespace: pod.metadata.namespace, uid: pod.metadata.uid },
    spec: { containers: [] },
    status: { conditions: pod.status?.conditions },
  }));
  const refused = waiting.find(({ status }) => status?.conditions?.some(({ message }) => isRefusal(message ?? "")));
  return refused && `${refused.metadata.namespace}/${refused.metadata.name}`;
}
