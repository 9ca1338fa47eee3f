/** The proof that KubeArmor's webhook works, for the install, for a run's preflight and for `coverage`. */
import type { Cluster } from "../../model/cluster.ts";
import type { Node, Pod } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL, PROBE_LABEL } from "../../model/names.ts";
import { listSome } from "../../model/wording.ts";
import { probePod, tryBinding, tryCreation, type ProbeOptions } from "../../restart/injectors/admission-path.ts";
import { isSwitchedOff, seesBindings } from "../../restart/injectors/registration.ts";
import { explainSilence } from "../../restart/injectors/silence.ts";
import { carriesProfile } from "./confinement.ts";
import { isBuiltIn } from "../../model/installation.ts";
import { isOurRefusal } from "../../rules/kubearmor/refused-binding.ts";
import type { Proof, ProofOptions } from "../../restart/injectors/proof.ts";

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
  const { registration, asIfOn } = options;
  if (registration && isSwitchedOff(registration) && !asIfOn) return SWITCHED_OFF;
  let detail = "no namespace is injected yet.";
  for (const namespace of options.namespaces.slice(0, MOST_NAMESPACES)) {
    const probe = new Probe(cluster, namespace, options);
    const created = await probe.create();
    if (typeof created !== "string") return probe.judge(created);
    if (await probe.isRefusedForItsProfile()) {
      return { verdict: "blocks", detail: `the cluster refuses a pod once the webhook has changed it: ${created}.` };
    }
    detail = `the cluster refuses a dry-run pod: ${created}.`;
  }
  return { verdict: "untested", detail };
}

class Probe {
  readonly #cluster: Cluster;
  readonly #namespace: string;
  readonly #options: ProofOptions;
  /** Where the pod is bound, if any node has AppArmor. */
  readonly #node: Node | undefined;
  readonly #isBuiltIn: boolean;

  constructor(cluster: Cluster, namespace: string, options: ProofOptions) {
    const { nodes, registration } = options;
    this.#cluster = cluster;
    this.#namespace = namespace;
    this.#options = options;
    this.#node = nodes.find(({ spec }) => !spec?.taints?.length) ?? nodes[0];
    this.#isBuiltIn = registration !== undefined && isBuiltIn(registration);
  }

  create(differences?: ProbeOptions): Promise<Pod | string> {
    return tryCreation(this.#cluster, this.#pod(differences));
  }

  /** The same pod with a profile of its own, which the webhook leaves alone, is admitted. */
  async isRefusedForItsProfile(): Promise<boolean> {
    if (!this.#isBuiltIn || !this.#node) return false;
    return (
      typeof (await this.create({ securityContext: { appArmorProfile: { type: "RuntimeDefault" } } })) !== "string"
    );
  }

  async judge(created: Pod): Promise<Proof> {
    if (carriesProfile(created)) return this.#bind();
    const outcome = created.metadata.annotations?.[PROBE_LABEL];
    if (outcome === undefined) return this.#isBuiltIn ? this.#silent() : this.#judgeUpstream();
    if (!this.#node) return ANSWERS;
    return {
      verdict: "bare",
      detail: `the controller gives a dry-run pod for AppArmor nodes no profile (${outcome}); see its log.`,
    };
  }

  /** Upstream's controller acts only once a pod has a node, and learns of each node apart. */
  async #judgeUpstream(): Promise<Proof> {
    const { nodes, registration } = this.#options;
    const step = Math.ceil(nodes.length / MOST_NODES);
    const names = nodes.filter((_, index) => index % step === 0).map(({ metadata }) => metadata.name);
    const bare: string[] = [];
    for (const nodeName of names.length > 0 ? names : ["no-such-node"]) {
      const pod = await this.create({ spec: { nodeName } });
      if (typeof pod === "string") return { verdict: "untested", detail: `the cluster refuses a dry-run pod: ${pod}.` };
      if (carriesProfile(pod)) continue;
      if (pod.metadata.annotations?.["kubearmor-policy"] === undefined) return this.#silent();
      bare.push(nodeName);
    }
    if (!this.#node) return ANSWERS;
    if (registration && !seesBindings(registration)) return NO_BINDINGS;
    if (bare.length === 0) return this.#bind();
    return {
      verdict: "bare",
      detail: `a dry-run pod on node ${listSome(bare)} gets no profile. Restart KubeArmor's controller, which then reads the nodes afresh.`,
    };
  }

  async #bind(): Promise<Proof> {
    if (this.#options.readOnly || !this.#node) return INJECTS;
    const result = await tryBinding(this.#cluster, this.#pod(), this.#node.metadata.name);
    if (result.verdict !== "refused" || !isOurRefusal(result.message)) return INJECTS;
    const wayOut = this.#isBuiltIn ? "" : ` ${USE_BUILT_IN}`;
    return { verdict: "blocks", detail: `a pod cannot be bound to an AppArmor node: ${result.message}.${wayOut}` };
  }

  async #silent(): Promise<Proof> {
    const cause = await explainSilence(this.#cluster, this.#options.registration, UNREACHABLE);
    const effect = this.#node ? "may wait for it and then start unconfined" : "may wait for it";
    return { verdict: "silent", detail: `the webhook does not answer a dry run, so new pods ${effect}. ${cause}` };
  }

  #pod(differences?: ProbeOptions): Pod {
    const tolerations = this.#node?.spec?.taints?.map(({ key }) => ({ key, operator: "Exists" }));
    const placement = this.#node && { nodeSelector: { [ENFORCER_LABEL]: "apparmor" }, tolerations };
    const spec = { ...placement, ...differences?.spec };
    return probePod(this.#namespace, { image: this.#options.image, ...differences, spec });
  }
}
