# For a live audit. Bind it with a ClusterRoleBinding, and add list on each kind that an admission policy takes as a
# parameter.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: kubearmor-audit }
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingwebhookconfigurations
      - validatingwebhookconfigurations
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list]
  - apiGroups: [security.kubearmor.com]
    resources: [kubearmorclusterpolicies, kubearmorhostpolicies, kubearmornetworkpolicies, kubearmorpolicies]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces, pods, services]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: [list]
