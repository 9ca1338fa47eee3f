import { pathName } from "../../model/errors.ts";
import { coversPath, isTooIntricate } from "../../model/security-policy/paths.ts";
import type { Field } from "../field.ts";
import { violationIf } from "../rule.ts";
import type { Subject } from "../subject.ts";
import { blocks, coversAll, isNarrowed } from "./contents.ts";
import { CLUSTER_POLICY, HOST_POLICY, POD_POLICY, policyRule } from "./kinds.ts";

const inLibraries = (folders: string[], names: string[]): string[] =>
  ["", "/usr"].flatMap((root) => folders.flatMap((folder) => names.map((name) => `${root}${folder}/${name}`)));

const LIBRARIES = ["/lib", "/lib64", "/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu"];
const LOADERS = ["ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1", "ld-musl-x86_64.so.1", "ld-musl-aarch64.so.1"];

/** What nearly every container reads, with what fails without it. */
const ESSENTIALS: [paths: string[], what: string, harm: string][] = [
  [inLibraries(LIBRARIES, LOADERS), "the dynamic loader", "no program that is linked dynamically can start"],
  [inLibraries(LIBRARIES, ["libc.so.6"]), "the C library", "no program that is linked to it can start"],
  [["/etc/resolv.conf"], "/etc/resolv.conf", "no name can be looked up"],
  [["/dev/null"], "/dev/null", "most scripts and servers fail as they start"],
];

const LISTS = { matchPaths: "path", matchDirectories: "dir", matchPatterns: "pattern" } as const;

function essentialUnder(entry: Field, by: "path" | "dir" | "pattern"): (typeof ESSENTIALS)[number] | undefined {
  const target = entry.at(by).knownText();
  // To block all of / has a rule of its own.
  if (target === undefined || isNarrowed(entry) || coversAll(entry) !== false) return undefined;
  if (by === "pattern" && isTooIntricate(target)) return undefined;
  const rule = { by, target, recursive: entry.at("recursive").raw === true };
  return ESSENTIALS.find(([paths]) => paths.some((path) => coversPath(rule, path)));
}

/** A policy for one application may know that it does without. One for whole namespaces cannot. */
function isBroad(spec: Field, { type }: Subject): boolean {
  const picksByLabel = (expression: Field): boolean =>
    expression.at("key").raw !== "namespace" && expression.at("operator").raw !== "NotIn";
  return type === CLUSTER_POLICY && !spec.at("selector", "matchExpressions").items().some(picksByLabel);
}

export const blocksEssentials = policyRule(
  {
    id: "policy-blocks-essentials",
    severity: "block",
    summary: "A KubeArmor policy must not block a file that nearly every program reads.",
    help: "Nearly every pod that it selects stops, many only at their next start. Add readOnly, or narrow the path.",
    types: [POD_POLICY, CLUSTER_POLICY, HOST_POLICY],
  },
  (spec, policy) =>
    Object.entries(LISTS).flatMap(([list, by]) => {
      const section = spec.at("file");
      return section
        .at(list)
        .items()
        .flatMap((entry) => {
          const [, what, harm] = essentialUnder(entry, by) ?? [];
          if (!what) return [];
          return violationIf(blocks(entry, section, spec), {
            severity: isBroad(spec, policy) ? "block" : "warn",
            path: entry.path,
            message:
              `Its ${pathName(entry.path)} blocks reading ${what}, so ${harm}: that stops nearly every ` +
              `${policy.type === HOST_POLICY ? "node" : "pod"} that it selects. ` +
              "To fix it, add readOnly: true, which blocks only writing, or narrow the rule.",
          });
        });
    }),
);
