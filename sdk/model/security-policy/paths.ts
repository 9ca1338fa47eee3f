/** Which paths a rule on files or programs is about. */
import type { FlatRule } from "./flatten.ts";

const PATTERN_PARTS: Record<string, string> = { "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", ",": "|", "}": ")" };

/** With more, a regular expression can take hours, and anybody who may write a policy could hold a rollout up. */
const MOST_WILDCARDS = 3;

export const isTooIntricate = (pattern: string): boolean => (pattern.match(/\*\*?|\{/g)?.length ?? 0) > MOST_WILDCARDS;

/** By AppArmor's globs. One that cannot be evaluated here is taken to match all that begins as it does. */
function matchesPattern(pattern: string, path: string): boolean {
  if (!path.startsWith(pattern.replace(/[*?[{\\].*/s, ""))) return false;
  if (isTooIntricate(pattern)) return true;
  const source = pattern.replace(/\[[^\]]*\]|\*\*|[^\w/]/g, (part) => {
    return PATTERN_PARTS[part] ?? (part.length > 1 ? part : `\\${part}`);
  });
  try {
    return new RegExp(`^(?:${source})$`).test(path);
  } catch {
    return true;
  }
}

export function coversPath(
  { by, target, recursive }: Pick<FlatRule, "by" | "target" | "recursive">,
  path: string,
): boolean {
  if (by === "pattern") return matchesPattern(target, path);
  if (by === "execname") return path.endsWith(`/${target}`);
  if (by !== "dir") return by === "path" && path === target;
  if (`${path}/` === target) return true;
  return path.startsWith(target) && (recursive === true || !path.slice(target.length).includes("/"));
}
