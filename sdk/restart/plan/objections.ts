/** Why a workload with stale pods is left alone, whatever the method. The first objection wins. */
import { isReady, ordinalOf } from "../../fleet/pod.ts";
import { isDeleted, isKind, isMirror, isRollout, type Workload } from "../../fleet/workload.ts";
import { argument, argumentNames } from "../../model/argument-names.ts";
import { matchesWorkload } from "../../model/glob.ts";
import type { Controller, Pod } from "../../model/kubernetes.ts";
import { SKIP_ANNOTATION } from "../../model/names.ts";
import type { Skip } from "../../model/reasons.ts";
import { command, listSome } from "../../model/wording.ts";
import { ownerSays, type Candidate } from "./candidate.ts";
import { dataLossOf } from "./data-loss.ts";
import { protectionOf } from "./do-not-disrupt.ts";
import { operatorRestart } from "./operators.ts";
import { outgrowsQuota } from "./quota.ts";
import { missingReferences } from "./references.ts";
import { areAllStuck } from "./stuck.ts";
import { endangeredClaim } from "./volumes.ts";

/** The run record holds the UID of each pod in flight, and must fit in one object. */
export const MOST_PODS_IN_A_WORKLOAD = 10_000;

type Objection = (candidate: Candidate) => Skip | false | undefined;

function rollout(verb: string, { namespace, kind, name }: Workload): string {
  return command("kubectl", "rollout", verb, "-n", namespace, `${kind.toLowerCase()}/${name}`);
}

const excluded: Objection = ({ policy, workload }) =>
  matchesWorkload(policy.exclude, workload) && {
    reason: "excluded",
    detail: `It is named in ${argumentNames().exclusions}; take it out to have it restarted.`,
  };

const rolledBack: Objection = (candidate) => {
  const detail = candidate.rolledBack?.get(candidate.workload.key);
  return detail !== undefined && { reason: "rolled-back", detail };
};

const ownerSkip: Objection = ({ fleet, workload }) =>
  ownerSays(fleet, workload, SKIP_ANNOTATION) && {
    reason: "owner-skip",
    detail: `It or its namespace is annotated ${SKIP_ANNOTATION}; its owner can restart it, or remove that.`,
  };

export const DELETED: Skip = {
  reason: "deleted",
  detail: "It or its namespace is being deleted, so there is nothing to do.",
};

const deleted: Objection = ({ fleet, workload }) => isDeleted(fleet, workload) && DELETED;

const notRecreated: Objection = ({ workload }) => {
  if (workload.pods.some(isMirror)) {
    return { reason: "mirror-pod", detail: "The kubelet runs it from a file that no webhook sees; change that file." };
  }
  if (isKind(workload, "Pod")) {
    return { reason: "bare-pod", detail: "Nothing would recreate this pod; delete and create it yourself." };
  }
  if (isKind(workload, "Job")) {
    return { reason: "job", detail: "A restart would lose the Job's work; let it finish, as later Jobs are injected." };
  }
  return !workload.controller && !workload.operator && DELETED;
};

const operatorOwned: Objection = ({ policy, workload }) => {
  const { operator, namespace, name } = workload;
  if (!operator || isRollout(workload)) return undefined;
  if ([workload, { ...operator, namespace }].some((ref) => matchesWorkload(policy.allowOperatorOwned, ref))) {
    return undefined;
  }
  const restart = operatorRestart(operator, namespace);
  return {
    reason: "operator-owned",
    detail:
      `${operator.kind} ${operator.name} manages it; ${restart ? `run ${restart}` : "restart it through its operator"}, ` +
      `or add "${namespace}/${name}" to ${argument("allowOperatorOwned")} to have it evicted.`,
  };
};

const kindNotAskedFor: Objection = ({ policy, workload, stale }) => {
  const kinds = [
    ["StatefulSet", "statefulSets", "statefulset"],
    ["DaemonSet", "daemonSets", "daemonset"],
  ] as const;
  const [, field, reason] = kinds.find(([kind]) => isKind(workload, kind)) ?? [];
  if (!field || !reason || policy[field] === "restart") return undefined;
  const wayOut = `set ${argument(field)}: "restart", or ${byHand(workload, stale)}`;
  return { reason, detail: `${workload.kind}s are left alone by default; ${wayOut}.` };
};

