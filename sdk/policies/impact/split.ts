/**
 * A node has one set of rules for each AppArmor profile. So a selector that takes only some of the containers under a
 * profile cannot be honoured there: all of them get the policy's rules, or none does.
 */
import { isDeepStrictEqual } from "node:util";
import type { Workload } from "../../fleet/workload.ts";
import { effectiveProfile, hasKubeArmorProfile } from "../../kubearmor/injection/confinement.ts";
import { untrackedGap } from "../../kubearmor/injection/protection.ts";
import type { Pod, PodTemplate } from "../../model/kubernetes.ts";
import { changesProfiles } from "../../model/security-policy/effects.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { selectableLabels, selects } from "../../model/security-policy/selects.ts";
import { listSome, plural } from "../../model/wording.ts";
import { isRolling, rollsByItself } from "../../restart/plan/objections.ts";
import { copyName } from "../rollout/names.ts";
import type { ClusterSnapshot } from "./snapshot.ts";

interface Member {
  workload: Workload;
  pod: Pod;
  container: string;
}

/** The containers that run under one profile on one node. */
export interface SharedProfile {
  node: string;
  profile: string;
  members: Member[];
}

export interface SplitVerdict {
  refusal?: string;
  warnings: string[];
}

const MOST_DESCRIBED = 3;

/** A program may have hundreds of policies, which all ask of one snapshot. */
const sharedIn = new WeakMap<ClusterSnapshot, SharedProfile[]>();

function sharedProfiles({ workloads, nodes, config }: ClusterSnapshot): SharedProfile[] {
  const isEnforced = ({ metadata: { namespace = "" }, spec: { nodeName } }: Pod): boolean =>
    nodes.enforcerOf(nodeName) === "apparmor" && !untrackedGap(namespace, nodes.poolOf(nodeName), config?.untracked);
  const found = new Map<string, SharedProfile>();
  for (const workload of [...workloads.values()].flat()) {
    for (const pod of workload.pods.filter(isEnforced)) {
      for (const container of pod.spec.containers.filter((each) => hasKubeArmorProfile(pod, each))) {
        const [node = "", profile = ""] = [pod.spec.nodeName, effectiveProfile(pod, container)?.split("/")[1]];
        const shared = found.get(`${node}/${profile}`) ?? { node, profile, members: [] };
        shared.members.push({ workload, pod, container: container.name });
        found.set(`${node}/${profile}`, shared);
      }
    }
  }
  return [...found.values()].filter(({ members }) => members.length > 1 && new Set(members.map(identityOf)).size > 1);
}

/** No selector can tell replicas apart, so most profiles need not be set against each policy. */
const identityOf = ({ workload, pod, container }: Member): string =>
  JSON.stringify([workload.namespace, container, selectableLabels(pod.metadata.labels).sort()]);

const takes = (policy: PolicyObject, { workload, pod, container }: Member, like: PodTemplate = pod): boolean =>
  selects(policy, { namespace: workload.namespace, labels: like.metadata?.labels, containers: [container] });

const divides = (policy: PolicyObject, members: Member[]): boolean =>
  new Set(members.map((member) => takes(policy, member))).size > 1;

export function splitBy(policy: PolicyObject, snapshot: ClusterSnapshot): SharedProfile[] {
  const shared = sharedIn.get(snapshot) ?? sharedProfiles(snapshot);
  sharedIn.set(snapshot, shared);
  return changesProfiles(policy) ? shared.filter(({ members }) => divides(policy, members)) : [];
}

/** Whether its rollout waits for somebody. */
function isStalled({ controller }: Workload): boolean {
  const { spec, status } = controller ?? {};
  return (
    Boolean(spec?.paused) ||
    Boolean(spec?.updateStrategy?.rollingUpdate?.partition) ||
    (status?.conditions ?? []).some(({ type, status }) => type === "Progressing" && status === "False")
  );
}

/** Whether a rollout is under way that will replace the pod by one that the selector treats otherwise. */
function isOnItsWayOut(policy: PolicyObject, member: Member): boolean {
  const { workload } = member;
  const isMoving = rollsByItself(workload) && isRolling(workload) && !isStalled(workload);
  return isMoving && takes(policy, member) !== takes(policy, member, workload.template);
}

