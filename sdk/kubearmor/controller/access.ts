/**
 * All that the controller may do. It watches nodes, volumes, agents and operators' pods, and reads the pod of a
 * Binding.
 */
export const CONTROLLER_RULES = [
  { apiGroups: [""], resources: ["nodes", "persistentvolumes"], verbs: ["list", "watch"] },
  { apiGroups: [""], resources: ["pods"], verbs: ["get", "list", "watch"] },
];
