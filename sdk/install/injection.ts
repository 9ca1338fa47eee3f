import type { ExemptWorkload } from "../injectors/kubearmor/exemption-cel.ts";
import { RESOURCES, type Cluster } from "../model/cluster.ts";
import { milliseconds } from "../model/duration.ts";
import { isApiError } from "../model/errors.ts";
import { AGENT_APP } from "../model/installation.ts";
import type { LabelSelector, Node, Pod } from "../model/kubernetes.ts";
import { APPARMOR_ANNOTATION_PREFIX, ENFORCER_LABEL, KUBEARMOR_APP_LABEL } from "../model/names.ts";
import { PREFLIGHT_IMAGE } from "../model/policy.ts";
import { matchesSelector } from "../model/selector.ts";
import { listed, waitUntilClear } from "./obstacles.ts";
import type { Progress } from "./progress.ts";

/** Which pods the webhook is registered for. */
export interface Reach {
  enabled: boolean;
  namespaceSelector: LabelSelector;
  exempt: ExemptWorkload[];
}

/** For each node. A controller that is Ready and reachable learns of the next one within moments. */
const PATIENCE = "90s";
const MAX_NODES = 50;
const MAX_NAMESPACES = 10;
const CONTAINER = "probe";

export async function reachedNamespaces(cluster: Cluster, { namespaceSelector }: Reach): Promise<string[]> {
  return (await cluster.list(RESOURCES.Namespace))
    .filter(({ metadata }) => !metadata.deletionTimestamp && matchesSelector(namespaceSelector, metadata.labels))
    .map(({ metadata }) => metadata.name);
}

/** Waits until a dry run shows a new pod getting a profile on AppArmor nodes, or none if injection is off. */
export async function awaitInjection(
  cluster: Cluster,
  reach: Reach,
  timeout: string,
  { log, signal }: Progress,
): Promise<void> {
  const patience = milliseconds(timeout) < milliseconds(PATIENCE) ? timeout : PATIENCE;
  const namespaces = (await reachedNamespaces(cluster, reach)).slice(0, MAX_NAMESPACES);
  log.status("Testing the webhook with dry runs");

  let nodes: string[] = [];
  await waitUntilClear(
    async () => {
      const { appArmor, unlabelled } = await agentNodes(cluster);
      nodes = appArmor;
      if (unlabelled.length === 0) return undefined;
      return `the agents on ${listed(unlabelled)} have not labelled their nodes; see the log of their labeller container.`;
    },
    patience,
    signal,
  );

  const step = Math.ceil(nodes.length / MAX_NODES);
  for (const node of nodes.filter((_, index) => index % step === 0)) {
    let refusal: string | undefined;
    await waitUntilClear(
      async () => {
        const injected = await isInjected(cluster, node, namespaces);
        if (typeof injected === "string") refusal = injected;
        if (injected === reach.enabled || refusal !== undefined) return undefined;
        // The node may have gone, or its agent stopped, since it was listed.
        const current = await cluster.get<Node>(RESOURCES.Node, { name: node });
        if (current?.metadata.labels?.[ENFORCER_LABEL] !== "apparmor") return undefined;
        return injected ? `new pods on ${node} still get a profile.` : notInjected(node);
      },
      patience,
      signal,
    );
    if (refusal !== undefined) return log.warn(`The webhook could not be tested: ${refusal}`);
  }
}

function notInjected(node: string): string {
  return (
    `a dry-run pod on ${node} gets no AppArmor profile, so the webhook is not working. Pods still start, unconfined, ` +
    "and nothing was restarted. The API server must reach the controller's pods on their port: open it in the " +
    "firewall, or set controller.hostNetwork."
  );
}

/** Nodes with a Ready agent, by their enforcer label. */
async function agentNodes(cluster: Cluster): Promise<{ appArmor: string[]; unlabelled: string[] }> {
  const labelSelector = `${KUBEARMOR_APP_LABEL}=${AGENT_APP}`;
  const agents = await cluster.list<Pod>(RESOURCES.Pod, { labelSelector }, ({ metadata, spec, status }) => ({
    metadata: { name: metadata.name, uid: metadata.uid },
    spec: { nodeName: spec.nodeName, containers: [] },
    status: { conditions: status?.conditions?.filter(({ type, status }) => type === "Ready" && status === "True") },
  }));
  const served = new Set(agents.filter(({ status }) => status?.conditions?.length).map(({ spec }) => spec.nodeName));
  const nodes = await cluster.list<Node>(RESOURCES.Node, {}, ({ metadata }) => ({ metadata }));
  const labelled = (value: string | undefined): string[] =>
    nodes.flatMap(({ metadata: { name, labels } }) =>
      served.has(name) && labels?.[ENFORCER_LABEL] === value ? name : [],
    );
  return { appArmor: labelled("apparmor"), unlabelled: labelled(undefined) };
}

/** Answers with the reason instead, where quotas or other admission rules let no such pod in. */
async function isInjected(cluster: Cluster, node: string, namespaces: string[]): Promise<boolean | string> {
  let refusal = "no namespace is injected yet.";
  for (const namespace of namespaces) {
    try {
      const { metadata } = await cluster.create<Pod>(RESOURCES.Pod, probePod(namespace, node), { dryRun: true });
      return (
        metadata.annotations?.[APPARMOR_ANNOTATION_PREFIX + CONTAINER]?.startsWith("localhost/kubearmor-") ?? false
      );
    } catch (error) {
      if (!isApiError(error, 400, 403, 404, 422)) throw error;
      refusal = `the cluster refuses a dry-run pod: ${error.message}`;
    }
  }
  return refusal;
}

/** It fits Pod Security `restricted`, and quotas that demand requests and limits. */
function probePod(namespace: string, nodeName: string): object {
  const size = { cpu: "10m", memory: "16Mi" };
  const securityContext = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  };
  const container = {
    name: CONTAINER,
    image: PREFLIGHT_IMAGE,
    resources: { limits: size },
    securityContext,
  };
  return { metadata: { namespace, name: "pulumi-kubearmor-probe" }, spec: { nodeName, containers: [container] } };
}
