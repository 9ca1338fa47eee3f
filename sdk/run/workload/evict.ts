import { RESOURCES } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { ApiError, isApiError } from "../../model/errors.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { excerpt } from "../../model/wording.ts";
import { allowsDowntime } from "../../plan/candidate.ts";
import { revisionsWithPods } from "../../plan/objections.ts";
import { isReady, isTerminating, ordinalOf } from "../../plan/pod.ts";
import { mostUnavailable, type Workload } from "../../plan/workload.ts";
import { typeOf } from "./fields.ts";
import { drive, type Ending, type Flight, type Move } from "./flight.ts";
import type { Obstacle } from "../live/ledger.ts";
import { arrival, awaitPod, GONE, oversee, REDEPLOYED } from "./oversight.ts";

const FIRST_RETRY = SECOND / 10;
const LONGEST_RETRY = 10 * SECOND;
/** A budget's status follows a Ready pod by a moment. Losing the slot in it would leave the workload half done. */
const STATUS_GRACE = SECOND / 2;

export function evictPods(flight: Flight): Promise<Ending> {
  const eviction = new Eviction(flight);
  return drive(flight.run, () => eviction.look(), flight.entry.uid);
}

/**
 * Each eviction is decided twice: once to reserve its place while gates and fresh reads are awaited, and again, on what
 * is known by then, just before it is sent.
 */
class Eviction {
  private readonly flight: Flight;
  private reserved: Pod[] = [];
  private cleared = false;
  private setback?: { what: string; retryAt: number; delay: number };
  private refusal?: Ending;

  constructor(flight: Flight) {
    this.flight = flight;
  }

  look(): Move | undefined {
    const { flight } = this;
    const keptSlot = flight.keepsSlot;
    flight.keepsSlot = false;
    const move = this.decide();
    if (keptSlot && !flight.keepsSlot) flight.run.pulse.poke();
    return move;
  }

  private decide(): Move | undefined {
    const { flight, cleared } = this;
    this.cleared = false;
    this.giveBack(this.reserved.splice(0));
    const workload = flight.look();
    if (!workload) return GONE;
    if (revisionsWithPods(workload) > 1) return REDEPLOYED;
    return oversee(flight, workload) ?? this.advance(workload, cleared);
  }

  private advance(workload: Workload, cleared: boolean): Move | undefined {
    const { flight } = this;
    const serving = flight.serving(workload);
    const missing = Math.max(0, workload.replicas - serving.length);
    this.reckon(workload, missing);
    const arriving = workload.pods.filter((pod) => !flight.isOld(pod) && !flight.trusts(pod));
    const settled = missing === 0 && arriving.length === 0;
    const remaining = flight.remaining(workload);
    if (settled && remaining.length === 0) return arrival(flight, workload);
    const stopping = flight.resumed || this.refusal !== undefined || flight.run.brake.stop !== undefined;
    if (settled && stopping) return this.refusal ?? { outcome: "planned" };

    const floor = allowsDowntime(flight.run, workload) ? 0 : 1;
    // It was scaled down to a size that eviction cannot serve, so it is assessed afresh.
    if (settled && serving.length <= floor) return { outcome: "planned" };
    const room = Math.min((flight.soaked ? mostUnavailable(workload) : 1) - missing, serving.length - floor);
    const step = stopping || room <= 0 || (!flight.soaked && !settled) ? undefined : this.step(workload, room, cleared);
    const starting = arriving.filter(isReady).length < Math.max(missing, arriving.length);
    return step ?? awaitPod(flight, workload, starting);
  }

  /** Frees a place for each successor that has passed, on its own node if one was taken from there. */
  private reckon(workload: Workload, missing: number): void {
    const { flight } = this;
    const unpassed = flight.resumed ? missing : Math.min(missing, flight.away.length);
    const refilled = new Set(flight.away.length > unpassed ? flight.serving(workload).map(nodeOf) : []);
    while (flight.away.length < unpassed) flight.away.push("");
    while (flight.away.length > unpassed) {
      flight.away.splice(
        Math.max(
          0,
          flight.away.findIndex((node) => refilled.has(node)),
        ),
        1,
      );
      flight.run.pulse.poke();
    }
  }

  private step(workload: Workload, room: number, cleared: boolean): Move | undefined {
    const { flight, setback } = this;
    const { brake, pulse } = flight.run;
    const gate = brake.waitingFor();
    if (gate !== undefined) return flight.blockedBy({ what: gate, ours: true });
    if (isScalingDown(workload)) return flight.blockedBy({ what: "its scale-down to finish", ours: false });
    if (setback) {
      const givenUp = flight.blockedBy({ what: setback.what, ours: flight.away.length > 0 });
      if (givenUp || !pulse.hasCome(setback.retryAt)) return givenUp;
    }
    const { pods, obstacle } = this.choose(workload, room);
    if (pods.length === 0) {
      const givenUp = flight.blockedBy(obstacle && { ...obstacle, ours: obstacle.ours || flight.away.length > 0 });
      if (!givenUp && obstacle?.lagging) {
        flight.keepsSlot = !pulse.hasCome(flight.successors.lastReadyAt + STATUS_GRACE);
      }
      return givenUp;
    }
    if (cleared) return () => this.evict(workload, pods);
    this.reserved = pods;
    return () => this.prepare(workload);
  }

