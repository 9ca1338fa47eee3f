/** Arranges that some pods are heard, and tells for what time each is proved to have been. */
import type { KernelAudit } from "../../kubearmor/feeds/listener.ts";
import { carriesProfile } from "../../kubearmor/injection/confinement.ts";
import type { Alert } from "../../model/alert.ts";
import { cached } from "../../model/cached.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { VISIBILITY_ANNOTATION } from "../../model/security-policy/namespace-settings.ts";
import { listSome } from "../../model/wording.ts";
import { copiesGlob } from "./audit-copy.ts";
import { type Audits, writeAll } from "./audits.ts";
import type { Subject } from "./census.ts";
import type { Hearing } from "./channel.ts";
import { type Link, Links } from "./links.ts";
import { type KernelKind, type Needs, needsOf } from "./needs.ts";
import type { Pods } from "./pods.ts";
import { ProbeRunner } from "./probe-runner.ts";
import type { TrialSetting } from "./setting.ts";

/** A pod may act before its node is known here, so nodes that have none yet are listened to as well. */
const MOST_SPARE_NODES = 100;
/** Logs have all that a node's pods do, and go through the API server. Only an Allow list is worth that everywhere. */
const MOST_NODES_FOR_SCRIPTS = 25;
/** Past this many of its workloads, the kernel audits a whole namespace. */
const MOST_SELECTORS = 10;

export interface Target {
  pod: Pod;
  needs: Needs;
}

export const isAudible = ({ needs }: Target): boolean => needs.kernel || needs.agent.length > 0;

const nodeOf = ({ pod }: Target): string => pod.spec.nodeName ?? "";
const namespaceOf = ({ pod }: Target): string => pod.metadata.namespace ?? "";
const kindsOf = (some: { needs: Needs }[]): string[] => [...new Set(some.flatMap(({ needs }) => needs.agent))];

export class Listening {
  readonly #setting: TrialSetting;
  readonly #audits: Audits;
  readonly #pods: Pods;
  readonly #links: Links;
  readonly #probes: ProbeRunner;
  /** By namespace, and then by labels as text. It only grows, since each change connects anew. */
  readonly #everything = new Map<string, Map<string, Set<KernelKind>>>();
  readonly #forScripts = new Set<string>();
  #nodes: string[] = [];

  constructor(setting: TrialSetting, audits: Audits, pods: Pods) {
    this.#setting = setting;
    this.#audits = audits;
    this.#pods = pods;
    this.#links = new Links(setting);
    this.#probes = new ProbeRunner(setting, audits, pods);
  }

  /** Whether the kernel's feed tells of the pod. */
  hasKernel(pod: Pod): boolean {
    return this.#links.hasKernel(pod.spec.nodeName) && carriesProfile(pod) && !this.#links.isUnaudited(pod);
  }

  targetOf(pod: Pod): Target {
    const { reach } = this.#setting;
    const enforcer = reach.nodes.enforcerOf(pod.spec.nodeName);
    return { pod, needs: needsOf(reach.ofPod(pod), { enforcer, hasKernel: this.hasKernel(pod) }) };
  }

