import { AGENT_CONFIG, CONTROLLER_APP, POLICY_GROUP, POLICY_KINDS } from "../../model/installation.ts";

const POLICIES = [POLICY_KINDS.KubeArmorPolicy.plural, POLICY_KINDS.KubeArmorClusterPolicy.plural];

/** All that the controller may do. */
export const CONTROLLER_RULES = [
  // It watches nodes, volumes, agents and operators' pods, and reads the pod of a Binding.
  { apiGroups: [""], resources: ["nodes", "persistentvolumes"], verbs: ["list", "watch"] },
  { apiGroups: [""], resources: ["pods"], verbs: ["get", "list", "watch"] },
  // It keeps the visibility that Audit rules need. An admission policy narrows its one write to that.
  { apiGroups: [""], resources: ["namespaces"], verbs: ["get", "list", "watch", "patch"] },
  { apiGroups: [POLICY_GROUP], resources: POLICIES, verbs: ["list", "watch"] },
  { apiGroups: [""], resources: ["configmaps"], resourceNames: [AGENT_CONFIG], verbs: ["list", "watch"] },
  { apiGroups: ["apps"], resources: ["deployments"], resourceNames: [CONTROLLER_APP], verbs: ["get"] },
];
