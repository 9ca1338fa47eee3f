/**
 * The agent's rules pass every connection that is already open. So a node that is cut off from the API server looks well
 * through any trial and bake, and drops out weeks later, when no revert can reach it. That is found here, by reading.
 */
import { isBefore } from "../../../kubearmor/agent-config.ts";
import { type Cluster, RESOURCES } from "../../../model/cluster.ts";
import { onApiError } from "../../../model/errors.ts";
import type { Rollout } from "../../../model/security-policy/rollout.ts";
import { isAccepted } from "../../trial/findings.ts";
import { acceptEntry } from "../../trial/messages.ts";
import { isQuota, nodeKey, type NodeRestrictions } from "./change.ts";
import { HOSTNAME_LISTS, mustMakeWay, restrictsAny } from "./objects.ts";
import { type Packet, resourceOfPacket } from "./traffic.ts";

const KUBELET_PORT = 10250;

interface Endpoints {
  endpoints?: { addresses: string[] }[];
  ports?: { port: number }[];
}

/** Where the endpoints cannot be read, a rule that covers every address on the usual ports is still found. */
const UNKNOWN_SERVER: Required<Endpoints> = {
  endpoints: [{ addresses: ["0.0.0.0"] }],
  ports: [{ port: 443 }, { port: 6443 }],
};

async function readLifelines(cluster: Cluster): Promise<Packet[]> {
  const slice = await cluster
    .get<Endpoints>(RESOURCES.EndpointSlice, { namespace: "default", name: "kubernetes" })
    .catch(onApiError([403], () => undefined));
  const addresses = (slice?.endpoints ?? UNKNOWN_SERVER.endpoints).flatMap((each) => each.addresses);
  const ports = slice?.ports ?? UNKNOWN_SERVER.ports;
  return addresses.flatMap((address): Packet[] => {
    const common = { address, protocol: "tcp", isOverQuota: true };
    return [
      ...ports.map(({ port }): Packet => ({ ...common, direction: "egress", port })),
      { ...common, direction: "ingress", port: KUBELET_PORT },
    ];
  });
}

export async function nodeRefusal(
  cluster: Cluster,
  nodes: NodeRestrictions,
  accept: Rollout["accept"],
): Promise<string | undefined> {
  const restricted = nodes.restricted().map(({ metadata }) => metadata.name);
  if (restricted.length === 0) return undefined;
  const isOfNetwork = nodes.changes.some(({ policy }) => policy.kind === "KubeArmorNetworkPolicy");
  const lifelines = isOfNetwork ? await readLifelines(cluster) : [];
  const cuts = restricted.values().flatMap((node) => lifelines.map((packet) => cutOff(nodes, node, packet, accept)));
  return cuts.find((cut) => cut !== undefined) ?? tooOld(nodes);
}

function cutOff(nodes: NodeRestrictions, node: string, packet: Packet, accept: Rollout["accept"]): string | undefined {
  const { before = [], after = [] } = nodes.of(node) ?? {};
  const [was, is] = [before, after].map((policies) => policies.filter(({ spec }) => !isQuota(spec)));
  const edit = nodes.editToConnect({ before: was ?? [], after: is ?? [] }, packet);
  const resource = resourceOfPacket(packet);
  // Only an entry that names the connection accepts this.
  const naming = accept.filter((entry) => typeof entry === "object" && entry.resource !== undefined);
  if (edit === undefined || isAccepted(naming, { workload: nodeKey(node), resource })) return undefined;
  return (
    `The change would cut node ${node} off from the API server (${resource}), and a revert could then not reach it. ` +
    `Nothing was changed. To go on, ${edit}; or add ${acceptEntry({ workload: nodeKey("*"), resource })} to rollout.accept.`
  );
}

function tooOld(nodes: NodeRestrictions): string | undefined {
  const { version } = nodes.config;
  if (!isBefore(version, HOSTNAME_LISTS)) return undefined;
  const stuck = nodes.changes.find((change) => mustMakeWay(change, nodes.config) && restrictsAny(change.before));
  return (
    stuck &&
    `The change of ${stuck.policy.metadata.name} cannot go node by node: agents of ${version} cannot be told to lift ` +
      `its old rules on some nodes only. Nothing was changed. Upgrade them to ${HOSTNAME_LISTS}, or set rollout: false.`
  );
}
