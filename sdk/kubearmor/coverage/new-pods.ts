import { foreseeOutcome } from "../injection/foresight.ts";
import { controllerSettings } from "../injection/path.ts";
import { proveInjection } from "../injection/proof.ts";
import { barringTaints } from "../injection/reach.ts";
import { isMeantToBeConfined } from "../install/installed.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { Coverage } from "../../model/coverage.ts";
import type { Node } from "../../model/kubernetes.ts";
import { listSome } from "../../model/wording.ts";
import { isReady, isTerminating } from "../../fleet/pod.ts";
import type { Facts } from "./workloads.ts";

type NewPods = Coverage["newPods"];

const MIXED_NODES =
  "only some nodes enforce with AppArmor, so a pod that could go to any node gets no profile, and runs unconfined " +
  'if it lands on one of them. Set injection.mixedNodes to "steer".';

const NEEDS_NO_WEBHOOK: NewPods = { confined: true, detail: "BPF-LSM needs no webhook." };

const namesOf = (nodes: Node[]): string => listSome(nodes.map(({ metadata }) => metadata.name));

/** It asks for nothing, unlike the dry run, which asks for an AppArmor node. */
const ORDINARY_POD = { metadata: { namespace: "default", name: "probe" }, spec: { containers: [{ name: "probe" }] } };

/** Whether a pod that was created now would be confined. It makes dry runs, and changes nothing. */
export async function judgeNewPods(cluster: Cluster, facts: Facts): Promise<NewPods> {
  const { fleet, nodes } = facts;
  const all = [...fleet.all("Node")].filter(isReady);
  const serving = (enforcer: string): Node[] =>
    all.filter(({ metadata: { name } }) => nodes.enforcerOf(name) === enforcer && nodes.agentState(name) === "up");
  const [appArmor, bpf] = [serving("apparmor"), serving("bpf")];
  const served = new Set([...appArmor, ...bpf]);
  if (served.size === 0) {
    return { confined: false, detail: "no node has an agent that is up and enforces with AppArmor or BPF-LSM." };
  }
  if (nodes.failedProof !== undefined) return { confined: false, detail: `${nodes.failedProof}.` };
  const outcome = foreseeOutcome(nodes, ORDINARY_POD);
  const unserved = all.filter((node) => !served.has(node));
  if (outcome === "agents-down" || (outcome !== "injected" && mostlyUnserved(facts, all, served)))
    return { confined: false, detail: agentsDown(unserved) };
  const verdict = appArmor.length > 0 ? await judgeWebhook(cluster, facts, appArmor) : NEEDS_NO_WEBHOOK;
  const isMixed = outcome === "mixed-nodes" && controllerSettings(fleet)?.creationOnly;
  if (isMixed && verdict.confined !== false) return { confined: false, detail: MIXED_NODES };
  return withExceptions(verdict, unserved, outcome === "injected");
}

function agentsDown(unserved: Node[]): string {
  return (
    `no agent enforces on ${namesOf(unserved)}, and new pods cannot safely be kept off ` +
    `${unserved.length === 1 ? "it" : "them"}, so they start unconfined. Repair the agents there.`
  );
}

function withExceptions(verdict: NewPods, unserved: Node[], areShunned: boolean): NewPods {
  if (!verdict.confined || unserved.length === 0) return verdict;
  const effect = areShunned ? "They do not start on" : "Not on";
  return { confined: true, detail: `${verdict.detail} ${effect} ${namesOf(unserved)}, where no agent enforces.` };
}

/** For a pod that nothing steers: of the nodes that would take it none is served, or more are down than served. */
function mostlyUnserved({ nodes }: Facts, all: Node[], served: Set<Node>): boolean {
  const open = all.filter((node) => barringTaints(ORDINARY_POD.spec, node).length === 0);
  const reach = open.length > 0 ? open : all;
  const up = reach.filter((node) => served.has(node)).length;
  return up === 0 || reach.filter(({ metadata }) => nodes.agentState(metadata.name) === "down").length > up;
}

async function judgeWebhook(cluster: Cluster, { fleet, installed }: Facts, nodes: Node[]): Promise<NewPods> {
  const { webhook: registration, forbidden } = installed;
  if (forbidden.includes(RESOURCES.MutatingWebhookConfiguration.kind)) {
    return { detail: "the caller may not list webhooks." };
  }
  if (!registration) {
    return {
      confined: false,
      detail:
        "KubeArmor's webhook is not registered, so no pod gets an AppArmor profile; `pulumi up --refresh` puts it back.",
    };
  }
  const namespaces = [...fleet.all("Namespace")]
    .filter((namespace) => !isTerminating(namespace) && isMeantToBeConfined(installed, namespace))
    .map(({ metadata }) => metadata.name)
    // It is where a caller who may do little is likeliest to be allowed the dry run.
    .sort((a, b) => Number(b === "default") - Number(a === "default"));
  const { verdict, detail } = await proveInjection(cluster, { namespaces, nodes, registration, readOnly: true });
  return verdict === "untested" ? { detail } : { confined: verdict === "injects", detail };
}