function byHand(workload: Workload, stale: Pod[]): string {
  const { type, rollingUpdate } = workload.controller?.spec.updateStrategy ?? {};
  if (workload.controller && type !== "OnDelete" && !rollingUpdate?.partition)
    return `run ${rollout("restart", workload)}`;
  const first = command("kubectl", "delete", "pod", "-n", workload.namespace, stale.at(-1)?.metadata.name ?? "");
  return `delete its pods one at a time, starting with ${first}`;
}

const doNotDisrupt: Objection = ({ workload, stale, now }) => {
  const protections = workload.pods.flatMap((pod) => {
    const protection = protectionOf(pod, now?.() ?? -Infinity);
    // Each new pod is protected for a time too, which is no reason to keep the old ones.
    return protection && (protection.until === undefined || stale.includes(pod)) ? [protection] : [];
  });
  const [first] = protections;
  if (!first) return undefined;
  const ends = protections.map(({ until }) => until);
  const wayOut = ends.includes(undefined)
    ? "its owner can restart it when that is safe"
    : `a run that starts after ${ends.sort().at(-1)} restarts it`;
  return { reason: "do-not-disrupt", detail: `Its pods are annotated ${first.annotation}; ${wayOut}.` };
};

const claimDeleted: Objection = ({ fleet, workload }) => {
  const cause = workload.pods
    .values()
    .map((pod) => endangeredClaim(fleet, pod))
    .find(Boolean);
  return (
    cause !== undefined && {
      reason: "claim-deleted",
      detail: `Its ${cause}, so a new pod would not find its data; copy the data out, or have the volume retained, and restart it yourself.`,
    }
  );
};

const dataLoss: Objection = (candidate) => {
  const { policy, workload } = candidate;
  const loss = matchesWorkload(policy.allowDataLoss, workload) ? undefined : dataLossOf(candidate);
  const consent = `add "${workload.namespace}/${workload.name}" to ${argument("allowDataLoss")}`;
  return loss && { reason: "data-loss", detail: `${loss.cause}; ${loss.remedy}, or ${consent}.` };
};

const missingReference: Objection = ({ missing, workload }) => {
  const lacks = missing?.get(workload.key);
  return lacks && missingReferences(lacks);
};

const tooLarge: Objection = ({ workload }) =>
  workload.allPods.length > MOST_PODS_IN_A_WORKLOAD && {
    reason: "too-large",
    detail: `It has more than ${MOST_PODS_IN_A_WORKLOAD} pods, which the run record cannot hold; restart it by hand.`,
  };

const paused: Objection = ({ workload }) =>
  workload.controller?.spec.paused === true && {
    reason: "paused",
    detail: `Somebody paused its rollout; once they agree, run ${rollout("resume", workload)}.`,
  };

const rolloutPaused: Objection = ({ fleet, workload }) => {
  const { spec, status } = fleet.get("Rollout", workload.uid) ?? {};
  const promote = command("kubectl", "argo", "rollouts", "promote", "-n", workload.namespace, workload.name);
  return (
    (spec?.paused === true || Boolean(status?.pauseConditions?.length)) && {
      reason: "paused",
      detail: `Its rollout is paused; once its owner agrees, run ${promote}.`,
    }
  );
};

export function revisionsWithPods({ replicaSets, pods }: Workload): number {
  const owns = (owner: string): boolean =>
    pods.some(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uid === owner));
  return replicaSets.filter(({ metadata, spec }) => spec.replicas || owns(metadata.uid)).length;
}

type Status = NonNullable<Controller["status"]>;

const LAGS: Record<string, (status: Status, workload: Workload) => boolean> = {
  Deployment: ({ updatedReplicas = 0, replicas = 0 }) => updatedReplicas < replicas,
  DaemonSet: ({ updatedNumberScheduled = 0, currentNumberScheduled = 0 }) =>
    updatedNumberScheduled < currentNumberScheduled,
  StatefulSet({ updateRevision }, { controller, pods }) {
    // Pods below the partition come back on the revision that they have.
    const partition = controller?.spec.updateStrategy?.rollingUpdate?.partition ?? 0;
    const behind = (pod: Pod): boolean => pod.metadata.labels?.["controller-revision-hash"] !== updateRevision;
    return pods.some((pod) => ordinalOf(pod) >= partition && behind(pod));
  },
};

