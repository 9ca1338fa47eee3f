/** The proof that KubeArmor's webhook works, for the install, for a run's preflight and for `coverage`. */
import type { Cluster } from "../../model/cluster.ts";
import { isBuiltIn } from "../../model/installation.ts";
import type { Node, Pod } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL, PROBE_LABEL } from "../../model/names.ts";
import { listSome } from "../../model/wording.ts";
import { probePod, tryBinding, tryCreation, type ProbeOptions } from "../../restart/injectors/admission-path.ts";
import { type Proof, type ProofOptions, NO_NAMESPACE, refusedDryRun } from "../../restart/injectors/proof.ts";
import { isSwitchedOff, seesBindings } from "../../restart/injectors/registration.ts";
import { explainSilence } from "../../restart/injectors/silence.ts";
import { isOurRefusal } from "../../rules/kubearmor/refused-binding.ts";
import { carriesProfile } from "./confinement.ts";

const MOST_NAMESPACES = 10;
const MOST_NODES = 50;

const UNREACHABLE =
  "The API server must reach the controller's pods on their port: open it in the firewall, or set controller.hostNetwork.";

const USE_BUILT_IN = "Install KubeArmor with the KubeArmor component, and takeOver: true if another tool installed it.";

const INJECTS: Proof = { verdict: "injects", detail: "a new pod gets its profile." };
const ANSWERS: Proof = { verdict: "answers", detail: "the webhook answers, and no node needs a profile." };
const SWITCHED_OFF: Proof = {
  verdict: "switched-off",
  detail:
    "the webhook is switched off, because it kept pods from running. pulumi up tests it and switches it on again.",
};
const NO_BINDINGS: Proof = {
  verdict: "no-bindings",
  detail:
    "the webhook is not registered for Bindings, which is where upstream's controller adds the profile, so new pods " +
    `on AppArmor nodes run unconfined. ${USE_BUILT_IN}`,
};

/** One attempt. A webhook that was registered a moment ago may need another. */
export async function proveInjection(cluster: Cluster, options: ProofOptions): Promise<Proof> {
  const { nodes, registration, asIfOn } = options;
  if (registration && isSwitchedOff(registration) && !asIfOn) return SWITCHED_OFF;
  const node = nodes.find(({ spec }) => !spec?.taints?.length) ?? nodes[0];
  const builtIn = registration !== undefined && isBuiltIn(registration);
  let proof = NO_NAMESPACE;
  for (const namespace of options.namespaces.slice(0, MOST_NAMESPACES)) {
    const probe = { ...options, cluster, namespace, node, builtIn };
    const created = await tryCreation(cluster, podOf(probe));
    if (typeof created !== "string") return judge(probe, created);
    if (await isAdmittedUnchanged(probe)) {
      return { verdict: "blocks", detail: `the cluster refuses a pod once the webhook has changed it: ${created}.` };
    }
    proof = refusedDryRun(created);
  }
  return proof;
}

interface Probe extends ProofOptions {
  cluster: Cluster;
  namespace: string;
  /** Where the pod is bound, if any node has AppArmor. */
  node?: Node;
  builtIn: boolean;
}

function podOf({ namespace, image, node }: Probe, differences?: ProbeOptions): Pod {
  const tolerations = node?.spec?.taints?.map(({ key }) => ({ key, operator: "Exists" }));
  const placement = node && { nodeSelector: { [ENFORCER_LABEL]: "apparmor" }, tolerations };
  return probePod(namespace, { image, ...differences, spec: { ...placement, ...differences?.spec } });
}

/** Tries the same pod with a profile of its own, which the built-in controller leaves alone. */
async function isAdmittedUnchanged(probe: Probe): Promise<boolean> {
  const pod = podOf(probe, { securityContext: { appArmorProfile: { type: "RuntimeDefault" } } });
  return probe.builtIn && probe.node !== undefined && typeof (await tryCreation(probe.cluster, pod)) !== "string";
}

async function judge(probe: Probe, created: Pod): Promise<Proof> {
  if (carriesProfile(created)) return judgeBinding(probe);
  const outcome = created.metadata.annotations?.[PROBE_LABEL];
  if (outcome === undefined) return probe.builtIn ? silent(probe) : judgeUpstream(probe);
  const detail = `the controller gives a dry-run pod for AppArmor nodes no profile (${outcome}); see its log.`;
  return probe.node ? { verdict: "bare", detail } : ANSWERS;
}

/** Upstream's controller acts only once a pod has a node, and learns of each node apart. */
async function judgeUpstream(probe: Probe): Promise<Proof> {
  const { cluster, nodes, node, registration } = probe;
  const step = Math.ceil(nodes.length / MOST_NODES);
  const names = nodes.filter((_, index) => index % step === 0).map(({ metadata }) => metadata.name);
  const bare: string[] = [];
  for (const nodeName of names.length > 0 ? names : ["no-such-node"]) {
    const pod = await tryCreation(cluster, podOf(probe, { spec: { nodeName } }));
    if (typeof pod === "string") return refusedDryRun(pod);
    if (carriesProfile(pod)) continue;
    if (pod.metadata.annotations?.["kubearmor-policy"] === undefined) return silent(probe);
    bare.push(nodeName);
  }
  if (!node) return ANSWERS;
  if (registration && !seesBindings(registration)) return NO_BINDINGS;
  const detail = `a dry-run pod on node ${listSome(bare)} gets no profile. Restart KubeArmor's controller, which then reads the nodes afresh.`;
  return bare.length > 0 ? { verdict: "bare", detail } : judgeBinding(probe);
}

async function judgeBinding(probe: Probe): Promise<Proof> {
  if (probe.readOnly || !probe.node) return INJECTS;
  const result = await tryBinding(probe.cluster, podOf(probe), probe.node.metadata.name);
  if (result.verdict !== "refused" || !isOurRefusal(result.message)) return INJECTS;
  const wayOut = probe.builtIn ? "" : ` ${USE_BUILT_IN}`;
  return { verdict: "blocks", detail: `a pod cannot be bound to an AppArmor node: ${result.message}.${wayOut}` };
}

async function silent({ cluster, registration, node }: Probe): Promise<Proof> {
  const cause = await explainSilence(cluster, registration, UNREACHABLE);
  const effect = node ? "may wait for it and then start unconfined" : "may wait for it";
  return { verdict: "silent", detail: `the webhook does not answer a dry run, so new pods ${effect}. ${cause}` };
}
