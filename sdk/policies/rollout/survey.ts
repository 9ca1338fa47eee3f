/** Whom a change restricts, and what stands against it before anything is tried. The update and its preview both ask here. */
import type { Fleet } from "../../fleet/fleet.ts";
import { gapsWithAgent } from "../../kubearmor/injection/protection.ts";
import type { Cluster } from "../../model/cluster.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { listSome } from "../../model/wording.ts";
import { listsToRun } from "../learn/dry-run.ts";
import { lackingConsents, liftedFileLists } from "../learn/enforced.ts";
import { keyOf } from "../learn/list.ts";
import type { ProgramList } from "../learn/list.ts";
import { specConflicts } from "../specs/conflicts.ts";
import { readJobs } from "../specs/jobs.ts";
import { conflictMessage } from "../specs/messages.ts";
import { staysUnprotected, workloadSpecs } from "../specs/workloads.ts";
import { mustBeHeard } from "../trial/census.ts";
import { type Affected, Restrictions } from "./change.ts";
import { isForNodes } from "./kinds.ts";
import { NodeRestrictions } from "./nodes/change.ts";
import { nodeRefusal } from "./nodes/refusal.ts";
import type { RolloutRequest } from "./request.ts";
import type { Scope } from "./scope.ts";
import { untrackedRefusals } from "./untracked.ts";

export interface Survey {
  restrictions: Restrictions;
  nodes: NodeRestrictions;
  /** One workload's learnt lists, if they are to have a dry run in place of the trial. */
  lists: ProgramList[];
  /** Why the change must not be made at all. */
  refusal?: string;
  /** Whether some workload is to be tried: one that is protected, or soon will be, or one that has no pod just now. */
  triesPods: boolean;
  /** The workloads that it would restrict, and that have no protected pod. */
  unprotected: string[];
}

export function restrictionsOf({ changes, stored, config, postures }: Scope, fleet: Fleet): Restrictions {
  const forPods = stored.filter((policy) => !isForNodes(policy));
  return new Restrictions(changes, forPods, fleet, { ...config, postureChange: postures });
}

const isProtected = ({ nodes, config }: Restrictions, pod: Pod, soonConfined?: boolean): boolean =>
  mustBeHeard(gapsWithAgent(pod, nodes, config), soonConfined);

/** Those on which a stage can show something. */
export function protectedAmong(restrictions: Restrictions, soonConfined = false): Affected[] {
  return restrictions
    .affected()
    .filter(({ pods }) => pods.some(({ pod }) => isProtected(restrictions, pod, soonConfined)));
}

export async function surveyChange(
  cluster: Cluster,
  fleet: Fleet,
  scope: Scope,
  { rollout: { accept, lists: consents }, soonConfined }: Pick<RolloutRequest, "rollout" | "soonConfined">,
): Promise<Survey> {
  const restrictions = restrictionsOf(scope, fleet);
  const nodes = new NodeRestrictions(scope, restrictions.nodes);
  const isForPods = scope.changes.length > 0 || scope.postures !== undefined;
  const jobs = isForPods ? await readJobs(cluster) : { jobs: [], cronJobs: [] };
  const conflicts = specConflicts(restrictions, fleet, accept, jobs);
  const lists = listsToRun(scope.changes);
  const podsOf = (key: string): Pod[] => workloadSpecs(fleet, jobs).find((each) => each.key === key)?.pods ?? [];
  const refusals = [
    ...lackingConsents(lists, consents),
    ...lists.flatMap((list) => liftedFileLists(list, podsOf(keyOf(list)), scope.stored)),
    ...(conflicts.length > 0 ? [conflictMessage(conflicts)] : []),
    ...untrackedRefusals(scope.changes, restrictions, fleet),
  ];
  const tried = new Set(protectedAmong(restrictions, soonConfined).map(({ workload }) => workload.key));
  const hasIdle = (): boolean =>
    workloadSpecs(fleet, jobs).some(
      (spec) =>
        spec.idle &&
        spec.pods.some((pod) => restrictions.ofPod(pod).length > 0) &&
        !staysUnprotected(spec, restrictions.nodes),
    );
  return {
    restrictions,
    nodes,
    lists,
    refusal: refusals.length > 0 ? refusals.join("\n") : await nodeRefusal(cluster, nodes, accept),
    // A learnt list selects by a label that no template has, and must never pass for want of a pod.
    triesPods: lists.length > 0 || (scope.hasAgents && (tried.size > 0 || hasIdle())),
    unprotected: restrictions.affected().flatMap(({ workload: { key } }) => (tried.has(key) ? [] : key)),
  };
}

export const isAtOnce = ({ triesPods, nodes }: Survey): boolean => !triesPods && nodes.restricted().length === 0;

export const AT_ONCE = "No running pod would be kept from anything new, so there is nothing to try and no stages.";

export function unprotectedNote({ unprotected }: Survey): string | undefined {
  if (unprotected.length === 0) return undefined;
  return `It does not wait for ${listSome(unprotected, 10)}, where no policy can be enforced; \`npx pulumi-kubearmor coverage\` says why.`;
}
