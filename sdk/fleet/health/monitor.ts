/** Asks the judge about a workload whenever the fleet has news of it, or its time has come. */
import type { Clock } from "../../model/clock.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Fleet } from "../fleet.ts";
import { isNodeUp } from "../node-states.ts";
import { findWorkload, isDeleted, topUidOf, type Workload } from "../workload.ts";
import { startWatch, type Baseline } from "./baseline.ts";
import { judge, type Conditions, type Judgement } from "./judge.ts";

export interface View extends Pick<Conditions, "nodeState"> {
  fleet: Fleet;
  clock: Clock;
  serverNow(): number;
}

export interface Scope extends Pick<Conditions, "podTimeout" | "excuses" | "allowsBlips"> {
  /** News of such a pod has its workload watched, if it is not yet. */
  concerns: (pod: Pod) => boolean;
  /** Undefined for a workload that is not to be watched. */
  baselineOf(workload: Workload): Baseline | undefined;
}

export interface Judged extends Judgement {
  workload: Workload;
}

export class HealthMonitor {
  readonly #view: View;
  readonly #scope: Scope;
  /** These three are by workload UID. */
  readonly #judged = new Map<string, Judged>();
  readonly #changed = new Set<string>();
  readonly #wakeAt = new Map<string, number>();

  constructor(view: View, scope: Scope) {
    this.#view = view;
    this.#scope = scope;
    const { fleet, nodeState } = view;
    const stateOf = (name: string): string => `${nodeState(name) === "leaving"} ${isNodeUp(fleet, name)}`;
    const nodes = new Map(fleet.all("Node").map(({ metadata: { name } }) => [name, stateOf(name)]));
    fleet.subscribe((kind, object) => {
      const { name } = object.metadata;
      if (kind !== "Node") {
        const uid = topUidOf(fleet, kind, object);
        if (this.#judged.has(uid) || (kind === "Pod" && scope.concerns(object as Pod))) this.#changed.add(uid);
      } else if (nodes.get(name) !== stateOf(name)) {
        nodes.set(name, stateOf(name));
        for (const [uid, { workload }] of this.#judged) {
          if (workload.pods.some(({ spec }) => spec.nodeName === name)) this.#changed.add(uid);
        }
      }
    });
  }

  /** Has the next `look` judge this workload. */
  add(uid: string): void {
    this.#changed.add(uid);
  }

  /** Its next news begins a watch from the baseline that it has by then. */
  forget(uid: string): void {
    this.#judged.delete(uid);
    this.#wakeAt.delete(uid);
  }

  /** The latest judgement of each workload. */
  all(): Judged[] {
    return [...this.#judged.values()];
  }

  /** The pods whose loss of readiness is being waited out. Each such wait ends, so its workload has a time to wake. */
  blips(): Pod[] {
    return [...this.#wakeAt.keys()].flatMap((uid) => this.#judged.get(uid)?.blips ?? []);
  }

  /** When a look is due even without news. */
  nextChange(): number {
    return this.#wakeAt.values().reduce((first, time) => Math.min(first, time), Infinity);
  }

  /** Judges what is due, by workload UID. A workload that is deleted has no judgement. */
  look(): [string, Judged | undefined][] {
    const now = this.#view.clock.now();
    for (const [uid, time] of this.#wakeAt) if (time <= now) this.#changed.add(uid);
    const uids = [...this.#changed];
    this.#changed.clear();
    return uids.map((uid) => [uid, this.#judge(uid, now)]);
  }

  #judge(uid: string, now: number): Judged | undefined {
    const { fleet, nodeState } = this.#view;
    const clocks = { now, serverNow: this.#view.serverNow() };
    const earlier = this.#judged.get(uid)?.watch;
    this.forget(uid);
    const workload = findWorkload(fleet, uid);
    if (!workload || isDeleted(fleet, workload)) return undefined;
    const baseline = earlier?.baseline ?? this.#scope.baselineOf(workload);
    if (!baseline) return undefined;
    const conditions = { ...clocks, ...this.#scope, nodeState, isNodeUp: isNodeUp.bind(null, fleet) };
    const judged = {
      ...judge(earlier ?? startWatch(baseline, workload.allPods, clocks), workload, conditions),
      workload,
    };
    this.#judged.set(uid, judged);
    if (judged.wakeAt < Infinity) this.#wakeAt.set(uid, judged.wakeAt);
    return judged;
  }
}