/** Whether a pod's successor would come from another template than the pod did. */
function hasUnshippedChange(workload: Workload): boolean {
  const { spec, status = {} } = workload.controller ?? {};
  if (!spec) return false;
  const lags = LAGS[workload.kind];
  if (lags) return lags(status, workload);
  // A ReplicaSet keeps no revisions. Webhooks move images to mirrors, so only the last part is compared.
  const images = (pod: Pod): string[] =>
    pod.spec.containers.map(({ name, image }) => `${name} ${image?.split("/").pop()}`);
  const wanted = images({ ...spec.template } as Pod);
  return workload.pods.some((pod) => wanted.some((image) => !images(pod).includes(image)));
}

export function isRolling(workload: Workload): boolean {
  const { metadata, status } = workload.controller ?? {};
  return (
    (status?.observedGeneration ?? 0) < (metadata?.generation ?? 0) ||
    revisionsWithPods(workload) > 1 ||
    (rollsByItself(workload) && hasUnshippedChange(workload))
  );
}

const midRollout: Objection = ({ workload }) =>
  isRolling(workload) && {
    reason: "mid-rollout",
    detail: "It is halfway through a rollout; let that finish or undo it, and its new pods will be injected.",
  };

const pendingChange: Objection = ({ workload }) =>
  hasUnshippedChange(workload) && {
    reason: "pending-change",
    detail: "Its template has a change that its pods lack, which a restart would ship; roll that out or revert it.",
  };

/** Whether a change of its template makes its controller replace its pods. */
export function rollsByItself(workload: Workload): boolean {
  return isKind(workload, "Deployment") || workload.controller?.spec.updateStrategy?.type === "RollingUpdate";
}

const unhealthy: Objection = (candidate) => {
  if (areAllStuck(candidate)) return undefined;
  const { workload } = candidate;
  const unready = workload.pods.filter((pod) => !isReady(pod)).map((pod) => pod.metadata.name);
  const ready = workload.pods.length - unready.length;
  if (unready.length === 0 && ready >= workload.replicas) return undefined;
  const which = unready.length > 0 ? ` (not ${listSome(unready)})` : "";
  return {
    reason: "unhealthy",
    detail: `It was already unhealthy, with ${ready} of ${workload.replicas} pods Ready${which}; repair it first.`,
  };
};

export function refusedAdmission(message: string): Skip {
  return {
    reason: "admission-refused",
    detail: `A new pod would be refused (${message}); fix that before its pods are lost some other way.`,
  };
}

const notAdmitted: Objection = ({ admissions, workload }) => {
  const admission = admissions?.get(workload.key);
  if (
    admission?.verdict === "refused" ||
    (admission?.verdict === "quota" && outgrowsQuota(workload, admission.message))
  ) {
    return refusedAdmission(admission.message);
  }
  return (
    admission?.verdict === "bare" &&
    (admission.cause ?? {
      reason: "would-not-inject",
      detail: `In a dry run its new pod ${argumentNames().missesGoal}; check the webhook's selectors and its opt-outs.`,
    })
  );
};

const OBJECTIONS = [
  excluded,
  deleted,
  rolledBack,
  ownerSkip,
  notRecreated,
  // These three come before any objection that advises a restart by hand, which would do the same harm.
  claimDeleted,
  dataLoss,
  missingReference,
  operatorOwned,
  kindNotAskedFor,
  doNotDisrupt,
  tooLarge,
  paused,
  rolloutPaused,
  midRollout,
  pendingChange,
  unhealthy,
  notAdmitted,
];

export function firstObjection(candidate: Candidate): Skip | undefined {
  for (const objection of OBJECTIONS) {
    const skip = objection(candidate);
    if (skip) return skip;
  }
  return undefined;
}
