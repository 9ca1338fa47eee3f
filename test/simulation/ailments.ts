import type { Kubelet } from "./kubelet.ts";
import { isLive, isRunning } from "./pods.ts";
import type { Store } from "./store.ts";
import type { Cause, Witness } from "./witness.ts";

/** With "never turns Ready", a container that already runs stays well. */
export type Symptom = "crashes" | "loses readiness" | "never turns Ready";

/** Something that makes pods sick for as long as it lasts. A pod's `Fate`, by contrast, is settled when it is bound. */
export interface Ailment {
  cause: Cause;
  symptom: Symptom;
  /** From when it reaches a running container, or the container starts, until it shows. */
  afterMs?: number;
  affects(pod: any): boolean;
}

/** One ailment in one run of a container. */
interface Bout {
  shows: boolean;
  cancel?: () => void;
}

export class Ailments {
  #store: Store;
  #kubelet: Kubelet;
  #witness: Witness;
  /** Each ailment's bouts, by the pod's UID. */
  #bouts = new Map<Ailment, Map<string, Bout>>();

  constructor(store: Store, kubelet: Kubelet, witness: Witness) {
    this.#store = store;
    this.#kubelet = kubelet;
    this.#witness = witness;
    kubelet.onStart = (pod) => this.#starting(pod);
    kubelet.failsProbe = ({ metadata }) => this.#bouts.values().some((bouts) => bouts.get(metadata.uid)?.shows);
  }

  /** Returns the cure. */
  add(ailment: Ailment) {
    let isCured = false;
    this.#bouts.set({ ...ailment, affects: (pod) => !isCured && ailment.affects(pod) }, new Map());
    this.review();
    return () => {
      isCured = true;
      this.review();
    };
  }

  /** To be called when something that an ailment's `affects` reads has changed. */
  review() {
    for (const [ailment, bouts] of this.#bouts) {
      for (const pod of this.#store.all("Pod").filter((each) => isLive(each) && isRunning(each))) {
        const { uid } = pod.metadata;
        if (ailment.affects(pod) === bouts.has(uid)) continue;
        if (bouts.has(uid)) this.#end(bouts, pod);
        else bouts.set(uid, this.#begin(ailment, pod));
      }
    }
  }

  #starting(pod: any) {
    const { uid } = pod.metadata;
    for (const [ailment, bouts] of this.#bouts) {
      bouts.get(uid)?.cancel?.();
      bouts.delete(uid);
      if (!ailment.affects(pod)) continue;
      const shows = ailment.symptom === "never turns Ready" || !ailment.afterMs;
      bouts.set(uid, Object.assign(this.#begin(ailment, pod), { shows }));
      if (shows) this.#witness.keptFromStarting(pod, ailment.cause);
    }
  }

  #begin({ cause, symptom, afterMs = 0 }: Ailment, pod: any) {
    const bout: Bout = { shows: false };
    if (symptom === "never turns Ready") return bout;
    bout.cancel = this.#kubelet.later(afterMs, pod, (sick) => {
      bout.shows = true;
      this.#witness.blaming(cause, () =>
        symptom === "crashes" ? this.#kubelet.crash(sick) : this.#kubelet.probe(sick),
      );
    });
    return bout;
  }

  #end(bouts: Map<string, Bout>, pod: any) {
    const { cancel, shows } = bouts.get(pod.metadata.uid)!;
    cancel?.();
    bouts.delete(pod.metadata.uid);
    if (shows) this.#kubelet.probe(pod);
  }
}
