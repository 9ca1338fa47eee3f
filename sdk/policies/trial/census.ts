/** The workloads that a change restricts, and which of their pods a trial must hear. */
import type { Fleet } from "../../fleet/fleet.ts";
import { isReady } from "../../fleet/pod.ts";
import { type Gap, gapsOf, gapsWithAgent, hasGap } from "../../kubearmor/injection/protection.ts";
import { cached } from "../../model/cached.ts";
import { digest } from "../../model/digest.ts";
import { parseWorkloadKey } from "../../model/glob.ts";
import type { Labels, Pod } from "../../model/kubernetes.ts";
import type { Jobs } from "../specs/jobs.ts";
import { isExempt, placed, type WorkloadSpec, workloadSpecs } from "../specs/workloads.ts";
import { isAccepted } from "./findings.ts";
import { identityOf, type Restriction } from "./restriction.ts";
import type { TrialSetting } from "./setting.ts";

/** The `resource` by which an entry of `accept` goes on without a heard start. */
export const START = "start";

export interface Subject {
  key: string;
  namespace: string;
  /** Labels that its next pods will have too. */
  labels: Labels;
  /** Of its pods and templates. */
  restrictions: Restriction[];
  /** A digest of those, which is the same on any node. */
  rules: string;
  /** Those that must be heard. */
  pods: Pod[];
  /** When the oldest of them was made. */
  runsSince: number;
  /** Why one of its pods is not protected, even with its agent up. */
  gap?: Gap;
  /** False if it is accepted as a whole, or if all the pods that it has are unprotected. */
  matters: boolean;
  /** What runs only as a container starts is the first thing that an Allow list lacks. */
  needsStart: boolean;
}

type Setting = Pick<TrialSetting, "fleet" | "reach" | "rollout" | "soonConfined">;

const LASTING_LABELS = ["app", "app.kubernetes.io/name", "k8s-app"];

/** Of its `gapsWithAgent`. A pod whose agent is merely down is protected once that is back, and so must be heard. */
export function mustBeHeard(gaps: Gap[], soonConfined = false): boolean {
  if (isExempt(gaps) || hasGap(gaps, "untracked")) return false;
  const passing = ["partly-confined", ...(soonConfined ? ["no-profile", "lost-profile"] : [])];
  return hasGap(gaps, "agent-down") || gaps.every(({ reason }) => passing.includes(reason));
}

const digests = new WeakMap<Restriction, string>();

/** AppArmor makes one list of files and programs. An Allow rule with a source is an exception to a Block. */
function digestOf(restriction: Restriction): string {
  const { blocking, confined, after } = restriction;
  return cached(digests, restriction, () => {
    const allowing = after.filter(({ action, source }) => action === "Allow" && (source ?? confined.length > 0));
    const lists = confined.map((kind) => (kind === "process" ? "file" : kind));
    return digest([...new Set([...lists, ...[...blocking, ...allowing].map(identityOf)])].sort());
  });
}

export const createdAt = ({ metadata }: Pod): number => Date.parse(metadata.creationTimestamp ?? "") || 0;

/** A pod on a node that is down holds nothing up while others of its workload can be heard. */
function unlessNodeIsDown(pods: Pod[], fleet: Fleet): Pod[] {
  const up = pods.filter(({ spec }) => [fleet.node(spec.nodeName)].some((node) => node && isReady(node)));
  return up.length > 0 ? up : pods;
}

function subjectOf({ key, pods: all }: WorkloadSpec, anyNode: string | undefined, setting: Setting): Subject[] {
  const { fleet, reach, rollout, soonConfined } = setting;
  const { nodes, config } = reach;
  const node = all.find(({ spec }) => spec.nodeName)?.spec.nodeName ?? anyNode;
  const restricted = all
    .map((pod) => ({ pod, restrictions: reach.ofPod(placed(pod, node)) }))
    .filter(({ restrictions }) => restrictions.length > 0);
  const last = restricted.at(-1)?.pod;
  if (!last) return [];
  const restrictions = [...new Set(restricted.flatMap((each) => each.restrictions))];
  const running = restricted.flatMap(({ pod }) =>
    pod.spec.nodeName ? [{ pod, gaps: gapsWithAgent(pod, nodes, config) }] : [],
  );
  const held = running.filter(({ gaps }) => mustBeHeard(gaps, soonConfined)).map(({ pod }) => pod);
  const isHeld = running.length > 0 ? held.length > 0 : !isExempt(gapsOf(last, nodes, { assumed: "bpf" }));
  const matters = isHeld && !isAccepted(rollout.accept, { workload: key });
  const pods = matters ? unlessNodeIsDown(held, fleet) : [];
  const hasList = restrictions.some(({ confined }) => confined.length > 0);
  const labels = Object.entries(last.metadata.labels ?? {}).filter(([name]) => LASTING_LABELS.includes(name));
  return [
    {
      ...{ key, namespace: parseWorkloadKey(key).namespace, labels: Object.fromEntries(labels) },
      ...{ restrictions, rules: digest([...new Set(restrictions.map(digestOf))].sort()).slice(0, 8) },
      ...{ pods, runsSince: pods.reduce((first, pod) => Math.min(first, createdAt(pod)), Infinity) },
      gap: running.flatMap(({ gaps }) => (hasGap(gaps, "agent-down") ? [] : gaps))[0],
      matters,
      needsStart: matters && hasList && !isAccepted(rollout.accept, { workload: key, resource: START }),
    },
  ];
}

export function takeCensus(setting: Setting, jobs: Jobs): Subject[] {
  const { fleet, reach } = setting;
  const anyNode = fleet.all("Node").find(({ metadata }) => reach.nodes.enforcingOn(metadata.name))?.metadata.name;
  return workloadSpecs(fleet, jobs).flatMap((spec) => subjectOf(spec, anyNode, setting));
}
