// What KubeArmor 1.7.4's webhook does to a pod or a Binding, faults included.
import { APPARMOR, controllerOf, workloadOf } from "./pods.ts";

/** `target` is the pod itself, or its Binding; `pod` is undefined if it could not be fetched. */
export function annotate(target: any, pod: any, namespace: string, nodeIsActive: boolean): void {
  const annotations = (target.metadata.annotations ??= {});
  annotations["kubearmor-policy"] ??= "enabled";
  annotations["kubearmor-visibility"] ??= "process,file,network,capabilities";
  if (!nodeIsActive || !pod) return;
  for (const [container, profile] of profilesOf(pod, namespace)) {
    if (profile !== "unconfined") annotations[APPARMOR + container] = `localhost/${profile}`;
  }
}

function profilesOf(pod: any, namespace: string): Map<string, string> {
  const owner = controllerOf(pod) ? workloadOf(pod).name : (pod.metadata.name ?? "");
  const profiles = new Map<string, string>(
    pod.spec.containers.map(({ name }: any) => [name, `kubearmor-${namespace}-${owner}-${name}`]),
  );
  for (const [key, value] of Object.entries<string>(pod.metadata.annotations ?? {})) {
    if (!key.startsWith(APPARMOR)) continue;
    const profile = value === "unconfined" ? value : value.split("/")[1];
    if (profile === undefined)
      throw new Error("panic: runtime error: index out of range [1] with length 1 [recovered]");
    profiles.set(key.slice(APPARMOR.length), profile);
  }
  return profiles;
}
