import { isLive } from "../../fleet/pod.ts";
import { slimPod } from "../../fleet/slim.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { plural } from "../../model/wording.ts";
import { carriesProfile } from "../injection/confinement.ts";
import { listed } from "./obstacles.ts";

/** What to tell whoever has just removed KubeArmor, if any pod is still under one of its profiles. */
export async function describeLeftoverProfiles(cluster: Cluster): Promise<string | undefined> {
  const pods = (await cluster.list<Pod>(RESOURCES.Pod, {}, slimPod)).filter(
    (pod) => isLive(pod) && carriesProfile(pod),
  );
  if (pods.length === 0) return undefined;
  const namespaces = [...new Set(pods.map(({ metadata }) => metadata.namespace ?? ""))].sort();
  return (
    `${plural(pods.length, "pod")} still ${pods.length === 1 ? "carries" : "carry"} a KubeArmor profile, in ` +
    `${listed(namespaces)}. No policy applies any more, but the profile's base rules do until a pod is replaced.`
  );
}
