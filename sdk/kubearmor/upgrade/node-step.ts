/** One node's upgrade. */
import type { Step, StepFailure } from "../../engine/steps.ts";
import { predates } from "../../fleet/health/baseline.ts";
import { betweenCrashes } from "../../fleet/health/symptoms.ts";
import { isLeaving, isNodeUp, isUnsteady } from "../../fleet/node-states.ts";
import { conditionOf, isReady } from "../../fleet/pod.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { podKey } from "../../model/enforcer.ts";
import type { Node, Pod } from "../../model/kubernetes.ts";
import { PREFLIGHT_LABEL } from "../../model/names.ts";
import { isAgent } from "../injection/fitness.ts";
import type { Verdict } from "../install/verify/judge.ts";
import { AgentWatch, type Standing } from "./agent-watch.ts";
import { isOld } from "./agents.ts";
import type { Memo } from "./memo.ts";
import { keyOf, type Target } from "./plan.ts";
import { NOTHING_TO_SHOW, type Prove, proveOn } from "./proof.ts";
import type { Pulls } from "./pulls.ts";
import { replaceAgent, whyNoPlace } from "./replace.ts";
import { enforcementOn, lossOn, owesReceipt, RulesBefore } from "./rules.ts";
import type { Setting } from "./setting.ts";

/** What a step needs of the upgrade as a whole. */
export interface Upgrade extends Setting {
  pulls: Pulls;
  /** It only takes up the few nodes that an earlier run left. */
  isEstablished: boolean;
  /** Absent if the canaries need show no denial. */
  prove?: Prove;
  /** A sentence, if so many upgraded nodes like this one have stopped answering that it is no accident. */
  lossOfNodes(step: NodeStep): string | undefined;
  agentsAfresh(): Promise<string | undefined>;
  revert(): Promise<string>;
}

const isApplication = (pod: Pod): boolean => !isAgent(pod) && !pod.metadata.labels?.[PREFLIGHT_LABEL];

export class NodeStep implements Step, Target {
  readonly key: string;
  readonly node: string;
  readonly lane: string;
  readonly pool: Target["pool"];
  readonly group: string;
  /** A canary must also show a denial. */
  isCanary = false;
  /** Why it neither passed nor blames the release, in this part of the run. */
  excuse?: StepFailure;
  readonly #upgrade: Upgrade;
  readonly #rules: RulesBefore;
  #watch: AgentWatch;
  #memo: Memo;
  /** What `prepare`, `begin` or `finish` found. */
  #found?: StepFailure;
  #owes: "nothing" | "rules" | "denial" = "nothing";
  #isPrepared = false;

  constructor(upgrade: Upgrade, target: Target, memo?: Memo) {
    ({ node: this.node, pool: this.pool, group: this.group } = target);
    this.key = keyOf(upgrade.request.namespace, this.node);
    this.lane = this.pool.name;
    this.#upgrade = upgrade;
    this.#memo = memo ?? { pool: this.lane, group: this.group };
    this.#watch = new AgentWatch(upgrade, target, memo?.ready);
    this.#rules = new RulesBefore(upgrade, this.node);
  }

