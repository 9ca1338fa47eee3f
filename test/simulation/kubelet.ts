import { isLive } from "./pods.ts";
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
const FIRST_BACK_OFF_MS = 10_000;
const LONGEST_BACK_OFF_MS = 300_000;

/** Binds each pod where the scheduler says, and is every node's kubelet. */
export function runNodes(store: Store, webhook: Webhook, scheduler: Scheduler, fateOf: (pod: any) => Fate) {
  /** Acts on the pod as it is by then, unless it is going or gone. */
  const later = (ms: number, { metadata }: any, act: (pod: any) => void) =>
    store.clock.after(ms, () => {
      const pod = store.get("Pod", metadata);
      if (isLive(pod) && pod.metadata.uid === metadata.uid) act(pod);
    });

  const report = (pod: any, phase: string, ready: boolean, container: object) => {
    const status = ready ? "True" : "False";
    const previous = pod.status.conditions?.find((condition) => condition.type === "Ready");
    const lastTransitionTime = previous?.status === status ? previous.lastTransitionTime : store.timestamp();
    store.setStatus(pod, {
      phase,
      conditions: [
        { type: "PodScheduled", status: "True" },
        { type: "Ready", status, lastTransitionTime },
      ],
      containerStatuses: pod.spec.containers.map(({ name }) => ({ name, ready, restartCount: 0, ...container })),
    });
  };

  const start = (pod: any, fate: Fate, restartCount: number, lastState?: object) => {
    report(pod, "Running", !fate.neverReady, { restartCount, state: { running: {} }, lastState });
    if (fate.crashAfterMs === undefined) return;
    const startedAt = store.timestamp();
    later(fate.crashAfterMs, pod, (crashed) => {
      const times = { startedAt, finishedAt: store.timestamp() };
      const lastState = { terminated: { reason: "Error", exitCode: 1, message: fate.lastWords, ...times } };
      const state = { waiting: { reason: "CrashLoopBackOff" } };
      report(crashed, "Running", false, { restartCount: restartCount + 1, state, lastState });
      const backOff = Math.min(FIRST_BACK_OFF_MS * 2 ** restartCount, LONGEST_BACK_OFF_MS);
      later(backOff, pod, (waiting) => start(waiting, fate, restartCount + 1, lastState));
    });
  };

  const schedule = (pod: any) => {
    const { nodeName, nominated } = scheduler.place(pod);
    const bound = webhook.bind(pod, nodeName);
    const fate = fateOf(bound);
    if (!nodeName || fate.unschedulable) {
      const condition = { type: "PodScheduled", status: "False", reason: "Unschedulable", message: "no node has room" };
      store.setStatus(pod, { phase: "Pending", conditions: [condition], nominatedNodeName: nominated });
      return void later(fate.unschedulable ? 60_000 : 1000, pod, schedule);
    }
    const placed = store.update(bound);
    if (fate.error) {
      report(placed, "Pending", false, {
        state: { waiting: { reason: fate.error, message: "apparmor profile not found" } },
      });
      if (fate.errorMs === undefined) return;
    }
    later((fate.errorMs ?? 0) + (fate.startMs ?? 2000), pod, (started) => start(started, fate, 0));
  };

  store.listen("Pod", (pod, before) => {
    if (!before) later(BINDING_MS, pod, schedule);
    if (pod && isLive(before) && !isLive(pod)) {
      store.clock.after(fateOf(pod).stopMs ?? 500, () => store.erase(store.get("Pod", pod.metadata)));
    }
  });
}
