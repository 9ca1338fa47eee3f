/** What turns Debian into a node. */
import { NODE_NAME } from "./control-plane.ts";
import { PAUSE_IMAGE } from "./images.ts";
import { HOST_ADDRESS, NODE_ADDRESS, POD_RANGE } from "./network.ts";

const service = (command: string, more = ""): string =>
  `[Unit]\nAfter=apparmor.service containerd.service\n[Service]\nExecStart=${command}\nRestart=always\nRestartSec=2\n${more}`;

/** For emulation, under which everything takes ten times as long. */
const PATIENT = { runtimeRequestTimeout: "10m", cpuCFSQuota: false, cgroupsPerQOS: false, enforceNodeAllocatable: [] };

const KUBELET = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  // Nothing but the tests and the API server is on this network.
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: "AlwaysAllow" },
  cgroupDriver: "cgroupfs",
  failSwapOn: false,
  makeIPTablesUtilChains: false,
  localStorageCapacityIsolation: false,
  imageGCHighThresholdPercent: 100,
  resolvConf: "",
  // There is no DNS. Naming one only spares each pod a warning.
  clusterDNS: [HOST_ADDRESS],
  ...PATIENT,
};

const CNI = {
  cniVersion: "1.0.0",
  name: "pods",
  plugins: [
    { type: "bridge", bridge: "cni0", isDefaultGateway: true, ipam: { type: "host-local", subnet: POD_RANGE } },
  ],
};

const CONTAINERD = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${PAUSE_IMAGE}"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
`;

const NETWORK = `[Match]\nName=eth0\n[Network]\nAddress=${NODE_ADDRESS}/24\nGateway=${HOST_ADDRESS}\n`;

const KUBELET_FLAGS = `--config=/etc/kubelet.json --kubeconfig=/etc/kubelet.kubeconfig --node-ip=${NODE_ADDRESS} --housekeeping-interval=50s`;

export function guestFiles(kubeconfig: string, sshKey: string): Record<string, string> {
  return {
    "/etc/hostname": `${NODE_NAME}\n`,
    "/etc/hosts": `127.0.0.1 localhost ${NODE_NAME}\n`,
    "/etc/resolv.conf": "\n",
    "/etc/systemd/network/eth0.network": NETWORK,
    "/etc/containerd/config.toml": CONTAINERD,
    "/etc/cni/net.d/pods.conflist": JSON.stringify(CNI),
    "/etc/kubelet.json": JSON.stringify(KUBELET),
    "/etc/kubelet.kubeconfig": kubeconfig,
    "/etc/systemd/system/kubelet.service": service(`/usr/local/bin/kubelet ${KUBELET_FLAGS}`),
    "/etc/systemd/system/ssh.service": service("/usr/sbin/dropbear -F -R -s", "ConfigurationDirectory=dropbear\n"),
    "/etc/systemd/system/multi-user.target.d/node.conf":
      "[Unit]\nWants=systemd-networkd.service ssh.service kubelet.service\n",
    "/etc/systemd/system.conf.d/node.conf": "[Manager]\nDefaultEnvironment=GOGC=400\n",
    "/root/.ssh/authorized_keys": sshKey,
  };
}
