import { createPublicKey, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import path from "node:path";
import { temporaryDirectory } from "../support/processes.ts";
import { Api, type Endpoint } from "./api.ts";
import { auditFlags } from "./audit-log.ts";
import { selfSigned, type Certificate } from "./certificate.ts";
import { reservePorts } from "./ports.ts";
import { Servers } from "./servers.ts";

/** All are cluster administrators. The product runs as `admin`; the simulation and the tests' own calls as `sandbox`. */
const USERS = ["admin", "sandbox", "system:kube-controller-manager", "system:kube-scheduler"] as const;
export type User = (typeof USERS)[number];

export interface ApiServerOptions {
  /** Of Kubernetes: "1.37", "1.34" or "1.30". */
  version: string;
  /** Keep an audit log, for `sandbox.auditLog()`. */
  audit?: boolean;
  apiServerFlags?: string[];
}

/** What it takes to use an API server. It is plain data, so that it can be sent to another process. */
export interface Access {
  server: string;
  etcd: string;
  /** For 127.0.0.1 and localhost. */
  certificate: Certificate;
  tokens: Record<User, string>;
  /** The API server reaches Services through this Unix socket, on which the sandbox listens. */
  serviceSocket: string;
  auditLog: string;
  /** Another kube-apiserver that is started with these takes this one's place. */
  flags: string[];
}

export interface ApiServer {
  access: Access;
  /** Kills kube-apiserver, and leaves etcd running. */
  kill(): Promise<void>;
  release(): Promise<void>;
}

export const endpointOf = ({ server, certificate, tokens }: Access, user: User): Endpoint => ({
  server,
  ca: certificate.cert,
  token: tokens[user],
});

/** A real etcd and kube-apiserver, on loopback. */
export async function startApiServer(options: ApiServerOptions): Promise<ApiServer> {
  const directory = temporaryDirectory("api-server");
  const reservation = await reservePorts();
  const [port, etcdPort, peerPort] = reservation.ports;
  const access: Access = {
    server: `https://127.0.0.1:${port}`,
    etcd: `http://127.0.0.1:${etcdPort}`,
    certificate: await selfSigned("127.0.0.1", "localhost"),
    tokens: Object.fromEntries(USERS.map((user) => [user, randomUUID()])) as Access["tokens"],
    serviceSocket: path.join(directory, "services"),
    auditLog: path.join(directory, "audit.log"),
    flags: [],
  };
  access.flags.push(
    ...commonFlags(access, directory),
    ...(options.audit ? auditFlags(access.auditLog) : []),
    ...(options.apiServerFlags ?? []),
  );

  const servers = new Servers(directory);
  const api = new Api(endpointOf(access, "sandbox"));
  async function release() {
    await servers.stop();
    reservation.release();
    await rm(directory, { recursive: true, force: true });
  }
  try {
    await servers.run("etcd", options.version, [
      `--data-dir=${path.join(directory, "etcd")}`,
      `--listen-client-urls=${access.etcd}`,
      `--advertise-client-urls=${access.etcd}`,
      `--listen-peer-urls=http://127.0.0.1:${peerPort}`,
      "--unsafe-no-fsync",
      "--log-level=error",
    ]);
    await servers.run("kube-apiserver", options.version, access.flags);
    await servers.waitFor(api, "/readyz");
    // This Service is the last object that the API server makes by itself.
    await servers.waitFor(api, "/api/v1/namespaces/default/services/kubernetes");
  } catch (error) {
    await release();
    throw error;
  } finally {
    api.close();
  }
  return { access, kill: () => servers.kill("kube-apiserver"), release };
}

function commonFlags({ server, etcd, certificate, tokens, serviceSocket }: Access, directory: string): string[] {
  const write = (name: string, contents: string) => {
    writeFileSync(path.join(directory, name), contents, { mode: 0o600 });
    return path.join(directory, name);
  };
  const users = USERS.map((user) => `${tokens[user]},${user},${user},system:masters\n`);
  const publicKey = createPublicKey(certificate.key).export({ type: "spki", format: "pem" }).toString();
  const keyFile = write("server.key", certificate.key);
  return [
    `--etcd-servers=${etcd}`,
    `--secure-port=${new URL(server).port}`,
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=127.96.0.0/16",
    `--egress-selector-config-file=${write("egress.json", JSON.stringify(egressThrough(serviceSocket)))}`,
    "--kubelet-preferred-address-types=InternalIP",
    "--allow-privileged",
    "--disable-admission-plugins=TaintNodesByCondition",
    "--profiling=false",
    `--tls-cert-file=${write("server.crt", certificate.cert)}`,
    `--tls-private-key-file=${keyFile}`,
    `--token-auth-file=${write("tokens.csv", users.join(""))}`,
    "--authorization-mode=RBAC",
    "--service-account-issuer=https://kubernetes.default.svc",
    `--service-account-key-file=${write("server.pub", publicKey)}`,
    `--service-account-signing-key-file=${keyFile}`,
  ];
}

const egressThrough = (udsName: string) => ({
  apiVersion: "apiserver.k8s.io/v1beta1",
  kind: "EgressSelectorConfiguration",
  egressSelections: [
    { name: "cluster", connection: { proxyProtocol: "HTTPConnect", transport: { uds: { udsName } } } },
  ],
});