  /** Writes only what is missing, so it may be called again and again. */
  async arrange(subjects: Subject[], targets: Target[]): Promise<void> {
    const { fleet, reach } = this.#setting;
    const byNode = Map.groupBy(targets, nodeOf);
    const enforcing = [...fleet.all("Node")]
      .map(({ metadata }) => metadata.name)
      .filter((node) => reach.nodes.enforcingOn(node));
    this.#nodes = [...byNode.keys(), ...enforcing.filter((node) => !byNode.has(node)).slice(0, MOST_SPARE_NODES)];
    const hasKernel = enforcing.every((node) => this.#links.hasKernel(node));
    const expected = subjects
      .filter(({ pods, needsStart }) => needsStart || pods.length === 0)
      .map(({ namespace, restrictions }) => ({ namespace, needs: needsOf(restrictions, { hasKernel }) }));
    const present = targets.map((target) => ({ ...target, namespace: namespaceOf(target) }));

    await this.#audits.write();
    const byNamespace = Map.groupBy([...present, ...expected], ({ namespace }) => namespace);
    await writeAll([...byNamespace], ([namespace, some]) => this.#audits.widen(namespace, kindsOf(some)));
    await this.#links.open((alert) => this.#hear(alert));
    this.#links.forgetGone((namespace, name) => this.#pods.find(namespace, name) !== undefined);
    const audit = this.#kernelAudit(subjects);
    const expectsList = expected.some(({ needs }) => needs.logs === "list");
    for (const node of this.#nodes)
      this.#links.listen(node, expectsList || this.#wantsLogs(node, byNode.get(node)), audit);

    const probed = [...byNode].filter(
      ([node, some]) => reach.nodes.agentState(node) === "up" && kindsOf(some).length > 0,
    );
    const wanted = probed.map(
      ([node, some]) => [node, { kinds: kindsOf(some), namespaces: some.map(namespaceOf) }] as const,
    );
    await this.#probes.arrange(new Map(wanted));
  }

  /** Takes note of how the nodes stand now. Where no probe can run, a Ready agent's open connection must do. */
  look(): void {
    const { clock, reach } = this.#setting;
    for (const node of this.#nodes) {
      const link = this.#links.of(node);
      if (reach.nodes.agentState(node) !== "up")
        for (const channel of [link?.agent, link?.kernel]) channel?.lose(clock.now());
      else if (this.#probes.obstacleOn(node) !== undefined) link?.agent.sign(clock.now());
    }
  }

  /** An alert of this node was dropped. */
  lose(node: string): void {
    const link = this.#links.of(node);
    for (const channel of [link?.agent, link?.kernel]) channel?.lose(this.#setting.clock.now());
  }

  hearingOf(target: Target): Hearing | undefined {
    const { pod, needs } = target;
    const link = this.#links.of(nodeOf(target));
    const byAgent = needs.agent.length > 0;
    if (!link || (needs.kernel && !link.kernel) || (needs.logs === "list" && !link.hasLogs)) return undefined;
    const parts = [...(byAgent ? [link.agent] : []), ...(needs.kernel && link.kernel ? [link.kernel] : [])];
    const throttled = (byAgent && this.#links.throttlingOf(pod)?.until) || -Infinity;
    const ready = Math.max(this.#audits.since, this.#audits.visibleSince(namespaceOf(target), needs.agent), throttled);
    const hearings = parts.map(({ hearing }) => hearing);
    return {
      open: Math.max(ready, ...hearings.map(({ open }) => open)),
      since: Math.max(ready, ...hearings.map(({ since }) => since)),
      until: Math.min(...hearings.map(({ until }) => until)),
    };
  }

  /** What keeps the pod from being heard just now, in a sentence. */
  whyUnheard(target: Target): string | undefined {
    const node = nodeOf(target);
    const link = this.#links.of(node);
    if (this.#setting.reach.nodes.agentState(node) !== "up") return `The agent on node ${node} is not Ready.`;
    if (!link || this.#audits.since === Infinity) return "The trial's policies have yet to be written.";
    return (
      (target.needs.kernel ? this.#whyKernelUnheard(node, link) : undefined) ??
      (target.needs.agent.length > 0 ? this.#whyAgentUnheard(target, link) : undefined)
    );
  }

  /** How what is heard of the pod falls short, though it holds nothing up. */
  caveatsOf(target: Target): { reason: "unproved" | "unauditable"; cause: string }[] {
    const node = nodeOf(target);
    const obstacle = target.needs.agent.length > 0 ? this.#probes.obstacleOn(node) : undefined;
    const missesScripts = target.needs.logs === "scripts" && this.#links.of(node)?.hasLogs === false;
    const unproved = `No probe could run (${obstacle}), so nothing proves that its agent reports; see rollout.probe.`;
    const scripts = `Without the kernel's feed, scripts are heard on only ${MOST_NODES_FOR_SCRIPTS} nodes.`;
    return [
      ...(obstacle === undefined ? [] : [{ reason: "unproved" as const, cause: unproved }]),
      ...(missesScripts ? [{ reason: "unauditable" as const, cause: scripts }] : []),
    ];
  }

  close(): void {
    this.#links.close();
    this.#audits.close();
  }

  #whyKernelUnheard(node: string, { kernel }: Link): string | undefined {
    const isSilent = !kernel || kernel.isSilent(this.#setting.clock.now());
    return (
      kernel?.failure?.cause ?? (isSilent ? `The kernel's feed of node ${node} is silent, or loses events.` : undefined)
    );
  }

  #whyAgentUnheard(target: Target, { agent }: Link): string | undefined {
    const now = this.#setting.clock.now();
    const namespace = namespaceOf(target);
    const lacking = target.needs.agent.filter((kind) => this.#audits.visibleSince(namespace, [kind]) === Infinity);
    const throttling = this.#links.throttlingOf(target.pod);
    if (agent.failure) return agent.failure.cause;
    if (lacking.length > 0)
      return `The annotation ${VISIBILITY_ANNOTATION} of its namespace lacks ${listSome(lacking)}.`;
    if (agent.isSilent(now)) return `The agent on node ${nodeOf(target)} raises no alert for the trial's probe.`;
    return throttling && throttling.until > agent.hearing.until ? throttling.cause : undefined;
  }

  #hear(alert: Alert): void {
    const isRound = !alert.kernel && this.#probes.hear(alert);
    if (isRound) this.#links.of(alert.node)?.agent.sign(this.#setting.clock.now());
    else this.#pods.take(alert);
  }

  #wantsLogs(node: string, targets: Target[] = []): boolean {
    const wanted = new Set(targets.map(({ needs }) => needs.logs));
    if (wanted.has("scripts") && this.#forScripts.size < MOST_NODES_FOR_SCRIPTS) this.#forScripts.add(node);
    return wanted.has("list") || this.#forScripts.has(node);
  }

  #kernelAudit(subjects: Subject[]): KernelAudit {
    for (const { namespace, labels, restrictions } of subjects) {
      for (const kind of needsOf(restrictions, { enforcer: "apparmor", hasKernel: true }).everything) {
        const byLabels = cached(this.#everything, namespace, () => new Map<string, Set<KernelKind>>());
        cached(byLabels, JSON.stringify(labels), () => new Set<KernelKind>()).add(kind);
      }
    }
    const everything = [...this.#everything].flatMap(([namespace, byLabels]) =>
      byLabels.size > MOST_SELECTORS
        ? [{ namespace, kinds: [...new Set([...byLabels.values()].flatMap((kinds) => [...kinds]))] }]
        : [...byLabels].map(([labels, kinds]) => ({
            namespace,
            labels: JSON.parse(labels) as Subject["labels"],
            kinds: [...kinds],
          })),
    );
    return { policies: [copiesGlob(this.#setting.id)], everything };
  }
}
