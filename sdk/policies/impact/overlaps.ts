/**
 * Allow lists for one container add up. Each resource is tried against the others as they stand, so a rule that two of
 * them lose in one update, or a list that is deleted, narrows the sum with no trial.
 */
import { postureFor } from "../../kubearmor/coverage/rules.ts";
import { cached } from "../../model/cached.ts";
import { flatten, type PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Postures } from "../../model/security-policy/namespace-settings.ts";
import { selectedContainers } from "../../model/security-policy/selects.ts";
import { listSome } from "../../model/wording.ts";
import { ROLLOUT_LABEL } from "../rollout/names.ts";
import { keysOf, type Reaches, type Replicas } from "./reach.ts";
import { isVersionOf } from "./split.ts";

type Other = PolicyObject & { metadata: { labels?: Record<string, string> } };

const knownLists = new WeakMap<PolicyObject, Set<keyof Postures>>();

function listsOf(policy: PolicyObject): Set<keyof Postures> {
  return cached(knownLists, policy, () => {
    const rules =
      policy.kind === "KubeArmorPolicy" || policy.kind === "KubeArmorClusterPolicy" ? flatten(policy.spec) : [];
    return new Set(rules.flatMap((rule) => (rule.action === "Allow" && postureFor(rule)) || []));
  });
}

export const nameOf = ({ metadata: { namespace, name } }: PolicyObject): string =>
  namespace ? `${namespace}/${name}` : name;

/** The Allow lists of `stored` that are not, in any version, among `own`. */
export function foreignLists(own: PolicyObject[], stored: Other[]): PolicyObject[] {
  if (!own.some((policy) => listsOf(policy).size > 0)) return [];
  const scopeOf = ({ kind, metadata }: PolicyObject): string => `${kind}/${metadata.namespace}`;
  const byScope = Map.groupBy(own, scopeOf);
  return stored.filter(
    (other) =>
      listsOf(other).size > 0 &&
      !other.metadata.labels?.[ROLLOUT_LABEL] &&
      !byScope.get(scopeOf(other))?.some((policy) => isVersionOf(policy, other)),
  );
}

function sharesContainer(replicas: Replicas, ...policies: [PolicyObject, PolicyObject]): boolean {
  const others = selectedContainers(policies[1], replicas);
  return others.length > 0 && selectedContainers(policies[0], replicas).some((name) => others.includes(name));
}

export function overlaps(policy: PolicyObject, foreign: PolicyObject[], reaches: Reaches): string[] {
  const { namespace } = policy.metadata;
  const found = foreign
    .filter(({ metadata }) => !namespace || !metadata.namespace || metadata.namespace === namespace)
    .filter((other) => !listsOf(other).isDisjointFrom(listsOf(policy)))
    .flatMap((other) => {
      const shared = reaches.of(namespace ? policy : other).find((each) => sharesContainer(each, policy, other));
      return shared ? [{ other, shared }] : [];
    });
  if (found.length === 0) return [];
  return [
    `Its Allow list adds up with that of ${listSome(found.map(({ other }) => nameOf(other)))}, as in ` +
      `${listSome(keysOf(found.map(({ shared }) => shared)))}. To delete one of them, or to take a rule from both at ` +
      "once, would block with no trial. Join them in one PolicySet, where such a change is tried.",
  ];
}
