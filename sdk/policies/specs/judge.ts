/** Whether a restriction forbids one thing that a spec says. It asks as a trial does, with the alert that it would raise. */
import type { Alert } from "../../model/alert.ts";
import { editToPermit, editToUndo, type NamedRule, type Restriction } from "../trial/restriction.ts";
import { mayConcern, pathsAtRisk, pathsPossible } from "./paths.ts";
import type { SpecProgram } from "./programs.ts";

export interface Forbidden {
  /** The edit to the policies that would permit it. */
  edit: string;
  /** What a trial may call it. */
  resources: string[];
}

function alertOf(operation: string, program: string, target: string): Alert {
  return { time: "", node: "", operation, program, target, resource: target, data: "O_RDONLY", result: "Passed" };
}

/** The sources of rules that its parent may be. */
function sourcesFor({ parent }: SpecProgram, searchPath: string[], rules: NamedRule[]): string[] {
  const sourced = rules.filter(({ source }) => source !== undefined);
  const paths = parent && sourced.length > 0 ? pathsAtRisk(parent, { searchPath, rules: sourced }) : [];
  const sources = paths.filter((path) => sourced.some(({ source }) => source === path));
  return sources.length > 0 ? sources : [""];
}

const namesProgram = ({ section, by }: NamedRule): boolean =>
  section === "process" && ["path", "execname"].includes(by);

function narrowed(
  { blocking, confined, after, earlier }: Restriction,
  keep: (rule: NamedRule) => boolean,
): Restriction {
  return {
    blocking: blocking.filter(keep),
    confined,
    after: after.filter(keep),
    earlier: earlier && narrowed(earlier, keep),
  };
}

/** Undefined if any one of these is permitted, or if all were forbidden before the change too. */
function editForAll(restriction: Restriction, alerts: Alert[]): string | undefined {
  if (!alerts.every((alert) => editToPermit(restriction, alert))) return undefined;
  return alerts.map((alert) => editToUndo(restriction, alert)).find(Boolean);
}

/** Where a name may be one of several files, a Block on any of them stops it, and an Allow of any of them lets it run. */
export function judgeProgram(whole: Restriction, program: SpecProgram, searchPath: string[]): Forbidden | undefined {
  const { name, isScript, isGuess } = program;
  const restriction = narrowed(whole, mayConcern(name));
  const surroundings = { searchPath, rules: restriction.after };
  const sources = sourcesFor(program, searchPath, restriction.after);
  const alertsOf = (paths: string[]): Alert[] =>
    sources.flatMap((source) => paths.map((path) => alertOf(isScript ? "File" : "Process", source, path)));

  const blocking = isGuess ? restriction.blocking.filter(namesProgram) : restriction.blocking;
  for (const alert of blocking.length > 0 ? alertsOf(pathsAtRisk(name, surroundings)) : []) {
    const edit = editToUndo({ ...restriction, blocking, confined: [] }, alert);
    if (edit) return { edit, resources: [alert.target] };
  }
  if (isGuess || restriction.confined.length === 0) return undefined;
  // A rule that the change drops may be the one that knew where the program is.
  const resources = pathsPossible(name, {
    searchPath,
    rules: [...restriction.after, ...(restriction.earlier?.after ?? [])],
  });
  const edit = editForAll({ ...restriction, blocking: [] }, alertsOf(resources));
  return edit ? { edit, resources } : undefined;
}

/** A probe over TCP needs a socket, which a server opens only as it starts. Which program does is not in the spec. */
export function judgeSocket(restriction: Restriction): Forbidden | undefined {
  const allowed = restriction.after.flatMap(({ action, section, source }) =>
    action === "Allow" && section === "network" && source ? [source] : [],
  );
  const edit = editForAll(
    restriction,
    ["", ...allowed].map((program) => alertOf("Network", program, "protocol=TCP")),
  );
  return edit ? { edit, resources: ["tcp"] } : undefined;
}
