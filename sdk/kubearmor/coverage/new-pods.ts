import { isReady } from "../../fleet/pod.ts";
import type { Cluster } from "../../model/cluster.ts";
import type { Coverage } from "../../model/coverage.ts";
import { CONTROLLER_APP } from "../../model/installation.ts";
import type { Node, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { listSome } from "../../model/wording.ts";
import { isSwitchedOff } from "../../restart/injectors/registration.ts";
import { barringTaints } from "../injection/eligible-nodes.ts";
import { controllerSettings } from "../injection/path.ts";
import { predictOutcome } from "../injection/prediction.ts";
import { proveInjection } from "../injection/proof.ts";
import { isMeantToBeConfined, maySeeWebhooks, probeNamespaces } from "../install/installed.ts";
import { type Facts, NO_WEBHOOK } from "./gaps.ts";

type NewPods = Coverage["newPods"];

const MIXED_NODES =
  "only some nodes enforce with AppArmor, so a pod that could go to any node gets no profile, and runs unconfined " +
  'if it lands on one of them. Set injection.mixedNodes to "steer".';

const NEEDS_NO_WEBHOOK: NewPods = { confined: true, detail: "BPF-LSM needs no webhook." };

const namesOf = (nodes: Node[]): string => listSome(nodes.map(({ metadata }) => metadata.name));

/** A pod that could go to any node. The dry run cannot speak for it, since its pod asks for an AppArmor node. */
const ORDINARY_POD = { metadata: { namespace: "default", name: "probe" }, spec: { containers: [{ name: "probe" }] } };

/** Whether a pod that was created now would be confined. It makes dry runs, and changes nothing. */
export function judgeNewPods(cluster: Cluster, facts: Facts): Promise<NewPods> {
  return judge(facts, (appArmor) => judgeWebhook(cluster, facts, appArmor));
}

/** The same without a dry run, which takes the right to create pods. So it never says that the webhook works. */
export function judgeNewPodsByReading(facts: Facts): Promise<NewPods> {
  const fault = webhookFault(facts);
  return judge(facts, () => (fault ? { confined: false, detail: fault } : { detail: "no dry run was made." }));
}

async function judge(facts: Facts, askWebhook: (appArmor: Node[]) => NewPods | Promise<NewPods>): Promise<NewPods> {
  const { nodes } = facts;
  // No pod starts unconfined on a node that the startup taint holds.
  const takesPods = (node: Node): boolean => !nodes.isHeld(node) || nodes.enforcingOn(node.metadata.name) !== undefined;
  const all = [...nodes.fleet.all("Node")].filter(isReady).filter(takesPods);
  const served = new Set(all.filter(({ metadata }) => nodes.enforcingOn(metadata.name)));
  const appArmor = all.filter(({ metadata }) => nodes.enforcingOn(metadata.name) === "apparmor");
  if (served.size === 0) {
    return { confined: false, detail: "no node has an agent that is up and enforces with AppArmor or BPF-LSM." };
  }
  if (nodes.failedProof !== undefined) return { confined: false, detail: `${nodes.failedProof}.` };
  const outcome = predictOutcome(nodes, ORDINARY_POD);
  const unserved = all.filter((node) => !served.has(node));
  if (outcome === "agents-down" || (outcome !== "injected" && mostlyUnserved(facts, all, served)))
    return { confined: false, detail: agentsDown(unserved) };
  const verdict = appArmor.length > 0 ? await askWebhook(appArmor) : NEEDS_NO_WEBHOOK;
  const isMixed = outcome === "mixed-nodes" && controllerSettings(nodes.fleet)?.creationOnly;
  if (isMixed && verdict.confined !== false) return { confined: false, detail: MIXED_NODES };
  return withExceptions(verdict, unserved, outcome === "injected");
}

function agentsDown(unserved: Node[]): string {
  return (
    `no agent enforces on ${namesOf(unserved)}, and new pods cannot safely be kept off ` +
    `${unserved.length === 1 ? "it" : "them"}, so they start unconfined. Repair the agents there.`
  );
}

function withExceptions(verdict: NewPods, unserved: Node[], areAvoided: boolean): NewPods {
  if (!verdict.confined || unserved.length === 0) return verdict;
  const effect = areAvoided ? "They are kept off" : "Not on";
  return { confined: true, detail: `${verdict.detail} ${effect} ${namesOf(unserved)}, where no agent enforces.` };
}

/** Whether, of the nodes that would take an ordinary pod, none enforces, or more have their agent down than enforce. */
function mostlyUnserved({ nodes }: Facts, all: Node[], served: Set<Node>): boolean {
  const open = all.filter((node) => barringTaints(ORDINARY_POD.spec, node).length === 0);
  const reach = open.length > 0 ? open : all;
  const up = reach.filter((node) => served.has(node)).length;
  return up === 0 || reach.filter(({ metadata }) => nodes.agentState(metadata.name) === "down").length > up;
}

function webhookFault({ nodes: { fleet }, installed: { webhook } }: Facts): string | undefined {
  if (!webhook) return NO_WEBHOOK;
  const conditions = webhook.webhooks?.flatMap(({ matchConditions = [] }) => matchConditions) ?? [];
  if (isSwitchedOff(webhook) || conditions.some(({ expression }) => expression === "false"))
    return "the webhook is switched off.";
  const home = webhook.webhooks?.[0]?.clientConfig?.service?.namespace;
  const isController = ({ metadata: { namespace, labels } }: Pod): boolean =>
    namespace === home && labels?.[KUBEARMOR_APP_LABEL] === CONTROLLER_APP;
  return fleet.all("Pod").filter(isController).some(isReady) ? undefined : "no pod of the controller is Ready.";
}

async function judgeWebhook(cluster: Cluster, { nodes: { fleet }, installed }: Facts, nodes: Node[]): Promise<NewPods> {
  const { webhook: registration } = installed;
  if (!maySeeWebhooks(installed)) return { detail: "the caller may not list webhooks." };
  if (!registration) return { confined: false, detail: NO_WEBHOOK };
  const namespaces = probeNamespaces(fleet.all("Namespace"), (each) => isMeantToBeConfined(installed, each));
  const { verdict, detail } = await proveInjection(cluster, { namespaces, nodes, registration, readOnly: true });
  return verdict === "untested" ? { detail } : { confined: verdict === "injects", detail };
}
