/** Whether the rules that a node had under its old agent have landed under the new one. */
import { isDeepStrictEqual } from "node:util";
import type { Fleet } from "../../fleet/fleet.ts";
import { isLive } from "../../fleet/pod.ts";
import { enforcerState, isEnforcing, kernelReport, nodeFault, podKey } from "../../model/enforcer.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { policyKey } from "../../model/receipt.ts";
import { listPolicies } from "../install/installed.ts";
import { unloadsProfiles } from "./agents.ts";
import type { Target } from "./plan.ts";
import type { Setting } from "./setting.ts";

/** What a node enforced with before its step. */
export interface Enforcement {
  enforcer?: string;
  /** The `podKey` of each pod that had lost its profile already. Absent if that cannot be known. */
  lost?: string[];
}

export function enforcementOn({ agents, session }: Setting, node: string): Enforcement {
  const old = agents.agentOn(node);
  // Such an agent may yet take profiles away, after its last report.
  const lost = old && unloadsProfiles(old) ? undefined : kernelReport(session.fleet.node(node))?.lost;
  return { enforcer: agents.enforcerOf(node), lost };
}

/** A sentence, if the node has said that it protects less than it did. */
export function lossOn(
  { session: { fleet } }: Setting,
  { node: name, pool }: Target,
  before: Enforcement,
): string | undefined {
  const node = fleet.node(name);
  const { enforcer, pending = true } = enforcerState(node) ?? {};
  if (!pending && isEnforcing(before.enforcer) && !isEnforcing(enforcer)) {
    const fault = nodeFault(node);
    return `The node enforced with ${before.enforcer}, and now enforces nothing${fault ? `: ${fault}` : ""}.`;
  }
  if (unloadsProfiles(pool.template) || !before.lost) return undefined;
  const pod = newlyLost(fleet, name, before.lost);
  return pod && `Pod ${pod.metadata.namespace}/${pod.metadata.name} has lost its AppArmor profile.`;
}

function newlyLost(fleet: Fleet, node: string, before: string[]): Pod | undefined {
  const lost = kernelReport(fleet.node(node))?.lost.filter((key) => !before.includes(key)) ?? [];
  return lost.length > 0 ? fleet.podsOn(node).find(({ metadata }) => lost.includes(podKey(metadata.uid))) : undefined;
}

/** Whether the node's sidecar has not reported for long, or not on the profile of this pod. */
export function owesReceipt({ receipts }: Setting, node: string, pod?: Pod): boolean {
  if (!receipts.writesReceipts(node)) return false;
  return pod ? pod.spec.containers.some((each) => receipts.rulesOf(pod, each).state === "awaited") : !receipts.of(node);
}

/** The rules of one node's running pods, as its receipt had them before the step. A later process knows none of them. */
export class RulesBefore {
  readonly #setting: Setting;
  readonly #node: string;
  #rules: { pod: Pod; container: Pod["spec"]["containers"][number]; policies: ReadonlySet<string> }[] = [];
  /** The names of the policies that are known to be in the cluster still, by `policyKey`. */
  #standing = new Map<string, string>();

  constructor(setting: Setting, node: string) {
    this.#setting = setting;
    this.#node = node;
  }

  take(): void {
    const { session, receipts } = this.#setting;
    this.#rules = session.fleet.podsOn(this.#node).flatMap((pod) =>
      pod.spec.containers.flatMap((container) => {
        const rules = receipts.rulesOf(pod, container);
        return rules.state === "loaded" && rules.policies.size > 0
          ? [{ pod, container, policies: rules.policies }]
          : [];
      }),
    );
  }

  /** A policy that the new receipt lacks may have been changed or deleted meanwhile, which only a fresh read tells. */
  async checkMissing(): Promise<void> {
    if (this.#missing().length === 0) return;
    const policies = await listPolicies(this.#setting.session.cluster);
    this.#standing = new Map(policies.map(({ metadata }) => [policyKey(metadata), metadata.name]));
  }

  /** `pods` are those that ran there before the step. */
  awaits(pods: Pod[]): string | undefined {
    if (owesReceipt(this.#setting, this.#node)) return "its receipt";
    const awaited = pods.find((pod) => owesReceipt(this.#setting, this.#node, pod));
    if (awaited) return `its receipt to have the profile of pod ${awaited.metadata.namespace}/${awaited.metadata.name}`;
    const key = this.#standing.size > 0 ? this.#missing().find((each) => this.#standing.has(each)) : undefined;
    return key && `its receipt to have the policy ${this.#standing.get(key)} again`;
  }

  #missing(): string[] {
    const { session, receipts } = this.#setting;
    return this.#rules.flatMap(({ pod, container, policies }) => {
      const now = session.fleet.get("Pod", pod.metadata.uid);
      const isSame = now && isLive(now) && isDeepStrictEqual(now.metadata.labels, pod.metadata.labels);
      const rules = isSame ? receipts.rulesOf(now, container) : undefined;
      return rules?.state === "loaded" ? [...policies].filter((key) => !rules.policies.has(key)) : [];
    });
  }
}
