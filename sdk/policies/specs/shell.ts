/** The commands of a shell script, as far as they can be read without running it. */
import { forEachChild, parse, type SyntaxNode, type WordPart } from "unbash";

/** Stands in a word for what is known only at run time. No argument can hold it. */
export const UNKNOWN = "\0";

function textOf(part: WordPart): string {
  if (part.type === "DoubleQuoted") return part.parts.map(textOf).join("");
  return part.type === "Literal" || part.type === "SingleQuoted" || part.type === "AnsiCQuoted" ? part.value : UNKNOWN;
}

function wordOf(node: SyntaxNode): string {
  if (node.type === "Assignment") return `${node.name}=${UNKNOWN}`;
  return node.type === "Word" ? (node.parts?.map(textOf).join("") ?? node.value) : UNKNOWN;
}

/** Far more than anybody nests `sh -c`, `env` or `eval`. */
export const DEEPEST = 16;

/** The script that a command hands back to its shell. */
function scriptIn([name, ...args]: string[]): string | undefined {
  if (name === "trap") return args.length > 1 ? args[0] : undefined;
  return name === "eval" ? args.join(" ") : undefined;
}

/** The words of each command, on whichever branch it stands. Calls of the script's own functions are left out. */
export function commandsOf(script: string): string[][] {
  const commands: string[][] = [];
  const functions = new Set<string>();
  function read(text: string | undefined, depth: number): void {
    if (text !== undefined && depth <= DEEPEST) visit(parse(text.replaceAll(UNKNOWN, "${_}")), depth);
  }
  function visit(node: SyntaxNode, depth: number): void {
    if (node.type === "Function") functions.add(node.name.value);
    if (node.type === "Command" && node.name) {
      const words = [node.name, ...node.args].map(wordOf);
      commands.push(words);
      read(scriptIn(words), depth + 1);
    }
    if (node.type !== "Script") return forEachChild(node, (child) => visit(child, depth));
    // Past a mistake the parser guesses, and could take an argument, which may be a secret, for a program.
    const mistake = (node.errors ?? []).reduce((first, { pos }) => Math.min(first, pos), Infinity);
    for (const statement of node.commands) if (statement.end <= mistake) visit(statement, depth);
  }
  read(script, 0);
  return commands.filter(([name = ""]) => !functions.has(name));
}

const BUILT_INS = new Set(
  (
    ": . [ alias bg break builtin cd command continue declare disown echo eval exec exit export false fg getopts hash " +
    "jobs kill let local mapfile popd printf pushd pwd read readarray readonly return set shift shopt source test " +
    "times trap true type typeset ulimit umask unalias unset wait"
  ).split(" "),
);

/** Whether the shell does it itself, and runs no program of that name. */
export const isBuiltIn = (name: string): boolean => BUILT_INS.has(name);
