import semver from "semver";
import type { Node } from "../../sdk/model/kubernetes.ts";

export interface Environment {
  socket: string;
  /** False where the host has no /etc/apparmor.d, and a read-only root on which it cannot be made. */
  appArmor?: false;
  /** Container-Optimized OS keeps its kernel headers elsewhere in /usr. */
  headers?: "/usr";
}

const CONTAINERD = "/var/run/containerd/containerd.sock";
const K3S = "/run/k3s/containerd/containerd.sock";
const CRIO = "/var/run/crio/crio.sock";
const DOCKER = "/var/run/docker.sock";

export const ENVIRONMENTS = {
  generic: { socket: CONTAINERD },
  gke: { socket: CONTAINERD, headers: "/usr" },
  eks: { socket: CONTAINERD },
  aks: { socket: CONTAINERD },
  bottlerocket: { socket: "/run/containerd/containerd.sock", appArmor: false },
  talos: { socket: "/run/containerd/containerd.sock", appArmor: false },
  k3s: { socket: K3S },
  rke2: { socket: K3S },
  k0s: { socket: "/run/k0s/containerd.sock" },
  microk8s: { socket: "/var/snap/microk8s/common/run/containerd.sock" },
  minikube: { socket: DOCKER },
  docker: { socket: DOCKER },
  "cri-o": { socket: CRIO },
  // Never detected from a Node: the API server tells OpenShift. It is for a program that has none to ask.
  openshift: { socket: CRIO },
} satisfies Record<string, Environment>;

export type EnvironmentName = keyof typeof ENVIRONMENTS;
export const ENVIRONMENT_NAMES = Object.keys(ENVIRONMENTS) as EnvironmentName[];

/** The runtime comes first: minikube and k3s can each be set up with another than their usual one. */
export function detectEnvironment({ metadata, status }: Node): EnvironmentName {
  const { osImage = "", containerRuntimeVersion: runtime = "", kubeletVersion = "" } = status?.nodeInfo ?? {};
  const labelled = (prefix: string): boolean =>
    Object.keys(metadata.labels ?? {}).some((key) => key.startsWith(prefix));
  const signs: [EnvironmentName, boolean][] = [
    ["cri-o", runtime.startsWith("cri-o:")],
    ["minikube", runtime.startsWith("docker:") && labelled("minikube.k8s.io/")],
    ["docker", runtime.startsWith("docker:")],
    ["bottlerocket", osImage.startsWith("Bottlerocket")],
    ["talos", osImage.startsWith("Talos")],
    ["k3s", kubeletVersion.includes("+k3s")],
    ["rke2", kubeletVersion.includes("+rke2")],
    ["k0s", kubeletVersion.includes("+k0s")],
    ["microk8s", labelled("microk8s.io/")],
    ["gke", kubeletVersion.includes("-gke.")],
    ["eks", kubeletVersion.includes("-eks-")],
    ["aks", labelled("kubernetes.azure.com/")],
  ];
  return signs.find(([, isShown]) => isShown)?.[0] ?? "generic";
}

/** A Node does not say. Distributions have built BTF in since about Linux 5.8, and RHEL 8 has it on 4.18. */
export function detectBtf(node: Node): boolean {
  const kernel = node.status?.nodeInfo?.kernelVersion ?? "";
  const release = semver.coerce(/^\d+\.\d+/.exec(kernel)?.[0]);
  return release === null || semver.gte(release, "5.8.0") || kernel.includes(".el8");
}
