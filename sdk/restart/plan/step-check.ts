/** The plan's checks that can go stale within a workload's turn, made again just before each step. */
import type { Fleet } from "../../fleet/fleet.ts";
import type { Amounts } from "../../fleet/resources.ts";
import { findWorkload, isKind, type Workload } from "../../fleet/workload.ts";
import { parseWorkloadKey } from "../../model/glob.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Method } from "../../model/report.ts";
import type { Situation } from "./candidate.ts";
import { protectionOf } from "./do-not-disrupt.ts";
import { whyUnplaced } from "./method.ts";
import { newPodOf, type PlacementFacts } from "./new-pod.ts";
import { Placement } from "./placement.ts";
import { endangeredClaim } from "./volumes.ts";

/** The replacement of one pod by an eviction, or of all by a stamp. */
export interface Replacement {
  workload: Workload;
  method: Method;
  /** The pod to evict. */
  pod?: Pod;
  /** The workload has failed, and its controller goes on with the rollout by itself. */
  abandoned?: boolean;
}

export interface StepObstacle {
  /** A phrase that follows "waits for" in a sentence. */
  what: string;
  /** The run's own steps may be in the way, so it is worth waiting for them to end. */
  ours: boolean;
  /** A pod on another node might go. */
  nodeBound?: boolean;
}

type Context = PlacementFacts & Pick<Situation, "now">;

/**
 * `underWay` has an entry for each pod that the run has taken or reserved, and whose successor has yet to pass.
 * Steps of one workload that are checked at the same moment can share a `placement`.
 */
export function stepObstacle(
  context: Context,
  step: Replacement,
  underWay: readonly Replacement[] = [],
  placement = new Placement(context, step.workload, step.method),
): StepObstacle | undefined {
  const what = whyKept(context, step);
  return what === undefined ? roomObstacle(context, step, underWay, placement) : { what, ours: false };
}

function whyKept({ fleet, now }: Context, { workload, pod }: Replacement): string | undefined {
  for (const each of pod ? [pod] : workload.pods) {
    const claim = endangeredClaim(fleet, each);
    if (claim) return `its data to be safe, as ${claim}`;
    const protection = protectionOf(each, now?.() ?? -Infinity);
    if (protection) return `pod ${each.metadata.name} to lose the annotation ${protection.annotation}`;
  }
  return undefined;
}

function roomObstacle(
  context: Context,
  step: Replacement,
  underWay: readonly Replacement[],
  placement: Placement,
): StepObstacle | undefined {
  const ours = underWay.some(({ abandoned }) => !abandoned);
  const unplaced = whyUnplaced(context.fleet, placement, step);
  if (unplaced) {
    return {
      what: `a place, as ${unplaced.cause}`,
      ours,
      nodeBound: isKind(step.workload, "DaemonSet"),
    };
  }
  if (underWay.length === 0 || !context.fleet.knowsRoom) return undefined;
  // New pods race for room, so each of them must still fit if all the others are scheduled first.
  const sizes = [step, ...underWay].map(({ workload }) => sizeOf(context, workload));
  const mayPreempt = ({ workload }: Replacement): boolean =>
    (workload.pods[0]?.spec.priority ?? 0) > context.fleet.load.lowestPriority;
  const isCrowdedOut = (other: Replacement, index: number): boolean =>
    mayPreempt(other) &&
    new Placement(context, other.workload, other.method).obstacle(
      other.method === "evict" ? (other.pod ?? other.workload.pods[0]) : undefined,
      sizes.toSpliced(index + 1, 1),
    )?.kind === "preempts";
  const crowded = whyUnplaced(context.fleet, placement, step, sizes.slice(1)) ?? underWay.some(isCrowdedOut);
  if (!crowded) return undefined;
  const whose = ours ? "the run's other new pods" : `the unfinished rollout of ${underWay[0]?.workload.key}`;
  return { what: `${whose}, which may take the same room`, ours };
}

/** The failed workloads, of these keys, whose rollouts have pods yet to create. */
export function abandonedRollouts(fleet: Fleet, keys: string[]): Replacement[] {
  return keys.map(parseWorkloadKey).flatMap(({ namespace, kind, name }) => {
    const deployment = kind === "Deployment" && fleet.within(kind, namespace).find((it) => it.metadata.name === name);
    const isUnfinished = deployment && (deployment.status?.updatedReplicas ?? 0) < (deployment.spec.replicas ?? 1);
    const workload = isUnfinished && findWorkload(fleet, deployment.metadata.uid);
    return workload ? [{ workload, method: "surge", abandoned: true }] : [];
  });
}

/** A run asks for the same workloads' sizes at every step. A changed workload is a new object, so no entry goes stale. */
const knownSizes = new WeakMap<Workload, Amounts>();

function sizeOf(context: Context, workload: Workload): Amounts {
  const size = knownSizes.get(workload) ?? newPodOf(context, workload).requests;
  knownSizes.set(workload, size);
  return size;
}
