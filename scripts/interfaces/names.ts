/**
 * An interface is named after the one that holds it and its field, as in KubeArmorRelay. The first pattern here that
 * matches rewrites that name. The results are public: test/fixtures/api-report.md lists them.
 */
export const NAMES: [pattern: RegExp, replacement: string][] = [
  [/^.*(Resources|Toleration|SecurityContext)$/, "$1"],
  [/^(?:Staged|KubeArmor)?(?:Restart(?:Stage)?|\w*Injection)(?:Namespace)?Selector$/, "LabelSelector"],
  [/^SecurityContextSeccompProfile$/, "SecurityProfile"],
  [/^StagedRestartUntil$/, "PodTest"],
  [/^StagedRestart(Injector|Gate|Preflight)$/, "$1"],
  [/^Staged(Restart.*)$/, "$1"],
  [/^KubeArmor(Images|NodePool|DefaultPosture|AlertThrottling|Relay|Certificate)$/, "$1"],
  [/^KubeArmor(AgentRollout.*)$/, "$1"],
  [/^KubeArmorPostureRollout$/, "PolicyRollout"],
  [/^KubeArmorNamespacePostures$/, "NamespacePosture"],
  [/^KubeArmorPolicySpec(Process|File|Syscalls|Network|Capabilities)$/, "$1Rules"],
  [/^KubeArmorHostPolicySpec(Network|Capabilities|Device)$/, "Host$1Rules"],
  [/^KubeArmorNetworkPolicySpec(Ingress|Egress)$/, "$1Rule"],
  [/^KubeArmor(\w*Policy)(?:Spec)?(Selector|NodeSelector|Preset|Metadata|Rollout)$/, "$1$2"],
  [/^(\w*)(?:Capabilities|Syscalls|Device)RulesMatch(Capability|Syscall|Device)$/, "$1$2Rule"],
  [/^(\w+)RulesMatch(\w+)$/, "$1$2Rule"],
  [/^ProcessPathRuleFromSource$/, "RuleSource"],
  [/^IngressRuleFrom$/, "NetworkPeer"],
  [/^IngressRulePort$/, "NetworkPort"],
];

/** The interfaces that take Pulumi's own types too, each with the path of that type. */
export const KUBERNETES_SHAPES: Record<string, string> = {
  LabelSelector: "meta.v1.LabelSelector",
  Resources: "core.v1.ResourceRequirements",
  SecurityContext: "core.v1.SecurityContext",
  Toleration: "core.v1.Toleration",
};
