# For suspend and resume POLICY. Bind the first with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: kubearmor-suspend }
rules:
  - apiGroups: [security.kubearmor.com]
    resources: [kubearmorclusterpolicies, kubearmorhostpolicies, kubearmornetworkpolicies, kubearmorpolicies]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [configmaps, namespaces, nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: kubearmor-suspend, namespace: kube-system }
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, patch, delete]
