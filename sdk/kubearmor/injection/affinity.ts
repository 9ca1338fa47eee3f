/** Puts the requirements that keep a pod off some nodes into its node affinity, and takes them out again. */
import { isDeepStrictEqual } from "node:util";
import { AGENT_RUN_LABEL, ENFORCER_LABELS, OUTAGE_LABEL } from "../../model/enforcer.ts";
import type { NodeSelector, NodeSelectorTerm, PodSpec } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL } from "../../model/names.ts";

export type Requirement = NonNullable<NodeSelectorTerm["matchExpressions"]>[number];

/** What is added to a pod's node affinity to keep it off some nodes. A node must meet one of the terms. */
export type Exclusion = NodeSelectorTerm[];

/**
 * The enforcer labels that a pod with a profile must avoid. `apparmor-pending` is not one: a node has it whenever its
 * agent restarts, and the descheduler evicts, and a restarted kubelet fails, each pod whose affinity is no longer met.
 */
export const OTHER_KINDS = ENFORCER_LABELS.filter((label) => !label.startsWith("apparmor"));

export function requiredAffinity({ affinity }: PodSpec): NodeSelector | undefined {
  return affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
}

export function withRequiredAffinity(spec: PodSpec, required: NodeSelector | undefined): PodSpec {
  const nodeAffinity = { ...spec.affinity?.nodeAffinity, requiredDuringSchedulingIgnoredDuringExecution: required };
  return { ...spec, affinity: { ...spec.affinity, nodeAffinity } };
}

const isEmpty = ({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm): boolean =>
  matchExpressions.length + matchFields.length === 0;

/** Builds a term from its two lists, and leaves out one that is empty. */
function term(list: (part: keyof NodeSelectorTerm) => Requirement[]): NodeSelectorTerm {
  const [matchExpressions, matchFields] = [list("matchExpressions"), list("matchFields")];
  return { ...(matchExpressions.length > 0 && { matchExpressions }), ...(matchFields.length > 0 && { matchFields }) };
}

const distinct = (terms: NodeSelectorTerm[]): NodeSelectorTerm[] => [
  ...new Map(terms.map((each) => [JSON.stringify(each), each])).values(),
];

/** A selector's terms are alternatives, so the exclusion goes into each. An empty term matches no node, and stays empty. */
export function withExclusion(selector: NodeSelector | undefined, exclusion: Exclusion): NodeSelector {
  const extend = (own: NodeSelectorTerm): NodeSelectorTerm[] =>
    exclusion.map((added) => term((part) => [...(own[part] ?? []), ...(added[part] ?? [])]));
  const terms = selector?.nodeSelectorTerms.flatMap((each) => (isEmpty(each) ? each : extend(each)));
  return { nodeSelectorTerms: distinct(terms ?? extend({})) };
}

/** Whether the controller added this requirement. Nobody else would write one of these. */
const isOurs = ({ key, operator, values = [] }: Requirement): boolean =>
  operator === "NotIn" &&
  (key === OUTAGE_LABEL ||
    key === AGENT_RUN_LABEL ||
    (key === ENFORCER_LABEL && OTHER_KINDS.every((label, index) => values[index] === label)));

const withoutOurs = (own: NodeSelectorTerm): NodeSelectorTerm =>
  term((part) => (own[part] ?? []).filter((requirement) => !isOurs(requirement)));

/** Whether `withExclusion` made this selector. */
export function hasExclusion(selector: NodeSelector | undefined): selector is NodeSelector {
  return selector?.nodeSelectorTerms.some(({ matchExpressions }) => matchExpressions?.some(isOurs)) ?? false;
}

/** The requirements that the pod's owner could have written too. They are noted on the pod, so that they can be removed. */
export function ambiguousPart(exclusion: Exclusion): Exclusion {
  return exclusion.map(withoutOurs).filter((each) => !isEmpty(each));
}

/** `own` without the requirements of `added`, or undefined if it lacks one of them. */
function subtract(own: NodeSelectorTerm, added: NodeSelectorTerm): NodeSelectorTerm | undefined {
  const left = { matchExpressions: [...(own.matchExpressions ?? [])], matchFields: [...(own.matchFields ?? [])] };
  for (const part of ["matchExpressions", "matchFields"] as const) {
    for (const requirement of added[part] ?? []) {
      const index = left[part].findLastIndex((each) => isDeepStrictEqual(each, requirement));
      if (index < 0) return undefined;
      left[part].splice(index, 1);
    }
  }
  return term((part) => left[part]);
}

/** Undoes `withExclusion`, given the `ambiguousPart` of what it added. */
export function withoutExclusion({ nodeSelectorTerms }: NodeSelector, noted: Exclusion): NodeSelector | undefined {
  let extended = 0;
  const terms = nodeSelectorTerms.map((each) => {
    if (!each.matchExpressions?.some(isOurs)) return each;
    // Each of the pod's own terms became one for each alternative, in their order.
    return withoutOurs(subtract(each, noted[extended++ % noted.length] ?? {}) ?? each);
  });
  const wasAllOurs = terms.some((each, index) => isEmpty(each) && !isEmpty(nodeSelectorTerms[index] ?? {}));
  return wasAllOurs ? undefined : { nodeSelectorTerms: distinct(terms) };
}
