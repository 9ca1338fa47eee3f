/** Why a workload with stale pods is left alone, whatever the method. The first objection wins. */
import { matchesWorkload } from "../model/glob.ts";
import type { Pod } from "../model/kubernetes.ts";
import { SKIP_ANNOTATION } from "../model/names.ts";
import type { Skip } from "../model/reasons.ts";
import { command, listSome } from "../model/wording.ts";
import { ownerSays, type Candidate } from "./candidate.ts";
import { operatorRestart } from "./operators.ts";
import { isReady, isTerminating, ordinalOf } from "./pod.ts";
import { outgrowsQuota } from "./quota.ts";
import { isKind, isMirror, isRollout, type Workload } from "./workload.ts";

/** The run record holds the UID of each pod in flight, and must fit in one object. */
export const MOST_PODS_IN_A_WORKLOAD = 10_000;

type Objection = (candidate: Candidate) => Skip | false | undefined;

const DO_NOT_DISRUPT = {
  "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
  "karpenter.sh/do-not-disrupt": "true",
};

function rollout(verb: string, { namespace, kind, name }: Workload): string {
  return command("kubectl", "rollout", verb, "-n", namespace, `${kind.toLowerCase()}/${name}`);
}

const excluded: Objection = ({ policy, workload }) =>
  matchesWorkload(policy.exclude, workload) && {
    reason: "excluded",
    detail: "It is named in exclude; take it out to have it restarted.",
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
  const gone = workload.controller ? isTerminating(workload.controller) : !workload.operator;
  return gone && DELETED;
};

export const DELETED: Skip = { reason: "deleted", detail: "It is being deleted, so there is nothing to do." };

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
      `or add "${namespace}/${name}" to allowOperatorOwned to have it evicted.`,
  };
};

const kindNotAskedFor: Objection = ({ policy, workload, stale }) => {
  const kinds = [
    ["StatefulSet", "statefulSets", "statefulset"],
    ["DaemonSet", "daemonSets", "daemonset"],
  ] as const;
  const [, argument, reason] = kinds.find(([kind]) => workload.kind === kind) ?? [];
  if (!argument || !reason || policy[argument] === "restart") return undefined;
  const { type, rollingUpdate } = workload.controller?.spec.updateStrategy ?? {};
  const byHand =
    type === "OnDelete" || rollingUpdate?.partition || !workload.controller
      ? `delete its pods one at a time, starting with ${command("kubectl", "delete", "pod", "-n", workload.namespace, stale.at(-1)?.metadata.name ?? "")}`
      : `run ${rollout("restart", workload)}`;
  return { reason, detail: `${workload.kind}s are left alone by default; set ${argument}: "restart", or ${byHand}.` };
};

const doNotDisrupt: Objection = ({ workload }) => {
  const [key, value] =
    Object.entries(DO_NOT_DISRUPT).find(([key, value]) =>
      workload.pods.some((pod) => pod.metadata.annotations?.[key] === value),
    ) ?? [];
  return (
    key !== undefined && {
      reason: "do-not-disrupt",
      detail: `Its pods are annotated ${key}: "${value}"; its owner can restart it when that is safe.`,
    }
  );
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

export function revisionsWithPods({ replicaSets, pods }: Workload): number {
  const owns = (owner: string): boolean =>
    pods.some(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uid === owner));
  return replicaSets.filter(({ metadata, spec }) => spec.replicas || owns(metadata.uid)).length;
}

/** Whether a pod's successor would come from another template than the pod did. */
function hasUnshippedChange(workload: Workload): boolean {
  const { spec, status = {} } = workload.controller ?? {};
  if (!spec) return false;
  if (workload.kind === "Deployment") return (status.updatedReplicas ?? 0) < (status.replicas ?? 0);
  if (workload.kind === "DaemonSet") return (status.updatedNumberScheduled ?? 0) < (status.currentNumberScheduled ?? 0);
  if (workload.kind === "StatefulSet") {
    // Pods below the partition come back on the revision that they have.
    const partition = spec.updateStrategy?.rollingUpdate?.partition ?? 0;
    const behind = (pod: Pod): boolean => pod.metadata.labels?.["controller-revision-hash"] !== status.updateRevision;
    return workload.pods.some((pod) => ordinalOf(pod) >= partition && behind(pod));
  }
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
export function rollsByItself({ kind, controller }: Workload): boolean {
  return kind === "Deployment" || controller?.spec.updateStrategy?.type === "RollingUpdate";
}

const unhealthy: Objection = ({ workload }) => {
  const unready = workload.pods.filter((pod) => !isReady(pod)).map((pod) => pod.metadata.name);
  const ready = workload.pods.length - unready.length;
  if (unready.length === 0 && ready >= workload.replicas) return undefined;
  const which = unready.length > 0 ? ` (not ${listSome(unready)})` : "";
  return {
    reason: "unhealthy",
    detail: `It was already unhealthy, with ${ready} of ${workload.replicas} pods Ready${which}; repair it first.`,
  };
};

const notAdmitted: Objection = ({ admissions, workload }) => {
  const admission = admissions?.get(workload.key);
  if (
    admission?.verdict === "refused" ||
    (admission?.verdict === "quota" && outgrowsQuota(workload, admission.message))
  ) {
    return {
      reason: "admission-refused",
      detail: `A new pod would be refused (${admission.message}); fix that before its pods are lost some other way.`,
    };
  }
  return (
    admission?.verdict === "bare" && {
      reason: "would-not-inject",
      detail: "In a dry run its new pod lacks what until asks for; check the webhook's selectors and its opt-outs.",
    }
  );
};

const OBJECTIONS = [
  excluded,
  rolledBack,
  ownerSkip,
  notRecreated,
  operatorOwned,
  kindNotAskedFor,
  doNotDisrupt,
  tooLarge,
  paused,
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
