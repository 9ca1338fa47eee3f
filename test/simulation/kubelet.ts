import { isLive, isRunning, isUnreachable, readyCondition } from "./pods.ts";
import type { Scheduler } from "./scheduler.ts";
import type { Store } from "./store.ts";
import type { Webhook } from "./webhook.ts";

/** What becomes of one pod. */
export interface Fate {
  /** From its binding until it is Ready. */
  startMs?: number;
  /** From then until it really answers, as when it has no readiness probe. */
  listenMs?: number;
  /** From its deletion until it is gone; all that time it still shows Ready. */
  stopMs?: number;
  /** It crashes this long after each time it turns Ready. */
  crashAfterMs?: number;
  /** Its termination message. */
  lastWords?: string;
  /** Its container waits for this reason, such as CreateContainerError: for `errorMs`, or else for ever. */
  error?: string;
  errorMs?: number;
  neverReady?: boolean;
  unschedulable?: boolean;
}

const BINDING_MS = 10;
const RETRY_MS = 1000;
const FIRST_BACK_OFF_MS = 10_000;
const LONGEST_BACK_OFF_MS = 300_000;

/** Binds each pod where the scheduler says, and is every node's kubelet. On a lost node nothing starts or stops. */
export class Kubelet {
  /** Called as a container starts, ahead of its first probe. */
  onStart: (pod: any) => void = () => {};
  failsProbe: (pod: any) => boolean = () => false;
  #store: Store;
  #webhook: Webhook;
  #scheduler: Scheduler;
  #fateOf: (pod: any) => Fate;
  /** By UID. */
  #bound = new Map<string, { fate: Fate; startTime: string }>();
  /** They are tried again when a node changes or a pod leaves. */
  #withoutRoom: any[] = [];

  constructor(store: Store, webhook: Webhook, scheduler: Scheduler, fateOf: (pod: any) => Fate) {
    this.#store = store;
    this.#webhook = webhook;
    this.#scheduler = scheduler;
    this.#fateOf = fateOf;
    const retry = () => {
      for (const pod of this.#withoutRoom.splice(0)) store.clock.after(RETRY_MS, () => this.#schedule(pod));
    };
    store.listen("Node", retry);
    store.listen("Pod", (pod, before) => {
      if (!pod) retry();
      if (!before) store.clock.after(BINDING_MS, () => this.#schedule(pod));
      if (!pod) this.#bound.delete(before.metadata.uid);
      if (!pod || !isLive(before) || isLive(pod)) return;
      store.clock.after(fateOf(pod).stopMs ?? 500, () => {
        const stopped = this.#current(pod);
        if (stopped && this.#isUp(stopped)) store.erase(stopped);
      });
    });
  }

  /** Acts on the pod as it is by then, unless it is going or gone. Returns the way to cancel that. */
  later(ms: number, earlier: any, act: (pod: any) => void) {
    return this.#store.clock.after(ms, () => {
      const pod = this.#current(earlier);
      if (isLive(pod) && this.#isUp(pod)) act(pod);
    });
  }

  /** The running container exits, and is started again after a back-off. */
  crash(pod: any) {
    if (!isRunning(pod)) return;
    const { restartCount, state } = pod.status.containerStatuses[0];
    const times = { startedAt: state.running.startedAt, finishedAt: this.#store.timestamp() };
    const message = this.#bound.get(pod.metadata.uid)!.fate.lastWords;
    const container = {
      restartCount: restartCount + 1,
      lastState: { terminated: { reason: "Error", exitCode: 1, message, ...times } },
    };
    this.#report(pod, "Running", false, { ...container, state: { waiting: { reason: "CrashLoopBackOff" } } });
    const backOff = Math.min(FIRST_BACK_OFF_MS * 2 ** restartCount, LONGEST_BACK_OFF_MS);
    this.later(backOff, pod, (waiting) => this.#start(waiting, container));
  }

  probe(pod: any) {
    if (!isRunning(pod) || !this.#isUp(pod)) return;
    const { restartCount, state, lastState } = pod.status.containerStatuses[0];
    this.#report(pod, "Running", this.#passesProbe(pod), { restartCount, state, lastState });
  }

  #current({ metadata }: any) {
    const pod = this.#store.get("Pod", metadata);
    return pod?.metadata.uid === metadata.uid ? pod : undefined;
  }

  #isUp({ spec }: any) {
    return !isUnreachable(this.#store.get("Node", { name: spec.nodeName }));
  }

  #passesProbe(pod: any) {
    return !this.#bound.get(pod.metadata.uid)!.fate.neverReady && !this.failsProbe(pod);
  }

  /** A real kubelet's first status of a pod gives it its start time, and says that it is not Ready. */
  #report(pod: any, phase: string, ready: boolean, container: object) {
    const { startTime } = this.#bound.get(pod.metadata.uid)!;
    const status = ready ? "True" : "False";
    const previous = readyCondition(pod) ?? { status: "False", lastTransitionTime: startTime };
    const lastTransitionTime = previous.status === status ? previous.lastTransitionTime : this.#store.timestamp();
    this.#store.setStatus(pod, {
      phase,
      startTime,
      conditions: [
        { type: "PodScheduled", status: "True" },
        { type: "Ready", status, lastTransitionTime },
      ],
      containerStatuses: pod.spec.containers.map(({ name }) => ({ name, ready, restartCount: 0, ...container })),
    });
  }

  #start(pod: any, container = {}) {
    this.onStart(pod);
    const state = { running: { startedAt: this.#store.timestamp() } };
    this.#report(pod, "Running", this.#passesProbe(pod), { ...container, state });
    const { crashAfterMs } = this.#bound.get(pod.metadata.uid)!.fate;
    if (crashAfterMs !== undefined) this.later(crashAfterMs, pod, (running) => this.crash(running));
  }

  #schedule(created: any) {
    const store = this.#store;
    const pod = this.#current(created);
    if (!isLive(pod)) return;
    const { nodeName, nominated } = this.#scheduler.place(pod);
    const bound = this.#webhook.bind(pod, nodeName);
    const fate = this.#fateOf(bound);
    if (!nodeName || fate.unschedulable) {
      const condition = { type: "PodScheduled", status: "False", reason: "Unschedulable", message: "no node has room" };
      store.setStatus(pod, { phase: "Pending", conditions: [condition], nominatedNodeName: nominated });
      if (nodeName) store.clock.after(60_000, () => this.#schedule(pod));
      else if (nominated) store.clock.after(RETRY_MS, () => this.#schedule(pod));
      else this.#withoutRoom.push(pod);
      return;
    }
    this.#bound.set(pod.metadata.uid, { fate, startTime: store.timestamp() });
    const placed = store.update(bound);
    if (fate.error) {
      const state = { waiting: { reason: fate.error, message: "apparmor profile not found" } };
      this.#report(placed, "Pending", false, { state });
      if (fate.errorMs === undefined) return;
    }
    this.later((fate.errorMs ?? 0) + (fate.startMs ?? 2000), pod, (started) => this.#start(started));
  }
}