/** The policy itself, under its own name or the one that Pulumi derived, or a rollout's copy of it. */
export function isVersionOf({ metadata: { name } }: PolicyObject, { metadata: stored }: PolicyObject): boolean {
  return (
    [stored.name, stored.name.replace(/-[0-9a-f]{7,8}$/, "")].includes(name) ||
    stored.name.startsWith(copyName(name, "stage-"))
  );
}

const versionsInForce = (policy: PolicyObject, stored: PolicyObject[]): PolicyObject[] =>
  stored.filter((each) => isVersionOf(policy, each) && changesProfiles(each));

/** Whether a version with this very selector is in force, so that no split can be this update's doing. */
export function keepsSelector(policy: PolicyObject, stored: PolicyObject[]): boolean {
  return versionsInForce(policy, stored).some(({ spec }) => isDeepStrictEqual(spec.selector, policy.spec.selector));
}

/**
 * Only a split that this update would bring about, and that would last, is refused. One that `stored`, the policies of
 * this kind and namespace, make already must not stop a stack from being updated, or its policy from being corrected.
 */
export function judgeSplits(policy: PolicyObject, splits: SharedProfile[], stored: PolicyObject[]): SplitVerdict {
  const inForce = versionsInForce(policy, stored);
  const staying = (members: Member[]): Member[] => members.filter((member) => !isOnItsWayOut(policy, member));
  const { passing, standing, added } = Object.groupBy(splits, ({ members }) => {
    if (!divides(policy, staying(members))) return "passing";
    return inForce.some((each) => divides(each, members)) ? "standing" : "added";
  });
  const lines = (some: SharedProfile[]): string[] => [
    ...some.slice(0, MOST_DESCRIBED).map((split) => `  ${describe(policy, split)}`),
    ...(some.length > MOST_DESCRIBED
      ? [`  So it is with ${plural(some.length - MOST_DESCRIBED, "more profile")}.`]
      : []),
  ];
  const report = (opening: string, some: SharedProfile[] | undefined, ending: string): string[] =>
    some ? [[`${opening} ${EFFECT}`, ...lines(some), ending].join("\n")] : [];
  return {
    refusal: report("Its selector would split", added, WAY_OUT)[0],
    warnings: [
      ...report("Its selector already splits", standing, WAY_OUT),
      ...report("Its selector splits", passing, "That ends with their rollout, which is under way."),
    ],
  };
}

const EFFECT = "pods that share an AppArmor profile, so that all of them get its rules, or none does.";
const WAY_OUT =
  "Select all of these pods or none, or replace them first: a new pod gets a profile for its own labels. Privileged " +
  "containers of one workload always share theirs, so give those that need other rules a workload of their own.";

function describe(policy: PolicyObject, { node, profile, members }: SharedProfile): string {
  const [taken, left] = [true, false].map((wanted) => members.filter((each) => takes(policy, each) === wanted)) as [
    Member[],
    Member[],
  ];
  const names = (some: Member[]): string =>
    listSome([...new Set(some.map(({ pod, workload }) => `${workload.namespace}/${pod.metadata.name}`))]);
  const cause = difference(policy, taken[0] as Member, left[0] as Member);
  return `On node ${node}, of the pods under ${profile}, it selects ${names(taken)} but not ${names(left)}: they differ in ${cause}.`;
}

function difference(policy: PolicyObject, taken: Member, left: Member): string {
  const [its, other] = [taken, left].map(({ pod }) => new Set(selectableLabels(pod.metadata.labels))) as [
    Set<string>,
    Set<string>,
  ];
  const { matchLabels, matchExpressions = [] } = policy.spec.selector ?? {};
  const named = new Set([...selectableLabels(matchLabels), ...matchExpressions.flatMap(({ values = [] }) => values)]);
  const labels = [...its.symmetricDifference(other).intersection(named)];
  if (labels.length > 0) return `the label ${listSome(labels)}`;
  return taken.workload.namespace === left.workload.namespace ? "the container's name" : "their namespace";
}
