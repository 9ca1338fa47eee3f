/**
 * What each enforcer permits under the posture `block`, read from manifests apart from the product's own reading.
 * AppArmor follows the sidecar's profiles, and BPF-LSM the agent's maps. Neither was held to a kernel.
 */
import { selects } from "../../../simulation/selectors.ts";

export interface Act {
  section: "process" | "file" | "network" | "dns" | "capabilities";
  target: string;
  write?: boolean;
  by: string;
}

interface Rule {
  section: Act["section"];
  target: string;
  isDirectory: boolean;
  recursive?: boolean;
  readOnly?: boolean;
  allows: boolean;
  source?: string;
}

function rulesOf({ spec }: any): Rule[] {
  return ["process", "file", "network", "capabilities"].flatMap((name) =>
    Object.entries<any>(spec[name] ?? {})
      .filter(([list]) => list.startsWith("match"))
      .flatMap(([, entries]) => entries)
      .flatMap(({ path, dir, protocol, capability, domain, fromSource, recursive, readOnly, ...entry }) => {
        const action = entry.action ?? spec[name].action ?? spec.action ?? "Block";
        const rule = { section: domain ? "dns" : name, isDirectory: !!dir, recursive, readOnly };
        const targets: string[] =
          action === "Audit" ? [] : (path ?? dir ?? protocol ?? capability ?? domain).split(",");
        const sources = fromSource?.length ? fromSource.map((each) => each.path) : [undefined];
        return targets.flatMap((target) =>
          sources.map((source) => ({ ...rule, target, source, allows: action === "Allow" })),
        );
      }),
  );
}

function covers({ target, isDirectory, recursive }: Rule, path: string): boolean {
  if (!isDirectory) return target === path || target === "all";
  return path.startsWith(target) && (recursive === true || !path.slice(target.length).includes("/"));
}

const listOf = (section: string) => (section === "process" ? "file" : section);

function appArmor(all: Rule[], act: Act): boolean {
  if (act.section === "dns") return true;
  const rules = all.filter(({ section }) => section !== "dns");
  const own = rules.filter(({ source }) => source === act.by);
  const isOverridden = (rule: Rule) => own.some((each) => each.section === rule.section && covers(each, rule.target));
  const matching = [...own, ...rules.filter((rule) => !rule.source && !isOverridden(rule))].filter(
    (rule) => rule.section === act.section && covers(rule, act.target),
  );
  if (matching.some(({ allows, readOnly }) => !allows && (!readOnly || act.write))) return false;
  const listing = (own.length > 0 ? own : rules).filter(({ allows }) => allows);
  if (!listing.some(({ section }) => listOf(section) === listOf(act.section))) return true;
  const isUseless = ({ isDirectory, section }: Rule) => own.length > 0 && isDirectory && section === "process";
  return matching.some((rule) => rule.allows && !(rule.readOnly && act.write) && !isUseless(rule));
}

/** The closest rule decides, one with a source first. Of two on the same thing, the later does. */
function bpf(all: Rule[], act: Act): boolean {
  const rules = all.filter(({ section }) => section === act.section);
  const closeness = ({ source, isDirectory, target }: Rule) =>
    (source ? 1000 : 0) + (isDirectory ? target.length : target === "all" ? 0 : 500);
  const rule = rules
    .filter((each) => (each.source ?? act.by) === act.by && covers(each, act.target))
    .sort((a, b) => closeness(a) - closeness(b))
    .at(-1);
  if (!rule) return !rules.some(({ allows }) => allows);
  return rule.readOnly ? !act.write : rule.allows;
}

export const ENFORCERS = { appArmor, bpf };

export function judge(enforcer: keyof typeof ENFORCERS, policies: any[], pod: any): (act: Act) => boolean {
  const rules = policies.filter((policy) => selects(policy, pod)).flatMap(rulesOf);
  return (act) => ENFORCERS[enforcer](rules, act);
}
