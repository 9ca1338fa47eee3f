/** The rules of a policy that reach their pods, and block nothing there. */
import { type AgentConfig, posturesIn } from "../../kubearmor/agent-config.ts";
import { postureFor } from "../../kubearmor/coverage/rules.ts";
import {
  ANY_PLACE,
  hasRealPathToo,
  keysOfPlace,
  keysOfRule,
  type Place,
  whyIneffective,
  whyOftenIneffective,
} from "../../kubearmor/ineffective.ts";
import { fieldsOf } from "../../kubearmor/unenforced.ts";
import { cached } from "../../model/cached.ts";
import type { FlatRule, PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Postures } from "../../model/security-policy/namespace-settings.ts";
import { selectedContainers } from "../../model/security-policy/selects.ts";
import { listSome, plural } from "../../model/wording.ts";
import { keysOf, namespacesOf, perReach, type Reaches, type Replicas } from "./reach.ts";
import type { ClusterSnapshot } from "./snapshot.ts";

/** The rest of a policy's rules are counted. */
const MOST_CAUSES = 3;

interface Site {
  replicas: Replicas;
  container: string;
  place: Place;
}

/** The containers, under the name of their entry point and under each of their own linked folders. */
const sitesIn = perReach((all) => {
  const sites = new Map<string, Site[]>();
  for (const replicas of all) {
    for (const [container, place] of replicas.places()) {
      for (const key of keysOfPlace(place)) cached(sites, key, () => []).push({ replicas, container, place });
    }
  }
  return sites;
});

/** Where the rule has no effect, and why. */
function whyIdle(rule: FlatRule, rules: FlatRule[], policy: PolicyObject, all: Replicas[]): string | undefined {
  const always = whyIneffective(rule, ANY_PLACE);
  if (always) return hasRealPathToo(rule, rules) ? undefined : `has no effect, as ${always}`;
  const idle = keysOfRule(rule)
    .flatMap((key) => sitesIn(all).get(key) ?? [])
    .filter(
      (site) => whyIneffective(rule, site.place) && selectedContainers(policy, site.replicas).includes(site.container),
    );
  if (idle[0]) {
    const workloads = listSome(keysOf(idle.map(({ replicas }) => replicas)));
    return `has no effect in ${workloads}, as ${whyIneffective(rule, idle[0].place)}`;
  }
  // An Allow list that lacks a real path fails its trial.
  const often = rule.action === "Block" ? whyOftenIneffective(rule, rules) : undefined;
  return often && `may have no effect, as ${often}`;
}

/** The agent matches an Audit rule itself, by the path that a program asked for. */
export function ineffectiveRules(policy: PolicyObject, rules: FlatRule[], reaches: Reaches): string[] {
  const all = reaches.within(policy.metadata.namespace);
  const enforced = rules.filter(({ action }) => action !== "Audit");
  const byCause = Map.groupBy(enforced, (rule) => whyIdle(rule, enforced, policy, all));
  byCause.delete(undefined);
  const lines = [...byCause].map(([why, group]) => `Its ${fieldsOf(group)} ${why}`);
  const rest = lines.length - MOST_CAUSES;
  const more = rest > 0 ? [`It is the same with ${plural(rest, "more rule")}.`] : [];
  return lines.length > 0 ? [[...lines.slice(0, MOST_CAUSES), ...more].join("\n")] : [];
}

/** What the program is about to write outranks what a namespace has. */
function postureOf(
  kind: keyof Postures,
  namespace: string,
  { nodes, config }: ClusterSnapshot & { config: AgentConfig },
): string {
  return config.declared?.[namespace]?.[kind] ?? posturesIn(nodes.fleet.namespace(namespace), config)[kind];
}

export function idleLists(
  rules: FlatRule[],
  reach: Replicas[],
  snapshot: ClusterSnapshot & { config: AgentConfig },
): string[] {
  const kinds = new Set(rules.flatMap((rule) => (rule.action === "Allow" && postureFor(rule)) || []));
  return [...kinds].flatMap((kind) => {
    const auditing = namespacesOf(reach).filter((namespace) => postureOf(kind, namespace, snapshot) === "audit");
    if (auditing.length === 0) return [];
    return (
      `What its Allow list leaves out is not blocked in ${listSome(auditing)}, as the ${kind} posture there is "audit". ` +
      'Set it to "block" in namespacePostures.'
    );
  });
}
