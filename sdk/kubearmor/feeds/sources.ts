/** The pods that serve a feed. */
import { isLive } from "../../fleet/pod.ts";
import { AGENT_APP } from "../../model/installation.ts";
import type { Container, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { type Receipt, receiptOf } from "../../model/receipt.ts";
import { flagOf } from "../agents.ts";

export const RELAY_APP = "kubearmor-relay";
const DEFAULT_PORT = 32767;

export interface Source {
  /** "node NAME", or "the relay". It stays the same when the pod is replaced. */
  id: string;
  /** Absent for the relay. */
  node?: string;
  uid: string;
  namespace: string;
  name: string;
  port: number;
  running: boolean;
  image?: string;
  /** With TLS on: the Secrets that it mounts, of which one holds its certificates. */
  tlsSecrets?: string[];
  /** Where its sidecar serves the kernel's feed. Absent without AppArmor, and until the sidecar has written a receipt. */
  kernel?: Receipt["feed"];
}

export const nodeSource = (node: string): string => `node ${node}`;

export const hasTls = (container: Container): boolean => flagOf(container, "tlsEnabled") === "true";

const kernelFeedOf = (pod: Pod): Source["kernel"] => receiptOf(pod)?.feed;

export function sourceOf(pod: Pod): Source | undefined {
  const { uid, name, namespace = "", labels } = pod.metadata;
  const { nodeName, containers, volumes = [] } = pod.spec;
  const [container] = containers;
  if (!container || !nodeName) return undefined;
  const isAgent = labels?.[KUBEARMOR_APP_LABEL] === AGENT_APP;
  const secrets = volumes.flatMap(({ secret }) => secret?.secretName ?? []);
  return {
    ...(isAgent ? { id: nodeSource(nodeName), node: nodeName } : { id: "the relay" }),
    ...{ uid, namespace, name, image: container.image },
    port: Number(flagOf(container, isAgent ? "gRPC" : "gRPCPort")) || DEFAULT_PORT,
    running: isLive(pod) && pod.status?.phase === "Running",
    tlsSecrets: hasTls(container) ? secrets : undefined,
    kernel: kernelFeedOf(pod),
  };
}

/**
 * Whether a relay runs that can hear every agent. It dials them all on its own port and with its own TLS setting, so
 * while an update changes either, it misses those that differ, and does not say so.
 */
export function relayHearsAll(sources: Source[]): boolean {
  const running = sources.filter((source) => source.running);
  const ways = new Set(running.map(({ port, tlsSecrets }) => `${port} ${tlsSecrets !== undefined}`));
  return ways.size === 1 && running.some(({ node }) => node === undefined);
}
