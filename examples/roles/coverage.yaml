# For coverage and verify. Bind each with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: kubearmor-coverage }
rules:
  - apiGroups: [""]
    resources: [configmaps, namespaces, nodes, pods, replicationcontrollers]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [security.kubearmor.com]
    resources: [kubearmorclusterpolicies, kubearmorpolicies]
    verbs: [list]
  # Only for the dry run that shows whether new pods would be confined.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: kubearmor-verify }
rules:
  - apiGroups: [""]
    resources: [configmaps, namespaces, nodes, pods]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  # patch records a failure on the agents' DaemonSet, and is needed in their namespace alone.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, patch]
  # With --namespace, the rest is needed there alone.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, watch, create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create, delete]
  - apiGroups: [security.kubearmor.com]
    resources: [kubearmorpolicies]
    verbs: [get, create, delete]
