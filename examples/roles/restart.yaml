# Lets the account restarts/restarter restart the namespace shop, with namespaces: ["shop"] and
# recordNamespace: "restarts". Repeat the last binding for each further namespace.
apiVersion: v1
kind: Namespace
metadata: { name: restarts }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: restarter, namespace: restarts }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: restarter-cluster }
rules:
  # The fleet is read as a whole, whatever the scope.
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, pods, replicationcontrollers, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Its UID tells one cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # To find the preflight Job of a run that was killed.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  # A rollback exempts a workload here. The name is that in the restart's injector.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [kubearmor]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: restarter-cluster }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: restarter-cluster }
subjects: [{ kind: ServiceAccount, name: restarter, namespace: restarts }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: restarter-lease, namespace: kube-system }
rules:
  # RBAC cannot limit create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [pulumi-kubearmor-restart]
    verbs: [get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: restarter-lease, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: restarter-lease }
subjects: [{ kind: ServiceAccount, name: restarter, namespace: restarts }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: restarter-record, namespace: restarts }
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: restarter-record, namespace: restarts }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: restarter-record }
subjects: [{ kind: ServiceAccount, name: restarter, namespace: restarts }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: restarter-workloads }
rules:
  # create is for dry runs. delete is for a new pod that is not Ready, which an overdrawn budget will not let go.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, patch]
  # The preflight Job.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: restarter-workloads, namespace: shop }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: restarter-workloads }
subjects: [{ kind: ServiceAccount, name: restarter, namespace: restarts }]
