/** Names in a policy that match nothing in the cluster. A slip in `exclude` restarts what it was meant to spare. */
import { closest, distance } from "fastest-levenshtein";
import type { Workload } from "../../fleet/workload.ts";
import { argument, argumentNames, quotedArgument } from "../../model/argument-names.ts";
import { matchesGlob, matchesWorkload } from "../../model/glob.ts";
import { INFRASTRUCTURE_NAMESPACES } from "../../model/infrastructure.ts";
import { SYSTEM_NAMESPACES } from "../../model/names.ts";
import { warning } from "../../model/report.ts";
import { listSome } from "../../model/wording.ts";
import { isLeftToProvider } from "./assess.ts";
import type { Situation } from "./candidate.ts";

const WORKLOAD_LISTS = ["exclude", "stopFirst", "allowDowntime", "allowDataLoss", "allowOperatorOwned"] as const;
const MOST_NAMED = 5;

export function unmatchedNames({ fleet, policy }: Situation, workloads: readonly Workload[]): string[] {
  const namespaces = [...fleet.all("Namespace").map(({ metadata }) => metadata.name)];
  const noNamespace = (glob: string): boolean => !namespaces.some((name) => matchesGlob(glob, name));
  // `KubeArmor` excludes these by itself, whether or not they exist.
  const builtIn = [...SYSTEM_NAMESPACES, ...INFRASTRUCTURE_NAMESPACES, "kubearmor", policy.recordNamespace];
  const namespaceLists: [string, string[]][] = [
    ["excludeNamespaces", policy.excludeNamespaces.filter((glob) => !builtIn.includes(glob))],
    [quotedArgument("namespaces"), policy.namespaces ?? []],
    [quotedArgument("stages"), policy.stages?.flatMap((stage) => stage.namespaces ?? []) ?? []],
  ];
  const spelledLike = (glob: string): string[] =>
    workloads.map(({ namespace, name, key }) => (glob.split("/").length === 3 ? key : `${namespace}/${name}`));
  return [
    ...WORKLOAD_LISTS.flatMap((list) => {
      const globs = policy[list].filter((glob) => !workloads.some((workload) => matchesWorkload([glob], workload)));
      return describe(list === "exclude" ? argumentNames().exclusions : argument(list), "workload", globs, spelledLike);
    }),
    ...namespaceLists.flatMap(([list, globs]) =>
      describe(list, "namespace", globs.filter(noNamespace), () => namespaces),
    ),
    ...globsOverProviders({ fleet, policy }),
  ];
}

function globsOverProviders({ fleet, policy }: Pick<Situation, "fleet" | "policy">): string[] {
  return (policy.namespaces ?? []).flatMap((glob) => {
    const matched = [...fleet.all("Namespace")].filter(({ metadata }) => matchesGlob(glob, metadata.name));
    if (matched.length === 0 || !matched.every(({ metadata }) => isLeftToProvider(policy, metadata))) return [];
    return warning(
      `In ${quotedArgument("namespaces")}, "${glob}" matches only the provider's own namespaces, which no glob reaches. Name each that you mean.`,
    );
  });
}

function describe(list: string, noun: string, globs: string[], namesFor: (glob: string) => string[]): string[] {
  const quoted = [...new Set(globs)].map((glob, index) => {
    const names = index <= MOST_NAMED ? namesFor(glob) : [];
    const nearest = names.length > 0 ? closest(glob, names) : "";
    return `"${glob}"${nearest && distance(glob, nearest) <= glob.length / 2 + 1 ? ` (did you mean "${nearest}"?)` : ""}`;
  });
  return quoted.length > 0 ? [warning(`In ${list}, no ${noun} matches ${listSome(quoted, MOST_NAMED)}.`)] : [];
}
