/**
 * The usual homes of network and storage agents. KubeArmor's base profile denies `mount` and most writes under /proc
 * and /sys, which they need. The list is part of the restart's scope, so taking a name out of it starts a run.
 */
export const INFRASTRUCTURE_NAMESPACES: readonly string[] = [
  "calico-apiserver",
  "calico-system",
  "cilium",
  "cilium-system",
  "gke-managed-system",
  "kube-flannel",
  "kube-ovn",
  "longhorn-system",
  "metallb-system",
  "openebs",
  "piraeus-datastore",
  "portworx",
  "rook-ceph",
  "tigera-operator",
  "topolvm-system",
  "trident",
  "vmware-system-csi",
];
