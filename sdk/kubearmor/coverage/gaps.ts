/** The verdict on a workload's pods, with the cause where a restart would not give them the profile that they lack. */
import type { Workload } from "../../fleet/workload.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { isExempt } from "../injection/exempt-pods.ts";
import type { AgentNodes } from "../injection/nodes.ts";
import { mixedNodesSkip } from "../injection/prediction.ts";
import { type Gap, gapsOf } from "../injection/protection.ts";
import { type Installed, isMeantToBeConfined, maySeeWebhooks } from "../install/installed.ts";

/** A cluster as it was read, with the KubeArmor that is in it. */
export interface Facts {
  nodes: AgentNodes;
  installed: Installed;
}

/** The first gap of each of `pods`, which belong to `workload` and have nodes. A protected pod has undefined. */
export function firstGaps(facts: Facts, workload: Workload, pods: Pod[]): (Gap<string> | undefined)[] {
  const gaps = pods.map((pod) => gapsOf(pod, facts.nodes, facts.installed)[0]);
  // The pods of a workload are admitted alike, so one is asked about for all.
  const sample = pods.find((_, index) => gaps[index]?.reason === "no-profile");
  const cause = sample && whyNoNewProfile(facts, workload, sample);
  return gaps.map((gap) => (gap?.reason === "no-profile" && cause ? cause : gap));
}

function whyNoNewProfile({ nodes, installed }: Facts, workload: Workload, pod: Pod): Gap<string> | undefined {
  const { namespace } = workload;
  if (!isMeantToBeConfined(installed, nodes.fleet.namespace(namespace))) {
    const detail = `The namespace ${namespace} is never injected, so its pods get no AppArmor profile; see excludeNamespaces and injection.`;
    return { reason: "not-injected", detail };
  }
  if (isExempt(installed.webhook?.webhooks ?? [], pod)) {
    const detail =
      "The webhook leaves it out: injection.exempt names it, or a restart rolled it back. Take it out of that list, or " +
      "run `npx pulumi-kubearmor retry`.";
    return { reason: "exempt", detail };
  }
  // Coverage reads no volumes, so it cannot tell which nodes a pod with a claim could go to.
  const hasClaim = pod.spec.volumes?.some((volume) => volume.persistentVolumeClaim);
  const mixed = hasClaim ? undefined : mixedNodesSkip(nodes, workload, pod);
  return mixed ?? (lacksWebhook(installed) ? { reason: "no-profile", detail: NO_WEBHOOK } : undefined);
}

export const NO_WEBHOOK =
  "KubeArmor's webhook is not registered, so no pod gets an AppArmor profile; `pulumi up --refresh` puts it back.";

const lacksWebhook = (installed: Installed): boolean => !installed.webhook && maySeeWebhooks(installed);
