/** What is worth knowing about a planned workload, but stops nothing. */
import { holdRival } from "../../fleet/hold.ts";
import { webhooksServedBy } from "../../fleet/webhook-backends.ts";
import { isKind, isStampable, startsBeforeStop } from "../../fleet/workload.ts";
import { argument, quotedArgument } from "../../model/argument-names.ts";
import { formatDuration, milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import type { Container, PodSpec } from "../../model/kubernetes.ts";
import { warning, type Method } from "../../model/report.ts";
import { listSome } from "../../model/wording.ts";
import type { Candidate } from "./candidate.ts";
import { dataLossOf } from "./data-loss.ts";
import { storageLost } from "./data.ts";
import { longestHold, longestSoak } from "./method.ts";
import { Placement } from "./placement.ts";
import { areAllStuck } from "./stuck.ts";
import { writableVolumes } from "./volumes.ts";
import { warmUpOf } from "./warm-up.ts";

type Note = (candidate: Candidate, method: Method, spec: PodSpec) => string | false | undefined;

const lostData: Note = (candidate) => {
  const loss = dataLossOf(candidate);
  return loss && `${loss.cause}; ${argument("allowDataLoss")} accepts that.`;
};

const lostScratch: Note = (_, __, spec) => {
  const { scratch } = storageLost(spec);
  return scratch.length > 0 && `The scratch data in ${listSome(scratch)} is lost.`;
};

const warmsUp: Note = (candidate) =>
  warmUpOf(candidate, candidate.workload, longestSoak(candidate.policy)) > 0 &&
  `It has no readiness probe to show when it serves, so each new pod is given ${argument("warmUp")}.`;

/** A tag with no digit in it, such as latest or main, names whatever was pushed last. */
function hasFloatingTag({ image = "", imagePullPolicy }: Container): boolean {
  return imagePullPolicy === "Always" && !image.includes("@") && !/:[^/]*\d[^/]*$/.test(image);
}

const floatingImage: Note = (_, __, { containers, initContainers = [] }) => {
  const images = new Set([...containers, ...initContainers].filter(hasFloatingTag).map(({ image = "" }) => image));
  const cause = `Its new pods pull ${listSome([...images])} afresh, so they may run another version than the old ones`;
  return images.size > 0 && `${cause}; pin a version or a digest.`;
};

const sharedData: Note = (candidate, method, spec) => {
  const { workload } = candidate;
  const overlaps = method === "surge" || (method === "evict" && startsBeforeStop(workload));
  const volumes = workload.replicas === 1 && overlaps ? writableVolumes(spec) : [];
  const wayOut = isStampable(workload)
    ? `if they must not, add "${workload.namespace}/${workload.name}" to ${argument("stopFirst")}`
    : `${argument("stopFirst")} cannot keep them apart, so if they must not, add it to ${quotedArgument("exclude")}`;
  return volumes.length > 0 && `Its old and new pod may run at once on ${listSome(volumes)}; ${wayOut}.`;
};

const downtime: Note = (candidate, method) => {
  const { workload } = candidate;
  if (method === "surge" || (method === "evict" && workload.replicas > 1)) return undefined;
  return method === "evict" && startsBeforeStop(workload)
    ? "It has no Ready pod for a time, and its new pod starts while the old one still stops."
    : "It is down until its new pod is Ready.";
};

const recreateIgnored: Note = ({ workload }, method) =>
  method === "evict" &&
  workload.controller?.spec.strategy?.type === "Recreate" &&
  "Despite its Recreate strategy, an evicted pod's successor starts while the old one still stops.";

const slowStop: Note = (candidate, method, { terminationGracePeriodSeconds = 0 }) => {
  const grace = terminationGracePeriodSeconds * SECOND;
  const stopsBeforeStart = !isKind(candidate.workload, "Deployment") || method === "recreate";
  return (
    stopsBeforeStart &&
    grace >= Math.max(milliseconds(candidate.policy.podTimeout), MINUTE) &&
    `Its pods may take ${formatDuration(grace)} to stop, and it fails if one outlasts ${argument("podTimeout")}.`
  );
};

const rivalToHold: Note = (candidate, method) => {
  const rival = method === "surge" && holdRival(candidate.workload, longestHold(candidate));
  return (
    rival && `The old pod cannot be held if ${rival.manager} applies its own minReadySeconds or strategy in mid-soak.`
  );
};

const needsNode: Note = (candidate, method) =>
  method === "surge" &&
  candidate.fleet.autoscaler !== undefined &&
  new Placement(candidate, candidate.workload, method).obstacle() &&
  `No node has room for its new pod, so the surge fails unless ${candidate.fleet.autoscaler} adds one within ${argument("podTimeout")}.`;

const servesWebhook: Note = ({ fleet, workload }) => {
  const webhooks = new Set(webhooksServedBy(fleet, workload).map(({ webhook }) => webhook));
  return webhooks.size > 0 && `It serves the webhook ${listSome([...webhooks])}, so it is restarted alone.`;
};

const WARNINGS = [lostData, floatingImage, sharedData];

const NOTES = [lostScratch, warmsUp, downtime, recreateIgnored, slowStop, rivalToHold, needsNode, servesWebhook];

export interface Notes {
  notes: string[];
  /** Something other than injection may go wrong with its new pods, which makes it a poor canary. */
  hasWarning?: boolean;
}

export function notesOn(candidate: Candidate, method: Method): Notes {
  const { goal, stale, workload } = candidate;
  if (areAllStuck(candidate))
    return { notes: stale.slice(0, 1).map((pod) => `${goal.stuck?.(pod)}. Only such pods are replaced.`) };
  const spec = (workload.template ?? stale[0])?.spec ?? { containers: [] };
  const apply = (rules: Note[]): string[] => rules.flatMap((note) => note(candidate, method, spec) || []);
  const warnings = apply(WARNINGS).map(warning);
  return { notes: [...warnings, ...apply(NOTES)], hasWarning: warnings.length > 0 };
}
