/** The pods that serve a feed, and what it takes to talk to one. */
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { AGENT_APP, LOG_TLS_SECRETS } from "../../model/installation.ts";
import type { Container, KubeObject, Labels, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { isLive } from "../../plan/pod.ts";

export const RELAY_APP = "kubearmor-relay";
const DEFAULT_PORT = 32767;

export interface Source {
  /** "node NAME", or "the relay". It outlasts the pod. */
  id: string;
  /** Of an agent. */
  node?: string;
  uid: string;
  namespace: string;
  name: string;
  port: number;
  running: boolean;
  image?: string;
  /** With TLS on: the Secrets that it mounts, of which one holds its certificates. */
  tlsSecrets?: string[];
}

export const nodeSource = (node: string): string => `node ${node}`;

type Flagged = Container & { command?: string[]; args?: string[] };

/** The value of a flag, as Go's flag package reads it. */
export function flagOf({ command = [], args = [] }: Flagged, name: string): string | undefined {
  const flags = [...command, ...args].map((flag) => flag.replace(/^-+/, "").split("="));
  const flag = flags.findLast(([key]) => key === name);
  return flag && (flag[1] ?? "true");
}

export function sourceOf(pod: Pod): Source | undefined {
  const { uid, name, namespace = "", labels } = pod.metadata;
  const { nodeName, containers, volumes = [] } = pod.spec;
  const [container] = containers;
  if (!container || !nodeName) return undefined;
  const isAgent = labels?.[KUBEARMOR_APP_LABEL] === AGENT_APP;
  const secrets = (volumes as { secret?: { secretName: string } }[]).flatMap(({ secret }) => secret?.secretName ?? []);
  return {
    ...(isAgent ? { id: nodeSource(nodeName), node: nodeName } : { id: "the relay" }),
    ...{ uid, namespace, name, image: container.image },
    port: Number(flagOf(container, isAgent ? "gRPC" : "gRPCPort")) || DEFAULT_PORT,
    running: isLive(pod) && pod.status?.phase === "Running",
    tlsSecrets: flagOf(container, "tlsEnabled") === "true" ? secrets : undefined,
  };
}

export interface ClientTls {
  ca: Buffer;
  cert: Buffer;
  key: Buffer;
}

/** The relay's Secret has a client's pair. An agent's has only its CA, which the agent takes from a client as it is. */
const TLS_LAYOUTS = [
  ["ca.crt", "client.crt", "client.key"],
  ["tls.crt", "tls.crt", "tls.key"],
];

export async function readTls(cluster: Cluster, { namespace, tlsSecrets }: Source): Promise<ClientTls | undefined> {
  if (!tlsSecrets) return undefined;
  for (const mounted of tlsSecrets) {
    // With `logTls` a listener needs no right to the authority's key.
    const name = mounted === LOG_TLS_SECRETS.authority ? LOG_TLS_SECRETS.certificates : mounted;
    const { data = {} } =
      (await cluster.get<KubeObject & { data?: Labels }>(RESOURCES.Secret, { namespace, name })) ?? {};
    const layout = TLS_LAYOUTS.find((keys) => keys.every((key) => data[key])) ?? [];
    const [ca, cert, key] = layout.map((entry) => Buffer.from(data[entry] ?? "", "base64"));
    if (ca && cert && key) return { ca, cert, key };
  }
  throw new Error("it has TLS on, and mounts no Secret with a certificate and its key");
}
