import { milliseconds, SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { conditionOf, isReady, isTerminating, restartCount } from "../../plan/pod.ts";
import type { Workload } from "../../plan/workload.ts";
import type { LiveRun } from "../live/context.ts";
import type { Harm } from "../record/record.ts";
import { failedToStart, relapse, stuckStarting } from "./symptoms.ts";

/** How long a start error may last. The kubelet tries again every ten seconds or so. */
const START_ERROR_GRACE = 45 * SECOND;

interface Observation {
  stuckSince?: number;
  ready?: { since: number; transition?: string; restarts: number };
}

/** Follows new pods on the run's own clock, since the clocks of server and nodes differ from it. */
export class Successors {
  /** When one of them last became Ready. */
  lastReadyAt = -Infinity;
  private readonly run: LiveRun;
  private readonly ignored: Set<string>;
  private readonly observations = new Map<string, Observation>();

  constructor(run: LiveRun, oldPods: Iterable<string>) {
    this.run = run;
    this.ignored = new Set(oldPods);
  }

  /** Those that failed for good are among them, as a kubelet refuses some pods outright. */
  of(workload: Workload): Pod[] {
    return workload.allPods.filter((pod) => !this.ignored.has(pod.metadata.uid) && !isTerminating(pod));
  }

  dismiss(pod: Pod): void {
    this.ignored.add(pod.metadata.uid);
  }

  /** Since when the pod has been Ready without a break. */
  readySince(pod: Pod): number | undefined {
    return this.observations.get(pod.metadata.uid)?.ready?.since;
  }

  examine(pod: Pod, workload?: Workload): Harm | undefined {
    const { clock, pulse, policy } = this.run;
    const seen = this.observations.get(pod.metadata.uid) ?? {};
    this.observations.set(pod.metadata.uid, seen);
    const transition = conditionOf(pod, "Ready")?.lastTransitionTime;
    if (seen.ready) {
      const restarted = restartCount(pod) > seen.ready.restarts;
      // A flap between two looks shows only in the time of the last transition.
      return restarted || !isReady(pod) || transition !== seen.ready.transition ? relapse(pod, restarted) : undefined;
    }
    if (isReady(pod)) {
      this.lastReadyAt = clock.now();
      seen.ready = { since: this.lastReadyAt, transition, restarts: restartCount(pod) };
      return undefined;
    }
    const stuck = stuckStarting(pod, workload);
    seen.stuckSince = stuck && (seen.stuckSince ?? clock.now());
    const grace = Math.min(START_ERROR_GRACE, milliseconds(policy.podTimeout) / 2);
    const lasting = seen.stuckSince !== undefined && pulse.hasCome(seen.stuckSince + grace);
    return failedToStart(pod) ?? (lasting ? stuck : undefined);
  }
}
