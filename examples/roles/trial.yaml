# For trial, beside view and the right to write policies in the team's namespaces. Bind the first with a
# ClusterRoleBinding. The second lets its holder hear the command lines of every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: kubearmor-trial }
rules:
  - { apiGroups: [""], resources: [namespaces, nodes], verbs: [get, list, watch] }
  - { apiGroups: [security.kubearmor.com], resources: [kubearmorclusterpolicies], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: kubearmor-trial, namespace: kubearmor }
rules:
  - { apiGroups: ["", apps], resources: [configmaps, daemonsets, pods], verbs: [list, watch] }
  - { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
  - { apiGroups: [""], resources: [secrets], resourceNames: [kubearmor-log-certificates], verbs: [get] }
