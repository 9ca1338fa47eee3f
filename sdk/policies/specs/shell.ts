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

/** The words of each command, on whichever branch it stands. Calls of the script's own functions are left out. */
export function commandsOf(script: string): string[][] {
  const commands: string[][] = [];
  const functions = new Set<string>();
  const visit = (node: SyntaxNode): void => {
    if (node.type === "Function") functions.add(node.name.value);
    if (node.type === "Command" && node.name) commands.push([node.name, ...node.args].map(wordOf));
    if (node.type !== "Script") return forEachChild(node, visit);
    // Past a mistake the parser guesses, and could take an argument, which may be a secret, for a program.
    const mistake = Math.min(...(node.errors ?? []).map(({ pos }) => pos));
    for (const statement of node.commands) if (statement.end <= mistake) visit(statement);
  };
  visit(parse(script.replaceAll(UNKNOWN, "${_}")));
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
