/** What `PolicySet` makes of learnt lists. Whatever is not whole, or cannot be bound to its images, is not enforced. */
import { IMAGES_LABEL } from "../../kubearmor/injection/images-label.ts";
import { policyName } from "../../kubearmor/suspensions.ts";
import { InputError } from "../../model/errors.ts";
import { matchesWorkload, parseWorkloadKey } from "../../model/glob.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { OTHER_IMAGES_LABEL } from "../../model/names.ts";
import { canBlock } from "../../model/security-policy/effects.ts";
import { flatten, type FlatRule, type PolicyObject } from "../../model/security-policy/flatten.ts";
import type { ListConsents } from "../../model/security-policy/rollout.ts";
import { selects } from "../../model/security-policy/selects.ts";
import { excerpt, listSome } from "../../model/wording.ts";
import { pastLimits } from "./limits.ts";
import { fromPolicy, imagesOf, isFolder, keyOf, prefixOf, type ProgramList, type Section, toPolicy } from "./list.ts";

export interface WorkloadPolicies {
  /** "namespace/Kind/name". */
  workload: string;
  policies: PolicyObject[];
}

export interface SortedPolicies {
  /** Those that were not learnt. */
  others: PolicyObject[];
  lists: WorkloadPolicies[];
  /** One for each workload whose list is left out. */
  warnings: string[];
}

/** Root could otherwise write anything over a listed program, and run that. */
function enforcedForm(list: ProgramList): PolicyObject {
  const { spec, ...policy } = toPolicy({ ...list, facts: { ...list.facts, leftOut: {} } });
  const file = spec.file as Section;
  const readOnly = [...list.programs.keys()].filter((path) => !isFolder(path)).sort();
  const matchPaths = [
    ...(file.matchPaths ?? []),
    ...readOnly.map((path) => ({ path, readOnly: true, action: "Block" })),
  ];
  return { ...policy, spec: { ...spec, file: { ...file, ...(matchPaths.length > 0 && { matchPaths }) } } };
}

/** The workload's pods of any other images have no list. Each program that they run raises an alert instead. */
function otherImagesPolicy({ namespace, labels, facts }: ProgramList): PolicyObject {
  const { [IMAGES_LABEL]: images, ...matchLabels } = labels;
  const matchExpressions = [{ key: "label", operator: "NotIn", values: [`${IMAGES_LABEL}=${images}`] }];
  return {
    kind: "KubeArmorPolicy",
    metadata: { name: `${prefixOf(facts.workload)}-other-images`, namespace, labels: { [OTHER_IMAGES_LABEL]: "true" } },
    spec: {
      selector: { matchLabels, matchExpressions },
      action: "Audit",
      process: { matchDirectories: [{ dir: "/", recursive: true }] },
    },
  };
}

function whyLeftOut(lists: ProgramList[]): string | undefined {
  const partial = lists.find(({ facts }) => !facts.whole);
  if (partial) return ["it is not whole.", ...partial.facts.missing].join(" ");
  return lists.some(({ reviewed }) => reviewed?.action !== "Allow") ? "its action is not Allow." : undefined;
}

const allowsFiles = ({ section, action, source }: FlatRule): boolean =>
  section === "file" && action === "Allow" && !source;
const allowsEveryFile = (rule: FlatRule): boolean =>
  allowsFiles(rule) && rule.target === "/" && rule.recursive === true;

/** A dry run stands in place of the trial, so whatever else a reviewer has added would block untried. */
function untriedIn(list: ProgramList): string[] {
  const rules = flatten(toPolicy(list).spec);
  const onlyWidens = (rule: FlatRule): boolean =>
    ["process", "file"].includes(rule.section) && !rule.source && !canBlock(rule);
  const untried = rules.filter((rule) => rule.action !== "Audit" && !onlyWidens(rule));
  const named = listSome([...new Set(untried.map(({ section, target }) => `${section}: ${excerpt(target, 80)}`))]);
  return [
    untried.length > 0 && `A dry run tries only programs. Move its other rules (${named}) to a policy of their own.`,
    !rules.some(allowsEveryFile) && "A dry run tries only programs, so its section file must allow every file.",
  ].filter((fault) => fault !== false);
}

