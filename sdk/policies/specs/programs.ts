/** What a container's spec says that it runs. No other argument leaves this file, since one may be a secret. */
import { posix } from "node:path";
import type { Container, Probe } from "../../model/kubernetes.ts";
import { isShell, launchedBy, scriptOf } from "./launchers.ts";
import { commandsOf, DEEPEST, isBuiltIn, UNKNOWN } from "./shell.ts";

export interface SpecProgram {
  /** Such as "command" or "lifecycle.preStop". */
  field: string;
  /** An absolute path, a name to look for on PATH, or a path from a folder that only the image knows. */
  name: string;
  /** The name of the program that runs it. Absent where the runtime does. */
  parent?: string;
  /** It is a file that its parent reads and interprets. */
  isScript?: true;
  /** It may be no program at all: an argument of the image's entry point, or a function from a sourced file. */
  isGuess?: true;
}

type Origin = Omit<SpecProgram, "name" | "isScript"> & { folder?: string; depth: number };

const PROGRAM_NAME = /^[\w./][\w./@+-]{0,255}$/;

function named(word: string | undefined, { folder, depth, ...origin }: Origin): SpecProgram[] {
  if (word === undefined || !PROGRAM_NAME.test(word) || depth > DEEPEST) return [];
  const isAnchored = word.startsWith("/") || (word.includes("/") && folder?.startsWith("/"));
  return [{ ...origin, name: isAnchored ? posix.resolve(folder ?? "/", word) : word }];
}

const scriptFile = (word: string | undefined, origin: Origin): SpecProgram[] =>
  named(word?.includes("/") ? word : word && `./${word}`, origin)
    .filter(({ name }) => name.startsWith("/"))
    .map((program) => ({ ...program, isScript: true }));

function inCommand([word, ...args]: string[], origin: Origin): SpecProgram[] {
  const [program] = named(word, origin);
  if (!program) return [];
  const base = posix.basename(program.name);
  const inner = { ...origin, parent: program.name, depth: origin.depth + 1 };
  const { text, file } = scriptOf(base, args);
  return [
    program,
    ...inCommand(launchedBy(base, args), inner),
    ...scriptFile(file, inner),
    ...(text === undefined ? [] : inScript(text, inner)),
  ];
}

function inBuiltIn([name = "", ...args]: string[], origin: Origin): SpecProgram[] {
  const inner = { ...origin, depth: origin.depth + 1 };
  if (name === "." || name === "source") return scriptFile(args[0], inner);
  const launched = launchedBy(name, args);
  return name === "command" && isBuiltIn(launched[0] ?? "") ? [] : inCommand(launched, inner);
}

function inScript(text: string, origin: Origin): SpecProgram[] {
  let { folder } = origin;
  let hasSourced = false;
  return (origin.depth > DEEPEST ? [] : commandsOf(text)).flatMap((words) => {
    const [name = ""] = words;
    if (name === "cd" || name === "pushd") folder = undefined;
    hasSourced ||= name === "." || name === "source";
    if (isBuiltIn(name)) return inBuiltIn(words, { ...origin, folder });
    return inCommand(words, { ...origin, folder, ...(hasSourced && !name.includes("/") && { isGuess: true }) });
  });
}

/** The kubelet puts a variable's value in place of `$(NAME)`. In a shell that could also be a command, but not in capitals. */
function withoutVariables(words: string[], { env = [] }: Container): string[] {
  const isVariable = (name: string): boolean => /^[A-Z\d_]+$/.test(name) || env.some((each) => each.name === name);
  return words.map((word) =>
    word.replace(/\$\$|\$\(([\w.-]+)\)/g, (all, name?: string) => {
      if (name === undefined) return "$";
      return isVariable(name) ? UNKNOWN : all;
    }),
  );
}

/** Each hook and probe that it has, by its field. */
export function handlersOf(container: Container): [field: string, handler: Probe][] {
  const { lifecycle, startupProbe, livenessProbe, readinessProbe } = container;
  const hooks = { "lifecycle.postStart": lifecycle?.postStart, "lifecycle.preStop": lifecycle?.preStop };
  return Object.entries({ ...hooks, startupProbe, livenessProbe, readinessProbe }).filter(
    (entry): entry is [string, Probe] => Boolean(entry[1]),
  );
}

/** Without `command`, the image's entry point gets `args`. Many images have none, or one that runs its arguments. */
function mainOf({ command = [], args = [] }: Container): [words: string[], origin: Pick<Origin, "field" | "isGuess">] {
  if (command.length > 0) return [[...command, ...args], { field: "command" }];
  const isProgram = isShell(posix.basename(args[0] ?? "")) || /^\/(?:.*\/)?s?bin\/[^/]+$/.test(args[0] ?? "");
  return [args, { field: "args", ...(!isProgram && { isGuess: true }) }];
}

/** Its command, hooks and probes, through `sh -c`, `env` and the like. It cannot know the image's entry point. */
export function programsOf(container: Container): SpecProgram[] {
  const commands = [
    mainOf(container),
    ...handlersOf(container).map(([field, { exec }]): [string[], { field: string }] => [
      exec?.command ?? [],
      { field },
    ]),
  ];
  const all = commands.flatMap(([words, origin]) =>
    inCommand(withoutVariables(words, container), { ...origin, folder: container.workingDir, depth: 0 }),
  );
  return [...new Map(all.map((program) => [JSON.stringify(program), program])).values()];
}

/** The folders that its spec puts on PATH. */
export function searchPathOf({ env }: Container): string[] {
  const { value = "" } = env?.findLast(({ name }) => name === "PATH") ?? {};
  return value.split(":").filter((folder) => folder.startsWith("/") && !folder.includes("$"));
}
