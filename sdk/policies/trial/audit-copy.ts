/** The policies that a trial writes. They only audit. */
import { canBeAudited, canBlock, socketsOf } from "../../model/security-policy/effects.ts";
import {
  flatten,
  type FlatRule,
  type PolicyObject,
  type PolicySpec,
  sectionsOf,
} from "../../model/security-policy/flatten.ts";
import { CONTAINER_KEY } from "../../model/security-policy/selects.ts";
import type { PolicyChange } from "../rollout/change.ts";
import { copyName } from "../rollout/names.ts";
import { kindsFor } from "./matching.ts";
import { kernelAudits } from "./needs.ts";
import { identityOf, type Restriction, without } from "./restriction.ts";

type Selector = NonNullable<PolicySpec["selector"]>;

interface Copy {
  /** Of the first policy that it stands for. */
  name: string;
  namespace?: string;
  selector: Selector;
  rules: FlatRule[];
}

/** The agent keeps one list of Audit rules for a whole pod, so a copy that named containers might raise nothing. */
function wholePods({ matchLabels = {}, matchExpressions }: Selector = {}): Selector {
  const labels = Object.entries(matchLabels).filter(([key]) => key !== CONTAINER_KEY);
  return {
    ...(labels.length > 0 && { matchLabels: Object.fromEntries(labels.sort()) }),
    ...(matchExpressions?.length && { matchExpressions }),
  };
}

/**
 * What the new policy blocks, and what the old one allowed: the agent says nothing of an allowed operation unless an
 * Audit rule matches it too.
 */
function copiesOf({ policy: { metadata, spec }, before = {} }: PolicyChange, lost: Set<string>): Copy[] {
  const { name, namespace } = metadata;
  const copy = (selector: Selector | undefined, rules: FlatRule[]): Copy => ({
    ...{ name, namespace, selector: wholePods(selector) },
    rules: rules.filter((rule) => canBeAudited(rule) || kernelAudits(rule)),
  });
  const kept = flatten(spec).filter((rule) => !lost.has(identityOf(rule)));
  const dropped = without(flatten(before), kept)
    .filter(({ action }) => action === "Allow")
    .map((rule) => ({ ...rule, readOnly: undefined, ownerOnly: undefined }));
  return [copy(spec.selector, flatten(spec).filter(canBlock)), copy(before.selector, dropped)].filter(
    ({ rules }) => rules.length > 0,
  );
}

function merge(copies: Copy[], keyOf: (copy: Copy) => unknown, join: (first: Copy, all: Copy[]) => Copy): Copy[] {
  const groups = Map.groupBy(copies, (copy) => JSON.stringify(keyOf(copy)));
  return [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map((first) => (group[1] ? join(first, group) : first)),
  );
}

/** A cluster policy can stand in where the selector has at most one label. */
function acrossNamespaces(copies: Copy[]): Copy[] {
  const fits = ({ namespace, selector }: Copy): boolean =>
    namespace !== undefined && !selector.matchExpressions && Object.keys(selector.matchLabels ?? {}).length < 2;
  const join = (first: Copy, all: Copy[]): Copy => {
    const labels = Object.entries(first.selector.matchLabels ?? {}).map((label) => label.join("="));
    const matchExpressions = [
      { key: "namespace", operator: "In", values: all.flatMap(({ namespace }) => namespace ?? []) },
      ...labels.map((label) => ({ key: "label", operator: "In", values: [label] })),
    ];
    return { ...first, namespace: undefined, selector: { matchExpressions } };
  };
  const alike = ({ selector, rules }: Copy): unknown => [selector, rules.map(identityOf)];
  return [...copies.filter((copy) => !fits(copy)), ...merge(copies.filter(fits), alike, join)];
}

/** The rules that some container loses while it stays under an Allow list, as when a selector no longer takes it. */
function lostBy(restrictions: Restriction[]): Set<string> {
  const listed = [...new Set(restrictions)].filter(({ confined }) => confined.length > 0);
  return new Set(listed.flatMap(({ earlier, after }) => without(earlier?.after ?? [], after).map(identityOf)));
}

export const copiesGlob = (id: string): string => `*-trial-${id}-*`;

/**
 * As few policies as audit what the changes could newly block, each for just the pods that it would be blocked in. Any
 * wider, and they would raise alerts for which the agent throttles a pod.
 */
export function auditCopies(
  changes: PolicyChange[],
  restrictions: Restriction[],
  { id, inNamespaces = false }: { id: string; inNamespaces?: boolean },
): PolicyObject[] {
  const lost = lostBy(restrictions);
  const ofPods = changes.filter(({ policy: { kind } }) => ["KubeArmorPolicy", "KubeArmorClusterPolicy"].includes(kind));
  const bySelector = merge(
    ofPods.flatMap((change) => copiesOf(change, lost)),
    ({ namespace, selector }) => [namespace, selector],
    (first, all) => ({ ...first, rules: all.flatMap(({ rules }) => rules) }),
  );
  return (inNamespaces ? bySelector : acrossNamespaces(bySelector)).map(
    ({ name, namespace, selector, rules }, index) => ({
      kind: namespace === undefined ? "KubeArmorClusterPolicy" : "KubeArmorPolicy",
      metadata: { name: copyName(name, `trial-${id}-${index}`), namespace },
      spec: auditing(selector, rules),
    }),
  );
}

/** `pts` and `allowedArgs` are left out, as AppArmor leaves them out when it blocks. */
function entriesFor(rule: FlatRule): { section: string; by: string; entry: object }[] {
  const { by, target, recursive, readOnly, ownerOnly, source } = rule;
  const fromSource = source === undefined ? undefined : [{ path: source }];
  const sockets = socketsOf(rule);
  if (sockets.length > 0) {
    return sockets.map((protocol) => ({ section: "network", by: "protocol", entry: { protocol, fromSource } }));
  }
  if (by === "capability") return [{ section: "capabilities", by, entry: { capability: target, fromSource } }];
  const entry = { [by]: target, recursive, ownerOnly, fromSource };
  return kindsFor(rule).map((section) => ({ section, by, entry: section === "file" ? { ...entry, readOnly } : entry }));
}

function auditing(selector: Selector, rules: FlatRule[]): PolicySpec {
  return { selector, ...sectionsOf(rules.flatMap(entriesFor)), action: "Audit" };
}