function faultsOf(lists: ProgramList[]): string[] {
  const isBound = new Set(lists.map(imagesOf)).size === 1 && lists.every((list) => imagesOf(list) !== undefined);
  const isSelective = lists.every(({ labels }) => Object.keys(labels).length > 1);
  const wayOut = `Its selector must have the workload's labels and ${IMAGES_LABEL}, as learn wrote them.`;
  return [...(isBound && isSelective ? [] : [wayOut]), ...lists.flatMap(pastLimits), ...lists.flatMap(untriedIn)];
}

/** It throws one error with every list that no enforcer could be given. */
export function sortOutLists(policies: PolicyObject[]): SortedPolicies {
  const read = policies.map((policy) => ({ policy, list: fromPolicy(policy) }));
  const sorted: SortedPolicies = {
    others: read.flatMap(({ policy, list }) => (list ? [] : policy)),
    lists: [],
    warnings: [],
  };
  const faults: string[] = [];
  const byWorkload = Map.groupBy(
    read.flatMap(({ list }) => list ?? []),
    keyOf,
  );
  for (const [workload, lists] of [...byWorkload].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const why = whyLeftOut(lists);
    if (why !== undefined) {
      sorted.warnings.push(`The list of ${workload} is not enforced: ${why}`);
      continue;
    }
    faults.push(...faultsOf(lists).map((fault) => `The list of ${workload} cannot be enforced. ${fault}`));
    sorted.lists.push({
      workload,
      policies: [...lists.map(enforcedForm), ...lists.slice(0, 1).map(otherImagesPolicy)],
    });
  }
  if (faults.length > 0) throw new InputError(faults.join("\n"));
  return sorted;
}

export const listsAmong = (policies: PolicyObject[]): ProgramList[] =>
  policies.flatMap((each) => fromPolicy(each) ?? []);

/** Allow lists add up, and a learnt one allows every file. `pods` are the workload's. */
export function liftedFileLists({ namespace, facts }: ProgramList, pods: Pod[], stored: PolicyObject[]): string[] {
  const lifted = pods.flatMap(({ metadata: { labels } }) => {
    const selecting = stored.filter((each) => selects(each, { namespace, labels, containers: [facts.container] }));
    const having = (wanted: typeof allowsFiles): PolicyObject[] =>
      selecting.filter(({ spec }) => flatten(spec).some(wanted));
    return having(allowsEveryFile).length > 0 ? [] : having(allowsFiles).map(({ metadata }) => policyName(metadata));
  });
  if (lifted.length === 0) return [];
  return [
    `The list of ${namespace}/${facts.workload} allows every file, and so would lift the list of files in ` +
      `${listSome([...new Set(lifted)])}. Add its programs to that policy instead, or delete that policy first.`,
  ];
}

/** Why one workload's lists may not be enforced with only these consents. Each is a sentence with the way out. */
export function lackingConsents(lists: ProgramList[], consents: ListConsents): string[] {
  const [workload = ""] = lists.map(keyOf);
  const lacks = (field: "allowTags" | "allowUnexercised", facts: string[], problem: string): string[] =>
    facts.length === 0 || matchesWorkload(consents[field], parseWorkloadKey(workload))
      ? []
      : [`${problem.replace("%", () => listSome(facts))}; or add "${workload}" to rollout.lists.${field}.`];
  return [
    ...lacks(
      "allowTags",
      lists.map(({ facts }) => facts.image).filter((image) => !image.includes("@sha256:")),
      `${workload} names % by a tag, under which another image would meet this list. Pin it by digest and learn again`,
    ),
    ...lacks(
      "allowUnexercised",
      lists.flatMap(({ facts }) => facts.notExercised),
      `The list of ${workload} has not seen %, which may run other programs. Make such a start while learn listens`,
    ),
  ];
}
