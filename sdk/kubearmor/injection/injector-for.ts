import type { Pod } from "../../model/kubernetes.ts";
import type { PodTest, Policy } from "../../model/policy.ts";
import type { InjectorContext } from "../../restart/context.ts";
import { webhookExemption } from "../../restart/injectors/exemption.ts";
import { carries, genericInjector, optOutExemption } from "../../restart/injectors/generic.ts";
import type { Injector } from "../../restart/injectors/injector.ts";
import { carriesProfile } from "./confinement.ts";
import { aimProbe, isConfined, kubearmorInjector } from "./injector.ts";
import { AgentNodes } from "./nodes.ts";
import { proveInjection } from "./proof.ts";

export function injectorFor(policy: Policy, { cluster, fleet, since, preview }: InjectorContext): Injector {
  const { until, where, injector: { kubearmor, webhook = kubearmor?.webhook, optOut } = {} } = policy;
  const nodes = new AgentNodes(fleet);
  const passes = (pod: Pod, test: PodTest): boolean =>
    test.confined === undefined ? carries(pod, test) : isConfined(pod, nodes) === test.confined;

  function base(): Omit<Injector, "concerns"> {
    if (!until) {
      const threshold = since === undefined ? Infinity : Date.parse(since);
      return genericInjector((pod) => Date.parse(pod.metadata.creationTimestamp ?? "") >= threshold);
    }
    if (until.confined === undefined) return genericInjector((pod) => carries(pod, until));
    // No restart frees a pod from BPF-LSM, so only a profile is there to be shed.
    if (!until.confined) return { ...genericInjector((pod) => !carriesProfile(pod)), aimProbe };
    const assumed = kubearmor?.enforcer === "bpf" ? "bpf" : "apparmor";
    return { ...kubearmorInjector(nodes, preview ? assumed : undefined, kubearmor?.nodePools), prove: proveInjection };
  }

  return {
    ...base(),
    concerns: (pod) => !where || passes(pod, where),
    exemption: webhook ? webhookExemption(cluster, webhook) : optOut && optOutExemption(optOut),
  };
}