  memo(): Memo {
    return { ...this.#memo, ready: this.#watch.ready };
  }

  watches(pod: Pod): boolean {
    return (
      pod.spec.nodeName === this.node && isApplication(pod) && !this.#memo.ailing?.includes(podKey(pod.metadata.uid))
    );
  }

  async prepare(): Promise<void> {
    const { pulls, session } = this.#upgrade;
    if (this.#isPrepared || !this.#oldAgent() || this.#obstacle()) return;
    const pull = await pulls.take(this);
    if (pull.outcome === "stopped") return;
    if ("detail" in pull && !(pull.outcome === "unknown" && pulls.workedLike(this))) {
      this.#found = { reason: "cannot-pull", detail: `${pull.detail} Its agent was not stopped.` };
    } else if (this.isCanary) {
      await this.#proveBeforehand();
    }
    this.#isPrepared = !session.stops.current;
  }

  /** A proof that fails afterwards blames the release only if it passed under the old agent. */
  async #proveBeforehand(): Promise<void> {
    const { agents, prove, session } = this.#upgrade;
    const isStopped = (): boolean => session.stops.current !== undefined;
    const before = agents.works(this.node, session.serverNow()) ? await this.#prove(isStopped) : undefined;
    this.#memo.unproved = prove && before?.outcome !== "passed";
  }

  begin(): void {
    const { agents, session } = this.#upgrade;
    this.#found ??= this.#obstacle();
    if (this.#found) return;
    this.#owes = "rules";
    this.#watch.restart();
    // After a kill, the old agent may be gone, and what it left is no baseline.
    if (this.#memo.at !== undefined && !this.#oldAgent()) return;
    const at = session.serverNow();
    const hasOld = this.#oldAgent() !== undefined;
    const { broken, unreported } = hasOld
      ? { broken: !agents.works(this.node, at), unreported: owesReceipt(this.#upgrade, this.node) }
      : this.#memo;
    const isAiling = (pod: Pod): boolean =>
      !isReady(pod) ||
      betweenCrashes(pod, at) !== undefined ||
      (hasOld && !broken && !unreported && owesReceipt(this.#upgrade, this.node, pod));
    const ailing = session.fleet.podsOn(this.node).filter((pod) => isApplication(pod) && isAiling(pod));
    this.#memo = {
      ...this.#memo,
      ...enforcementOn(this.#upgrade, this.node),
      at,
      broken,
      unreported,
      ailing: ailing.map(({ metadata }) => podKey(metadata.uid)),
    };
    this.#rules.take();
  }

  async apply(): Promise<void> {
    const { agents, session, timeout } = this.#upgrade;
    if (this.#found) return;
    await replaceAgent(session, agents, {
      node: this.node,
      goes: (agent) => isOld(agent, this.pool),
      since: this.#memo.at ?? 0,
      deadline: session.clock.now() + timeout,
      isOver: () => this.#hasEnded(),
    });
  }

  /** Rules that outlived the old agent prove nothing of the new one, so a canary shows a denial under a fresh policy. */
  async finish(): Promise<void> {
    await this.#rules.checkMissing();
    if (!this.isCanary || !this.#upgrade.prove) return;
    this.#owes = "denial";
    const after = await this.#prove(() => this.#upgrade.session.stops.isUrgent || this.#hasEnded());
    if (after?.outcome === "passed") {
      this.#owes = "rules";
      if (after !== NOTHING_TO_SHOW) this.#upgrade.session.progress.say(`Node ${this.node} showed a denial.`);
    } else if (after) {
      const detail = `Node ${this.node} showed no denial under a fresh policy. ${after.detail}`;
      this.#found = { reason: "not-denied", detail };
    }
  }

  awaits(): string | undefined {
    const { awaits, failure } = this.#standing();
    if (awaits ?? failure) return awaits ?? `a verdict on node ${this.node}`;
    return this.#owes === "denial" ? `a denial on node ${this.node}` : undefined;
  }

  awaitsAfresh(): Promise<string | undefined> {
    return this.#upgrade.agentsAfresh();
  }

  failure(): StepFailure | undefined {
    return this.#standing().failure;
  }

  wakeAt(): number {
    return this.#standing().wakeAt;
  }

  /** The pods of a lost node may be seen to fail before the node is, so it is read afresh. */
  async weigh(failure: StepFailure): Promise<StepFailure> {
    const node = await this.#upgrade.session.cluster.get<Node>(RESOURCES.Node, { name: this.node });
    const excuse = this.#departure(failure, node) ?? this.#excuseFor(failure);
    const loss = this.#memo.silent ? this.#upgrade.lossOfNodes(this) : undefined;
    if (loss) return { reason: "nodes-lost", detail: loss };
    if (excuse) return (this.excuse = { ...excuse, excused: true });
    // The judge speaks of workloads, and not of nodes.
    return failure.pod
      ? { ...failure, detail: `Under the new agent on node ${this.node}: ${failure.detail}` }
      : failure;
  }

  undo(): Promise<string> {
    return this.#upgrade.revert();
  }

  #departure({ reason }: StepFailure, node: Node | undefined): StepFailure | undefined {
    const changedAt = Date.parse((node && conditionOf(node, "Ready")?.lastTransitionTime) ?? "");
    const hasFlapped = changedAt > (this.#memo.at ?? Infinity);
    if (node && !hasFlapped && !isUnsteady(node) && reason !== "node-left") return undefined;
    this.#memo.silent = hasFlapped && !node?.spec?.unschedulable;
    return {
      reason: "node-left",
      detail: `Node ${this.node} is or was down, or is being drained, and so shows nothing.`,
    };
  }

  #excuseFor(failure: StepFailure): StepFailure | undefined {
    const { unproved } = this.#memo;
    const { reason, detail } = failure;
    if (reason === "no-room" || (reason === "cannot-pull" && !this.#upgrade.pulls.isImageAtFault(this))) return failure;
    if (reason === "not-denied" && unproved)
      return { reason: "broken-before", detail: `${detail} It showed none under the old agent either.` };
    // An agent that works answers for the applications, whatever the old one did.
    const isOfApplications = failure.pod !== undefined && this.#watch.ready !== undefined;
    const earlier = isOfApplications ? undefined : this.#sameFaultBefore();
    return earlier === undefined ? undefined : { reason: "broken-before", detail: `${detail} ${earlier}` };
  }

  /** An old agent that ran, and only wrote no receipt, is no excuse for a new one that does not run. */
  #sameFaultBefore(): string | undefined {
    const { agents, session } = this.#upgrade;
    if (this.#memo.broken) return "The old agent was down too.";
    const isOnlySilent = this.#memo.unreported && agents.works(this.node, session.serverNow());
    return isOnlySilent ? "The old agent wrote no receipt either." : undefined;
  }

  #standing(): Standing {
    const { fleet } = this.#upgrade.session;
    const left = { failure: { reason: "node-left", detail: "" }, wakeAt: Infinity };
    if (this.#found) return { failure: this.#found, wakeAt: Infinity };
    if (!isNodeUp(fleet, this.node)) return left;
    // An earlier part of the run was killed before it stopped the old agent.
    if (this.#owes === "nothing" && this.#oldAgent())
      return { awaits: `node ${this.node} to have its turn`, wakeAt: Infinity };
    const standing = this.#watch.look(() => this.#rulesAwaited());
    if (standing.failure ?? standing.awaits) return standing;
    if (isLeaving(fleet, this.node)) return left;
    const loss = lossOn(this.#upgrade, this, this.#memo);
    return loss
      ? {
          ...standing,
          failure: { reason: "not-enforced", detail: `Under the new agent on node ${this.node}: ${loss}` },
        }
      : standing;
  }

  #rulesAwaited(): string | undefined {
    const { at = 0 } = this.#memo;
    const pods = this.#upgrade.session.fleet.podsOn(this.node);
    return this.#rules.awaits(pods.filter((pod) => this.watches(pod) && isReady(pod) && predates(pod, { at })));
  }

  #oldAgent(): Pod | undefined {
    const agent = this.#upgrade.agents.agentOn(this.node);
    return agent && isOld(agent, this.pool) ? agent : undefined;
  }

  /** Why its old agent must stay. */
  #obstacle(): StepFailure | undefined {
    const { fleet } = this.#upgrade.session;
    const [node, old] = [fleet.node(this.node), this.#oldAgent()];
    if (!node || !isReady(node)) return { reason: "node-left", detail: "" };
    const why = old && whyNoPlace(fleet, node, old, this.pool.template);
    return why
      ? {
          reason: "no-room",
          detail: `Node ${this.node} keeps its old agent, since the new one could not start there: ${why}.`,
        }
      : undefined;
  }

  #hasEnded(): boolean {
    return this.excuse !== undefined || Object.keys(this.#upgrade.session.record.view.failed).length > 0;
  }

  async #prove(isOver: () => boolean): Promise<Verdict | undefined> {
    const { prove, session } = this.#upgrade;
    return prove && proveOn(session, prove, this.node, isOver);
  }
}
