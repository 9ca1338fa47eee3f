import { decideAtCreation } from "../injectors/kubearmor/decision.ts";
import { creationOnly } from "../injectors/kubearmor/path.ts";
import { proveInjection } from "../injectors/kubearmor/proof.ts";
import { isMeantToBeConfined } from "../install/installed.ts";
import { RESOURCES, type Cluster } from "../model/cluster.ts";
import type { Coverage } from "../model/coverage.ts";
import type { Node } from "../model/kubernetes.ts";
import { listSome } from "../model/wording.ts";
import { isReady, isTerminating } from "../plan/pod.ts";
import type { Facts } from "./workloads.ts";

type NewPods = Coverage["newPods"];

const MIXED_NODES =
  "only some nodes enforce with AppArmor, so a pod that could go to any node gets no profile, and runs unconfined " +
  'if it lands on one of them. Set injection.mixedNodes to "steer".';

const namesOf = (nodes: Node[]): string => listSome(nodes.map(({ metadata }) => metadata.name));

/** Whether a pod that was created now would be confined. It makes dry runs, and changes nothing. */
export async function judgeNewPods(cluster: Cluster, facts: Facts): Promise<NewPods> {
  const { fleet, nodes } = facts;
  const all = [...fleet.all("Node")].filter(isReady);
  const serving = (enforcer: string): Node[] =>
    all.filter(({ metadata: { name } }) => nodes.enforcerOf(name) === enforcer && nodes.agentState(name) === "up");
  const [appArmor, bpf] = [serving("apparmor"), serving("bpf")];
  if (appArmor.length + bpf.length === 0) {
    return { confined: false, detail: "no node has an agent that is up and enforces with AppArmor or BPF-LSM." };
  }
  if (nodes.failedProof !== undefined) return { confined: false, detail: `${nodes.failedProof}.` };
  const verdict =
    appArmor.length > 0
      ? await judgeWebhook(cluster, facts, appArmor)
      : { confined: true, detail: "BPF-LSM needs no webhook." };
  if (!verdict.confined) return verdict;

  if (losesOutToMixedNodes(facts)) return { confined: false, detail: MIXED_NODES };
  const served = new Set([...appArmor, ...bpf]);
  const unserved = all.filter((node) => !served.has(node));
  if (unserved.length === 0) return verdict;
  return { confined: true, detail: `${verdict.detail} Not on ${namesOf(unserved)}, where no agent enforces.` };
}

/** The dry run asks for an AppArmor node. This is the controller's decision on a pod that asks for nothing. */
function losesOutToMixedNodes({ fleet, nodes }: Facts): boolean {
  const mixedNodes = creationOnly(fleet);
  if (!mixedNodes) return false;
  const pod = { metadata: { namespace: "default", name: "probe" }, spec: { containers: [{ name: "probe" }] } };
  const volumes = { boundTo: () => undefined, anyFreeAndTied: () => false };
  return decideAtCreation(pod, { nodes: nodes.index, volumes, mixedNodes, now: Date.now() }).outcome === "mixed-nodes";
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
