/** Host and network policies, one node at a time. No receipt tells of them, so a Ready agent that is heard stands in. */
import type { Session } from "../../../engine/live/context.ts";
import { DONE } from "../../../engine/record/record.ts";
import type { Step, StepFailure } from "../../../engine/steps.ts";
import { isBeingRemoved, isNodeUp } from "../../../fleet/node-states.ts";
import { isReady } from "../../../fleet/pod.ts";
import type { OpenFeeds } from "../../../kubearmor/feeds/listener.ts";
import { isAgent } from "../../../kubearmor/injection/fitness.ts";
import { type Alert, isDenial } from "../../../model/alert.ts";
import { coalesced } from "../../../model/async.ts";
import { RESOURCES } from "../../../model/cluster.ts";
import { parseWorkloadKey } from "../../../model/glob.ts";
import type { Node, Pod } from "../../../model/kubernetes.ts";
import { listSome } from "../../../model/wording.ts";
import { isAccepted } from "../../trial/findings.ts";
import { AlertFeeds } from "../alert-feeds.ts";
import { idOf } from "../names.ts";
import type { SharedSetting } from "../setting.ts";
import { actOf, objectionTo } from "./alerts.ts";
import { nodeKey, type NodeRestrictions } from "./change.ts";
import { NodeCopies } from "./objects.ts";

export const NODE_LANE = "nodes";

/** What the steps of one run share. Those that start together write together. */
export class NodeEnforcement {
  readonly setting: SharedSetting;
  readonly nodes: NodeRestrictions;
  readonly feeds: AlertFeeds;
  /** The nodes that have the new rules, or are about to. */
  readonly reached = new Set<string>();
  readonly denials = new Map<string, StepFailure>();
  #hasNews = false;
  readonly write: () => Promise<void>;

  constructor(setting: SharedSetting, nodes: NodeRestrictions, openFeeds: OpenFeeds) {
    const { session } = setting;
    this.setting = setting;
    this.nodes = nodes;
    this.feeds = new AlertFeeds(session, openFeeds, {
      onAlert: (alert) => this.#hear(alert),
      onLink: () => (this.#hasNews = true),
      onThrottled: ({ pod, detail }) => pod === undefined && session.progress.say(`${detail} A denial may go unheard.`),
    });
    const endings = new Map(session.record.endings.map(({ workload, outcome }) => [workload, outcome]));
    for (const [key, outcome] of endings) {
      const { name } = parseWorkloadKey(key);
      if (key === nodeKey(name) && (outcome === DONE || outcome === "planned")) this.reached.add(name);
    }
    const copies = new NodeCopies(session.cluster, idOf(session.name), nodes);
    this.write = coalesced(async () => {
      const reached = new Set(this.reached);
      if (setting.suspension()) return;
      await copies.write(reached);
      await copies.supersede(reached);
    });
  }

  /** A denial, a lost feed and a suspension are rare, so each has every node looked at. */
  takeNews(): Iterable<string> {
    const hasNews = this.#hasNews || this.setting.suspension() !== undefined;
    this.#hasNews = false;
    return hasNews ? this.reached : [];
  }

  /** After a revert: waits for the nodes that stopped answering, and says how it stands with them. */
  async awaitReturn(): Promise<string | undefined> {
    const { session, timeout } = this.setting;
    const { clock, fleet, progress, stops, waiters } = session;
    const isAway = (node: string): boolean =>
      fleet.node(node) !== undefined && (!isNodeUp(fleet, node) || this.nodes.agents.agentState(node) !== "up");
    const deadline = clock.now() + timeout;
    const away = await waiters.until((wait) => {
      const awaited = [...this.reached].filter(isAway);
      if (awaited.length === 0 || wait.now >= deadline || stops.isUrgent) return awaited;
      progress.waitFor(`${listSome(awaited)} to answer again`);
      wait.until(deadline);
      return undefined;
    });
    if (this.reached.size === 0) return undefined;
    if (away.length === 0) return `The new rules are taken off ${listSome([...this.reached])}, whose agents are Ready.`;
    return (
      `The new rules are deleted, but that reaches a node only through its agent, and ${listSome(away, 10)} does not ` +
      "answer. Reboot or replace it; its agent then starts with the old rules."
    );
  }

  #hear(alert: Alert): void {
    const act = isDenial(alert) && this.reached.has(alert.node) ? actOf(alert) : undefined;
    const objection = act && !this.denials.has(act.node) && objectionTo(act, this.nodes, this.setting.accept);
    if (!act || !objection) return;
    const detail = `Node ${act.node} was denied ${objection.what}. ${objection.wayOn}`;
    this.denials.set(act.node, { reason: "denied", detail });
    this.#hasNews = true;
    this.setting.session.waiters.wake();
  }
}

export class NodeStep implements Step {
  readonly key: string;
  readonly node: string;
  readonly lane = NODE_LANE;
  readonly #enforcement: NodeEnforcement;
  readonly #session: Session;
  #wasDown = false;

  constructor(enforcement: NodeEnforcement, node: string) {
    this.key = nodeKey(node);
    this.node = node;
    this.#enforcement = enforcement;
    this.#session = enforcement.setting.session;
  }

  watches(pod: Pod): boolean {
    return pod.spec.nodeName === this.node && !isAgent(pod);
  }

  begin(): void {
    this.#wasDown = !this.#enforcement.reached.has(this.node) && !isNodeUp(this.#session.fleet, this.node);
  }

  async apply(): Promise<void> {
    const { feeds, reached, write } = this.#enforcement;
    if (this.#wasDown) return;
    await feeds.listen(this.node);
    reached.add(this.node);
    await write();
  }

  awaits(): string | undefined {
    const { feeds, nodes, setting } = this.#enforcement;
    if (nodes.agents.agentState(this.node) !== "up") return `KubeArmor's agent to be Ready on ${this.node}`;
    void feeds.listen(this.node);
    const cause = feeds.whyUnheard(this.node);
    if (cause === undefined || isAccepted(setting.accept, { workload: this.key })) return undefined;
    return `the alerts of node ${this.node} (${cause}; to go on without them, add "${this.key}" to rollout.accept)`;
  }

  /** A watch can die silently, and so can a node. */
  async awaitsAfresh(): Promise<string | undefined> {
    const node = await this.#session.cluster.get<Node>(RESOURCES.Node, { name: this.node });
    return node && !isReady(node) ? `node ${this.node} to be Ready` : undefined;
  }

  failure(): StepFailure | undefined {
    const { denials, setting } = this.#enforcement;
    const found = setting.suspension() ?? denials.get(this.node);
    const node = this.#session.fleet.node(this.node);
    if (found ?? (node && isReady(node))) return found;
    if (node && !this.#wasDown && !isBeingRemoved(node))
      return { reason: "node-lost", detail: `Node ${this.node} stopped answering under the new rules.` };
    const detail = `Node ${this.node} was down already, or has been taken away, and so shows nothing.`;
    return { reason: "node-left", detail, excused: true };
  }

  undo(): Promise<string> {
    return this.#enforcement.setting.revert();
  }
}
