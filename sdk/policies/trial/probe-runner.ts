/** Keeps one probe running on each node whose agent must be heard, in whichever namespace takes it. */
import { containerStatuses, isLive } from "../../fleet/pod.ts";
import { thousandths } from "../../fleet/resources.ts";
import { createOnce, podUserIn, throwawayName } from "../../fleet/throwaway.ts";
import type { Alert } from "../../model/alert.ts";
import { cached } from "../../model/cached.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { HOUR, milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import type { Pod, ResourceQuota } from "../../model/kubernetes.ts";
import { excerpt } from "../../model/wording.ts";
import { type Audits, writeAll } from "./audits.ts";
import type { Pods } from "./pods.ts";
import { kindProved, type Placement, probePod } from "./probes.ts";
import type { TrialSetting } from "./setting.ts";

/** A probe that did not run in so many namespaces is kept from it by its node. */
const MOST_TRIES = 3;
const FULLEST_QUOTA = 0.8;
/** A container passes through these, the last while its profile is being loaded. */
const STARTING = ["ContainerCreating", "PodInitializing", "CreateContainerError"];

interface Probe extends Placement {
  createdAt: number;
  wasHeard: boolean;
}

interface NodeProbe {
  kinds: string[];
  /** Since its last whole round. */
  heard: Set<string>;
  probe?: Probe;
  /** The namespaces in which it did not run, and the last reason. */
  tried: string[];
  obstacle?: string;
  isHopeless?: boolean;
}

/** A probe must not take the room that a workload's next pod needs. */
function hasRoom({ status: { hard = {}, used = {} } = {} }: ResourceQuota): boolean {
  return Object.entries(hard)
    .filter(([name]) => /(?:pods|cpu|memory)$/.test(name))
    .every(([name, most]) => thousandths(used[name]) < FULLEST_QUOTA * thousandths(most));
}

export class ProbeRunner {
  readonly #setting: TrialSetting;
  readonly #audits: Audits;
  readonly #pods: Pods;
  readonly #nodes = new Map<string, NodeProbe>();
  /** The namespaces whose admission refuses a probe, with why. */
  readonly #refusing = new Map<string, string>();

  constructor(setting: TrialSetting, audits: Audits, pods: Pods) {
    this.#setting = setting;
    this.#audits = audits;
    this.#pods = pods;
  }

  /** `wanted` is by node: the kinds to prove, and the namespaces that are heard there. */
  async arrange(wanted: Map<string, { kinds: string[]; namespaces: string[] }>): Promise<void> {
    const { fleet } = this.#setting;
    for (const node of this.#nodes.keys()) if (!fleet.node(node)) this.#nodes.delete(node);
    const all = [...new Set([...wanted.values()].flatMap(({ namespaces }) => namespaces))];
    const unlimited = all.filter((namespace) => fleet.within("ResourceQuota", namespace).length === 0);
    const kinds = [...new Set([...wanted.values()].flatMap((each) => each.kinds))];
    const prepared = new Map<string, Promise<void>>();
    const prepare = (namespace: string): Promise<void> =>
      cached(prepared, namespace, () => this.#audits.auditProbes(namespace, kinds));
    await writeAll([...wanted], async ([node, needs]) => {
      const state = cached(this.#nodes, node, () => ({ kinds: [], heard: new Set<string>(), tried: [] }));
      state.kinds = needs.kinds;
      await this.#review(state);
      if (state.probe) await prepare(state.probe.namespace);
      else if (!state.isHopeless) await this.#place(node, state, [...unlimited, ...needs.namespaces, ...all], prepare);
    });
  }

  /** True if the alert ends a round in which the node's probe was heard in every kind. */
  hear(alert: Alert): boolean {
    const state = this.#nodes.get(alert.node);
    const kind = kindProved(alert);
    if (!state?.probe || state.probe.name !== alert.pod || kind === undefined) return false;
    state.probe.wasHeard = true;
    state.heard.add(kind);
    if (!state.kinds.every((each) => state.heard.has(each))) return false;
    state.heard.clear();
    return true;
  }

  /** Why no probe can run on the node, once that is sure. */
  obstacleOn(node: string): string | undefined {
    const state = this.#nodes.get(node);
    return state?.isHopeless ? state.obstacle : undefined;
  }

  /** Takes away a probe that does not run. One that was heard before has merely ended, or been evicted. */
  async #review(state: NodeProbe): Promise<void> {
    const { cluster, clock, rollout } = this.#setting;
    const { probe } = state;
    if (!probe) return;
    const pod = this.#pods.find(probe.namespace, probe.name);
    const isOverdue = clock.now() > probe.createdAt + milliseconds(rollout.probe.timeout);
    const obstacle = pod ? whyNotRunning(pod, isOverdue) : isOverdue || probe.wasHeard ? "it was deleted" : undefined;
    if (obstacle === undefined) return;
    await cluster.delete(RESOURCES.Pod, probe);
    state.probe = undefined;
    if (probe.wasHeard) return;
    state.tried.push(probe.namespace);
    state.obstacle = `in ${probe.namespace}: ${obstacle}`;
  }

  async #place(
    node: string,
    state: NodeProbe,
    namespaces: string[],
    prepare: (namespace: string) => Promise<void>,
  ): Promise<void> {
    for (const namespace of state.tried.length < MOST_TRIES ? new Set(namespaces) : []) {
      if (state.tried.includes(namespace)) continue;
      const probe = { name: throwawayName("kubearmor-probe"), namespace, node };
      const refusal = this.#refusing.get(namespace) ?? (await this.#create(probe, prepare));
      if (refusal === undefined) {
        state.probe = { ...probe, createdAt: this.#setting.clock.now(), wasHeard: false };
        return;
      }
      state.obstacle ??= `in ${namespace}: ${refusal}`;
    }
    state.isHopeless = true;
  }

  /** Resolves with why it was refused, if it was. Unless told otherwise it runs the agent's image, which its node has. */
  async #create(probe: Placement, prepare: (namespace: string) => Promise<void>): Promise<string | undefined> {
    const { cluster, fleet, id, reach, rollout } = this.#setting;
    if (!fleet.within("ResourceQuota", probe.namespace).every(hasRoom)) return "its quota is nearly used up";
    const image = rollout.probe.image ?? reach.nodes.agentOn(probe.node)?.spec.containers[0]?.image;
    const user = podUserIn(fleet.namespace(probe.namespace), 65534);
    const lifetime = Math.min(milliseconds(rollout.trial), HOUR) + milliseconds(rollout.probe.timeout) + 10 * MINUTE;
    const pod = probePod(id, probe, { ...rollout.probe, image, user, seconds: Math.ceil(lifetime / SECOND) });
    await prepare(probe.namespace);
    return createOnce(cluster, RESOURCES.Pod, pod).then(
      () => undefined,
      (error: unknown) => {
        if (!isApiError(error, 400, 403, 404, 422, 500)) throw error;
        return cached(this.#refusing, probe.namespace, () => excerpt(error.message, 200));
      },
    );
  }
}

function whyNotRunning(pod: Pod, isOverdue: boolean): string | undefined {
  const { phase, reason = "it ended" } = pod.status ?? {};
  if (!isLive(pod)) return reason;
  const [waiting] = containerStatuses(pod).flatMap(({ state }) => state?.waiting?.reason ?? []);
  if (waiting !== undefined) return isOverdue || !STARTING.includes(waiting) ? waiting : undefined;
  return isOverdue && phase !== "Running" ? "it did not start" : undefined;
}
