import { webhooksServedBy } from "../../fleet/webhook-backends.ts";
import { isKind, type Workload } from "../../fleet/workload.ts";
import { matchesGlob } from "../../model/glob.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { PREFLIGHT_LABEL, SYSTEM_NAMESPACES } from "../../model/names.ts";
import type { Policy } from "../../model/policy.ts";
import { providerOf, selectsByName, type NamedNamespace } from "../../model/provider-namespaces.ts";
import { NO_PODS, type Skip } from "../../model/reasons.ts";
import type { Method } from "../../model/report.ts";
import { matchesSelector } from "../../model/selector.ts";
import type { Situation } from "./candidate.ts";
import { chooseMethod } from "./method.ts";
import { notesOn, type Notes } from "./notes.ts";
import { firstObjection } from "./objections.ts";
import { areAllStuck, firstStuck } from "./stuck.ts";

export interface Planned extends Notes {
  outcome: "planned";
  method: Method;
  stale: Pod[];
  /** The workload serves a webhook, so no other workload may replace pods meanwhile. */
  alone?: boolean;
}

export type Assessment = Planned | { outcome: "current"; reason?: typeof NO_PODS } | ({ outcome: "skipped" } & Skip);

export function isInScope(
  { fleet, policy, goal }: Pick<Situation, "fleet" | "policy" | "goal">,
  workload: Workload,
): boolean {
  const name = workload.namespace;
  return (
    takesNamespace(policy, { name, labels: fleet.namespace(name)?.metadata.labels }) &&
    !isOfPreflight(workload) &&
    hasLabels(workload, policy.selector) &&
    (!policy.where || workload.pods.some((pod) => goal.concerns(pod)))
  );
}

function takesNamespace(policy: Policy, { name, labels }: NamedNamespace): boolean {
  const named = (globs: string[]): boolean => globs.some((glob) => matchesGlob(glob, name));
  const included = SYSTEM_NAMESPACES.includes(name)
    ? policy.namespaces?.includes(name) === true
    : named(policy.namespaces ?? ["*"]);
  return (
    included &&
    !named(policy.excludeNamespaces) &&
    !isLeftToProvider(policy, { name, labels }) &&
    matchesSelector(policy.namespaceSelector ?? {}, labels)
  );
}

export function isLeftToProvider(
  { namespaces, namespaceSelector = {}, until }: Policy,
  namespace: NamedNamespace,
): boolean {
  if (!providerOf(namespace) || namespaces?.includes(namespace.name) || selectsByName(namespaceSelector)) return false;
  // A run that unconfines does enter the provider's namespaces, as a pod there may once have been given a profile.
  return until?.confined !== false;
}

/** Whether it is a run's own preflight Job or pod. Those exist while the run plans, and a killed run can leave one. */
export function isOfPreflight(workload: Workload): boolean {
  return (
    (isKind(workload, "Job") || isKind(workload, "Pod")) &&
    workload.pods.some(({ metadata }) => metadata.labels?.[PREFLIGHT_LABEL] !== undefined)
  );
}

/** A workload's labels are those of its pods, overlaid with its own. */
export function hasLabels(workload: Workload, selector: Policy["selector"]): boolean {
  if (!selector) return true;
  const podLabels = (workload.template ?? workload.pods[0])?.metadata?.labels;
  return matchesSelector(selector, { ...podLabels, ...workload.controller?.metadata.labels });
}

export function assess(situation: Situation, workload: Workload): Assessment {
  const { goal } = situation;
  const pods = workload.pods.filter((pod) => goal.concerns(pod));
  const statuses = pods.map((pod) => goal.statusOf(pod));
  const stale = workload.replicas === 0 ? [] : pods.filter((_, index) => statuses[index] === "stale");
  if (stale.length === 0) {
    const detail = situation.rolledBack?.get(workload.key);
    if (detail !== undefined) return { outcome: "skipped", reason: "rolled-back", detail };
    const unreachable = statuses.find((status) => typeof status === "object");
    return unreachable
      ? { outcome: "skipped", ...unreachable }
      : (withoutNodes(workload) ?? assessCurrent(situation, pods));
  }
  const candidate = { ...situation, workload, stale };
  const method = firstObjection(candidate) ?? (areAllStuck(candidate) ? "evict" : chooseMethod(candidate));
  if (typeof method === "object") return { outcome: "skipped", ...(firstStuck(candidate) ?? method) };
  const alone = webhooksServedBy(situation.fleet, workload).length > 0;
  return { outcome: "planned", method, stale, ...notesOn(candidate, method), ...(alone && { alone }) };
}

function assessCurrent({ goal }: Situation, pods: Pod[]): Assessment {
  if (!goal.shortfall) return { outcome: "current" };
  const placed = pods.filter(({ spec }) => spec.nodeName !== undefined);
  for (const pod of placed) {
    const shortfall = goal.shortfall(pod);
    if (shortfall) return { outcome: "skipped", ...shortfall };
  }
  return placed.length > 0 ? { outcome: "current" } : { outcome: "current", reason: NO_PODS };
}

/** KubeArmor injects a pod when it is bound, so a workload with no pod on a node cannot be called current. */
function withoutNodes({ pods, replicas }: Workload): Assessment | undefined {
  if (replicas === 0 || pods.length === 0 || pods.some(({ spec }) => spec.nodeName !== undefined)) return undefined;
  const detail = "None of its pods is on a node, so there is nothing to restart yet; see why they are Pending.";
  return { outcome: "skipped", reason: "unhealthy", detail };
}

const TRANSIENT: readonly Skip["reason"][] = [
  "unhealthy",
  "mid-rollout",
  "budget-never-opens",
  "overlapping-budgets",
  "nowhere-to-go",
  "no-room",
];

/** A workload that was fit when the plan was made, and now has such a reason, is waited for before it is skipped. */
export function isTransient(reason: Skip["reason"]): boolean {
  return TRANSIENT.includes(reason);
}
