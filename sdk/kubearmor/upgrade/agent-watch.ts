/** Follows the new agent of one node: it must come up in time, enforce, and stay up. */
import type { StepFailure } from "../../engine/steps.ts";
import { followPod, readyTransition, type PodHistory } from "../../fleet/health/pod-history.ts";
import { conditionOf, isReady } from "../../fleet/pod.ts";
import { formatDuration, SECOND } from "../../model/duration.ts";
import { enforcerState } from "../../model/enforcer.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { excerpt } from "../../model/wording.ts";
import { isOld } from "./agents.ts";
import type { Memo } from "./memo.ts";
import type { Target } from "./plan.ts";
import type { Setting } from "./setting.ts";

export interface Standing {
  failure?: StepFailure;
  awaits?: string;
  wakeAt: number;
}

export class AgentWatch {
  readonly #setting: Setting;
  readonly #target: Target;
  #followed?: { uid: string; history: PodHistory };
  /** Since when something is awaited. */
  #since?: number;

  constructor(setting: Setting, target: Target, ready: Memo["ready"]) {
    this.#setting = setting;
    this.#target = target;
    const now = setting.session.clock.now();
    this.#followed = ready && { uid: ready.uid, history: { firstSeenAt: now, ready: { ...ready, since: now } } };
  }

  get ready(): Memo["ready"] {
    const { uid = "", history } = this.#followed ?? {};
    return history?.ready && { uid, restarts: history.ready.restarts, transition: history.ready.transition };
  }

  /** The node's agent, if it is of the new release. */
  get agent(): Pod | undefined {
    const agent = this.#setting.agents.agentOn(this.#target.node);
    return agent && !isOld(agent, this.#target.pool) ? agent : undefined;
  }

  /** Has the time for the agent to come up count from now. */
  restart(): void {
    this.#since = this.#setting.session.clock.now();
  }

  /** `more` names what else is awaited of an agent that is up. */
  look(more: () => string | undefined): Standing {
    const { session, timeout } = this.#setting;
    const { node } = this.#target;
    const now = session.clock.now();
    const { harm, wakeAt = Infinity } = this.#follow(now);
    const awaited = this.#awaited() ?? more();
    const awaits = awaited && `the new agent on node ${node}: ${awaited}`;
    this.#since = awaited === undefined ? undefined : Math.min(this.#since ?? now, this.#downSince(now));
    const deadline = (this.#since ?? Infinity) + timeout;
    if (harm)
      return {
        failure: { reason: harm.reason, detail: harm.detail.replace(/^Its new pod/, "The new agent") },
        awaits,
        wakeAt,
      };
    if (now < deadline) return { awaits, wakeAt: Math.min(deadline, wakeAt > now ? wakeAt : Infinity) };
    const detail = `The new agent on node ${node} was not enforcing after ${formatDuration(timeout)}: it waited for ${awaited}.`;
    return { failure: { reason: "not-in-force", detail }, awaits, wakeAt: Infinity };
  }

  /** The time for which the agent was not Ready before this process began counts too. */
  #downSince(now: number): number {
    const { agent } = this;
    const changedAt = agent && !isReady(agent) && readyTransition(agent);
    return changedAt ? now - this.#setting.session.serverNow() + Date.parse(changedAt) + SECOND : Infinity;
  }

  #follow(now: number): Omit<ReturnType<typeof followPod>, "history"> {
    const { agent } = this;
    if (!agent) return {};
    const { uid } = agent.metadata;
    const before = this.#followed?.uid === uid ? this.#followed.history : undefined;
    const { history, ...found } = followPod(before, agent, { now, podTimeout: this.#setting.timeout });
    this.#followed = { uid, history };
    return found;
  }

  #awaited(): string | undefined {
    const { agent } = this;
    if (!agent) return "its pod to be created, once the old one has gone";
    if (!agent.spec.nodeName) return `room (${excerpt(conditionOf(agent, "PodScheduled")?.message ?? "Pending")})`;
    if (conditionOf(agent, "Ready")?.status !== "True") return "its pod to be Ready";
    const node = this.#setting.session.fleet.node(this.#target.node);
    return enforcerState(node)?.pending ? "its sidecar to name the enforcer" : undefined;
  }
}
