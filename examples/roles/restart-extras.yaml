# What a fuller plan reads. Bind the first with a ClusterRoleBinding, and the second in each namespace in scope.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: restarter-extras }
rules:
  # The nodes that a volume is tied to. Unread, every volume counts as tied to its pod's node.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list, watch]
  # Which workloads serve a webhook, and so are restarted alone.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  # Those, and which are behind a Service. Unread, each workload with no readiness probe gets warmUp.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
  # Whether the cluster autoscaler runs. Unread, it counts as absent, with no note.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  # Whether an Argo Rollout is paused.
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch]
---
# Only the names of Secrets are asked for, but RBAC cannot limit a role to those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: restarter-references }
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaimtemplates]
    verbs: [get, list]
