import { createPublicKey, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { ensureTool } from "../../../scripts/toolchain/install.js";
import { KUBERNETES } from "../../../scripts/toolchain/tools.js";
import { Api } from "../../sandbox/api.ts";
import { base64, selfSigned } from "../../sandbox/certificate.ts";
import { startProcess, type RunningProcess } from "../../support/processes.ts";
import { waitFor } from "../../support/wait.ts";
import { API_ADDRESS, HOST_ADDRESS, SERVICE_RANGE } from "./network.ts";

export const NODE_NAME = "node-1";
const SERVER = `https://${API_ADDRESS}`;

/** Unlike the sandbox's, it runs every controller, restricts the kubelet as clusters do, and dials pods directly. */
export async function startControlPlane(directory: string, processes: RunningProcess[]) {
  const write = (name: string, contents: string): string => {
    writeFileSync(path.join(directory, name), contents, { mode: 0o600 });
    return path.join(directory, name);
  };
  const run = async (binary: string, flags: string[]): Promise<RunningProcess> => {
    const folder = await ensureTool(binary === "etcd" ? "etcd" : `kubernetes-${KUBERNETES}`);
    processes.push(startProcess(path.join(folder, binary), flags, { cwd: directory, env: { PATH: process.env.PATH } }));
    return processes.at(-1)!;
  };
  const { cert, key } = await selfSigned(API_ADDRESS);
  const [certFile, keyFile] = [write("server.crt", cert), write("server.key", key)];
  const [admin, kubelet] = [randomUUID(), randomUUID()];
  const users = `${admin},admin,admin,system:masters\n${kubelet},system:node:${NODE_NAME},node,system:nodes\n`;
  const publicKey = createPublicKey(key).export({ type: "spki", format: "pem" }).toString();

  await run("etcd", ["--data-dir=etcd", "--unsafe-no-fsync", "--log-level=error"]);
  const server = await run("kube-apiserver", [
    "--etcd-servers=http://localhost:2379",
    "--secure-port=443",
    `--advertise-address=${HOST_ADDRESS}`,
    `--service-cluster-ip-range=${SERVICE_RANGE}`,
    "--enable-aggregator-routing",
    "--kubelet-preferred-address-types=InternalIP",
    "--allow-privileged",
    "--authorization-mode=Node,RBAC",
    "--enable-admission-plugins=NodeRestriction",
    `--tls-cert-file=${certFile}`,
    `--tls-private-key-file=${keyFile}`,
    `--token-auth-file=${write("tokens.csv", users)}`,
    "--service-account-issuer=https://kubernetes.default.svc",
    `--service-account-key-file=${write("server.pub", publicKey)}`,
    `--service-account-signing-key-file=${keyFile}`,
  ]);
  const api = new Api({ server: SERVER, ca: cert, token: admin });
  await waitFor(
    () => `the API server:\n${server.output().slice(-3000)}`,
    async () => (await api.request("GET", "/readyz").catch(() => undefined))?.code === 200,
  );

  const kubeconfig = write("kubeconfig", kubeconfigOf(cert, admin));
  const client = [`--kubeconfig=${kubeconfig}`, "--secure-port=0", "--leader-elect=false"];
  await run("kube-scheduler", client);
  // The grace period outlasts a reboot under emulation.
  await run("kube-controller-manager", [...client, `--root-ca-file=${certFile}`, "--node-monitor-grace-period=300s"]);
  return { api, kubeconfig, kubeletKubeconfig: kubeconfigOf(cert, kubelet) };
}

const kubeconfigOf = (ca: string, token: string): string =>
  JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": "node",
    clusters: [{ name: "node", cluster: { server: SERVER, "certificate-authority-data": base64(ca) } }],
    users: [{ name: "node", user: { token } }],
    contexts: [{ name: "node", context: { cluster: "node", user: "node" } }],
  });
