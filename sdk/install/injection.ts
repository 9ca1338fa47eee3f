import type { ExemptWorkload } from "../injectors/kubearmor/exemption-cel.ts";
import { proveInjection, type Proof } from "../injectors/kubearmor/proof.ts";
import { readRegistration, switchWebhook } from "../injectors/registration.ts";
import { RESOURCES, type Cluster } from "../model/cluster.ts";
import { milliseconds } from "../model/duration.ts";
import { AGENT_APP, WEBHOOK_CONFIGURATION, type Server } from "../model/installation.ts";
import type { LabelSelector, Node, Pod } from "../model/kubernetes.ts";
import { ENFORCER_LABEL, KUBEARMOR_APP_LABEL } from "../model/names.ts";
import { matchesSelector } from "../model/selector.ts";
import { listed, waitUntilClear } from "./obstacles.ts";
import type { Progress } from "./progress.ts";

/** Which pods the webhook is registered for, and who serves it. */
export interface Reach {
  enabled: boolean;
  namespaceSelector: LabelSelector;
  exempt: ExemptWorkload[];
  server: Server;
}

/** A controller that is Ready and reachable works within moments. */
const PATIENCE = "90s";

/** What may pass by itself, as the API server takes up a registration and the controller a node's label. */
const TRANSIENT: Proof["verdict"][] = ["silent", "bare"];

export async function reachedNamespaces(cluster: Cluster, { namespaceSelector }: Reach): Promise<string[]> {
  return (await cluster.list(RESOURCES.Namespace))
    .filter(({ metadata }) => !metadata.deletionTimestamp && matchesSelector(namespaceSelector, metadata.labels))
    .map(({ metadata }) => metadata.name);
}

/** Waits until the webhook is proved to work, or to be out of the way if injection is off. */
export async function awaitInjection(
  cluster: Cluster,
  reach: Reach,
  timeout: string,
  { log, signal }: Progress,
): Promise<void> {
  const patience = milliseconds(timeout) < milliseconds(PATIENCE) ? timeout : PATIENCE;
  const namespaces = await reachedNamespaces(cluster, reach);
  log.status("Testing the webhook with dry runs");

  let proof = { verdict: "untested", detail: "" } as Proof;
  const obstacle = async (): Promise<string | undefined> => {
    const { appArmor: nodes, unlabelled } = await agentNodes(cluster);
    if (unlabelled.length > 0) {
      return `the agents on ${listed(unlabelled)} have not labelled their nodes; see the log of their labeller container.`;
    }
    const registration = await readRegistration(cluster, WEBHOOK_CONFIGURATION);
    proof = await proveInjection(cluster, { namespaces, nodes, registration, asIfOn: true });
    if (!reach.enabled)
      return ["injects", "blocks"].includes(proof.verdict) ? "new pods still get a profile." : undefined;
    return TRANSIENT.includes(proof.verdict) ? `${proof.detail} Nothing was restarted.` : undefined;
  };
  await waitUntilClear(obstacle, patience, signal);

  await switchWebhook(cluster, WEBHOOK_CONFIGURATION, proof.verdict === "blocks" ? "off" : "on");
  if (proof.verdict === "blocks") {
    throw new Error(
      `The webhook kept pods from running: ${proof.detail}\nIt is switched off, so new pods start unconfined, and ` +
        "nothing was restarted. Remove the cause and run pulumi up again, which tests it and switches it on.",
    );
  }
  if (proof.verdict === "untested" && reach.enabled) log.warn(`The webhook could not be tested: ${proof.detail}`);
}

/** Nodes with a Ready agent, by their enforcer label. */
async function agentNodes(cluster: Cluster): Promise<{ appArmor: Node[]; unlabelled: string[] }> {
  const labelSelector = `${KUBEARMOR_APP_LABEL}=${AGENT_APP}`;
  const agents = await cluster.list<Pod>(RESOURCES.Pod, { labelSelector }, ({ metadata, spec, status }) => ({
    metadata: { name: metadata.name, uid: metadata.uid },
    spec: { nodeName: spec.nodeName, containers: [] },
    status: { conditions: status?.conditions?.filter(({ type, status }) => type === "Ready" && status === "True") },
  }));
  const served = new Set(agents.filter(({ status }) => status?.conditions?.length).map(({ spec }) => spec.nodeName));
  const nodes = await cluster.list<Node>(RESOURCES.Node, {}, ({ metadata: { name, uid, labels }, spec }) => ({
    metadata: { name, uid, labels },
    spec,
  }));
  const labelled = (value: string | undefined): Node[] =>
    nodes.filter(({ metadata: { name, labels } }) => served.has(name) && labels?.[ENFORCER_LABEL] === value);
  return { appArmor: labelled("apparmor"), unlabelled: labelled(undefined).map(({ metadata }) => metadata.name) };
}