  private choose(workload: Workload, room: number): { pods: Pod[]; obstacle?: Obstacle } {
    const { flight } = this;
    const candidates = flight.remaining(workload).filter(isReady);
    if (workload.kind === "StatefulSet") candidates.sort((a, b) => ordinalOf(b) - ordinalOf(a));
    const pods: Pod[] = [];
    let obstacle: Obstacle | undefined;
    for (const pod of candidates) {
      obstacle = flight.run.ledger.obstacleTo({ workload, method: "evict", pods: [pod], limits: flight.pace.limits });
      if (obstacle?.nodeBound) continue;
      if (obstacle) break;
      flight.taken.add(pod.metadata.uid);
      flight.away.push(nodeOf(pod));
      if (pods.push(pod) === room) break;
    }
    return { pods, obstacle };
  }

  private giveBack(pods: Pod[]): void {
    const { flight } = this;
    for (const pod of pods) {
      flight.taken.delete(pod.metadata.uid);
      const place = flight.away.lastIndexOf(nodeOf(pod));
      if (place >= 0) flight.away.splice(place, 1);
      flight.run.pulse.poke();
    }
  }

  private async prepare(workload: Workload): Promise<void> {
    const { flight } = this;
    await flight.run.brake.readGates();
    if (flight.run.brake.waitingFor() !== undefined) return;
    if (!flight.recorded) await flight.record();
    const [last, ...more] = flight.serving(workload);
    this.cleared = await this.watchIsCurrent(workload, more.length === 0 ? last : undefined);
    if (!this.cleared) this.setBack("its watch to catch up with the cluster");
  }

  /** A watch can lag behind a scale-down, or behind the death of the one pod that would be left. */
  private async watchIsCurrent(workload: Workload, counted: Pod | undefined): Promise<boolean> {
    const { cluster } = this.flight.run;
    const survivor = counted?.metadata;
    const [controller, pod] = await Promise.all([
      workload.controller && cluster.get(typeOf(workload), workload),
      survivor && cluster.get<Pod>(RESOURCES.Pod, survivor),
    ]);
    const survives = !survivor || (pod?.metadata.uid === survivor.uid && isReady(pod));
    return survives && controller?.metadata.generation === this.flight.look()?.controller?.metadata.generation;
  }

  private async hasLeft({ metadata }: Pod): Promise<boolean> {
    const pod = await this.flight.run.cluster.get<Pod>(RESOURCES.Pod, metadata);
    return pod?.metadata.uid !== metadata.uid || isTerminating(pod);
  }

  /** An eviction that was held up goes ahead only if the pods that it counted on are still Ready. */
  private async reconfirm(decidedOn: Workload, survivors: Pod[], pod: Pod): Promise<void> {
    const { flight } = this;
    const { fleet, brake } = flight.run;
    const current = await this.watchIsCurrent(decidedOn, survivors[0]);
    // The first attempt landed, so another does nothing.
    if (await this.hasLeft(pod)) return;
    const sameSpec = flight.look()?.controller?.metadata.generation === decidedOn.controller?.metadata.generation;
    const stillReady = survivors
      .map((each) => fleet.get("Pod", each.metadata.uid))
      .every((each) => each && isReady(each));
    if (current && sameSpec && stillReady && !brake.stop && brake.waitingFor() === undefined) return;
    throw new ApiError(429, "things changed while the API server was busy or away");
  }

  private async evict(workload: Workload, pods: Pod[]): Promise<void> {
    const { flight } = this;
    const { cluster, clock } = flight.run;
    const survivors = flight.serving(workload);
    const refusals = await Promise.all(
      pods.map(async (pod) => {
        const { namespace, name, uid } = pod.metadata;
        try {
          await cluster.evict({ namespace, name, uid }, { reconfirm: () => this.reconfirm(workload, survivors, pod) });
        } catch (error) {
          if (!isApiError(error, 400, 403, 404, 409, 422, 429, 500)) throw error;
          // A 409 says that the name is its successor's by now, or else that others kept changing the budget.
          if (error.code === 404 || (error.code === 409 && (await this.hasLeft(pod)))) return [];
          this.giveBack([pod]);
          return [error];
        }
        return [];
      }),
    );
    const [refusal, ...others] = refusals.flat();
    if (others.length + (refusal ? 1 : 0) < pods.length) {
      flight.progressAt = clock.now();
      flight.blockedBy(undefined);
      this.setback = undefined;
    }
    if (refusal) this.refused(refusal);
  }

  /** Budgets and the webhooks that stand in for them say "not now". Anything else says "never". */
  private refused({ code, message }: ApiError): void {
    if ([409, 429, 500].includes(code) || /admission webhook|disruption budget/i.test(message)) {
      this.setBack(`an eviction to be allowed (${excerpt(message)})`);
    } else {
      this.refusal = {
        outcome: "skipped",
        reason: "refused",
        detail: `${excerpt(message)}; allow that, then resume the run.`,
      };
    }
  }

  private setBack(what: string): void {
    const delay = Math.min(this.setback ? this.setback.delay * 2 : FIRST_RETRY, LONGEST_RETRY);
    this.setback = { what, delay, retryAt: this.flight.run.clock.now() + delay };
  }
}

/** Its controller may already have deleted any of the pods that seem Ready. A DaemonSet can keep a surplus for good. */
function isScalingDown({ kind, template, pods, replicas }: Workload): boolean {
  return template !== undefined && kind !== "DaemonSet" && pods.length > replicas;
}

function nodeOf(pod: Pod): string {
  return pod.spec.nodeName ?? "";
}
