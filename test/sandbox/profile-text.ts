// Enough of AppArmor's language to say what a loaded profile denies a main process, and to refuse some malformed text.

export type Act = { run: string; args?: string } | { read: string } | { write: string } | { socket: "TCP" | "UDP" };

interface Rule {
  /** Of `audit`, `allow`, `deny`, `owner` and `other`. */
  qualifiers: string[];
  words: string[];
}

export interface Profile {
  name: string;
  /** The whole file that it came from. */
  text: string;
  rules: Rule[];
}

export class ParserError extends Error {}

const WORD = /(?:#|(?<=^\s*)include\b).*|(?:"(?:\\.|[^"\\])*"|\([^)]*\)|\S)+/gm;
const QUALIFIERS = ["audit", "allow", "deny", "owner", "other"];
const KEYWORDS =
  "abi capability change_profile dbus file link mount network pivot_root ptrace remount signal umount unix";

const unquoted = (word: string): string => word.replace(/^"(.*)"$/s, "$1");
const isPath = (word = ""): boolean => /^"?(\/|@\{)/.test(word);

function ruleOf(statement: string[]): Rule {
  const first = statement.findIndex((word) => !QUALIFIERS.includes(word));
  const words = statement.slice(first);
  const isSound = isPath(words[0])
    ? /^[rwaklmixpcuPCU]+( -> \S+)?$/.test(words.slice(1).join(" "))
    : KEYWORDS.split(" ").includes(words[0]!);
  if (!isSound) throw new ParserError(`syntax error, unexpected ${statement.join(" ")}`);
  return { qualifiers: statement.slice(0, first), words };
}

/** The profiles of a file. */
export function parseProfiles(text: string): Profile[] {
  const profiles: Profile[] = [];
  const open: Profile[] = [];
  let statement: string[] = [];
  for (const word of text
    .replaceAll(" {}", " { }")
    .match(WORD)
    ?.filter((it) => !/^(#|include\b)/.test(it)) ?? []) {
    if (word === "{") {
      const own = unquoted(statement.splice(0).find((it) => it !== "profile")!);
      open.push({ name: open.length > 0 ? `${open.at(-1)!.name}//${own}` : own, text, rules: [] });
    } else if (word === "}") {
      if (statement.length > 0 || open.length === 0) throw new ParserError("syntax error, unexpected TOK_CLOSE");
      profiles.push(open.pop()!);
    } else if (word.endsWith(",")) {
      const rule = ruleOf([...statement, word.slice(0, -1)].filter(Boolean));
      open.at(-1)?.rules.push(rule);
      statement = [];
    } else statement.push(word);
  }
  if (statement.length + open.length > 0) throw new ParserError("syntax error, unexpected end of file");
  return profiles;
}

const GLOB_PARTS: Record<string, string> = { "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")", ",": "|" };

function globMatches(glob: string, path: string): boolean {
  const literal = (part: string) => `\\u{${part.codePointAt(0)!.toString(16)}}`;
  const parts = unquoted(glob).replaceAll("@{PROC}", "/proc").replace(/\/+/g, "/");
  let depth = 0;
  const source = parts.replace(/\\.|\[[^\]]+\]|\*\*|./gsu, (part) => {
    depth += Number(part === "{") - Number(part === "}");
    if (part.startsWith("[")) return part;
    return (part === "," && depth === 0 ? undefined : GLOB_PARTS[part]) ?? literal(part.replace(/^\\/, ""));
  });
  return new RegExp(`^(?:${source})$`, "u").test(path);
}

/** The file that it touches, and the permission that it needs. */
export function fileAccess(act: Act): { path: string; mask: "x" | "r" | "w" } | undefined {
  if ("run" in act) return { path: act.run, mask: "x" };
  if ("read" in act) return { path: act.read, mask: "r" };
  return "write" in act ? { path: act.write, mask: "w" } : undefined;
}

export const SOCKETS = { TCP: { type: "stream", protocol: 6 }, UDP: { type: "dgram", protocol: 17 } };

/** A simulated process owns every file. */
function covers({ qualifiers, words: [first, ...rest] }: Rule, act: Act): boolean {
  if ("socket" in act) {
    const names = ["inet", SOCKETS[act.socket].type, act.socket.toLowerCase()];
    return first === "network" && rest.every((word) => names.includes(word));
  }
  if (first === "file") return rest.length === 0;
  const { path, mask } = fileAccess(act)!;
  return isPath(first) && !qualifiers.includes("other") && rest[0]!.includes(mask) && globMatches(first!, path);
}

/** Whether a rule that permits it says `audit`. */
export const isAudited = ({ rules }: Profile, act: Act): boolean =>
  rules.some((rule) => rule.qualifiers.includes("audit") && !rule.qualifiers.includes("deny") && covers(rule, act));

/** A `deny` rule is quiet unless it says `audit`. What no rule allows is always logged. */
export function decide({ rules }: Profile, act: Act): "permitted" | "denied" | "denied quietly" {
  const matching = rules.filter((rule) => covers(rule, act)).map(({ qualifiers }) => qualifiers);
  const denying = matching.filter((qualifiers) => qualifiers.includes("deny"));
  if (denying.length === 0) return matching.length > 0 ? "permitted" : "denied";
  return denying.every((qualifiers) => qualifiers.includes("audit")) ? "denied" : "denied quietly";
}
