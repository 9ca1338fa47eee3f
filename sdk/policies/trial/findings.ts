/** What a trial has learnt, and so whether the policy may go on. */
import type { Alert } from "../../model/alert.ts";
import { matchesGlob, matchesWorkload, parseWorkloadKey } from "../../model/glob.ts";
import type { Acceptance, Rollout } from "../../model/security-policy/rollout.ts";
import { resourceOf } from "./matching.ts";
import { editToPermit, type Restriction } from "./restriction.ts";

/** Something that a workload did, and that would be blocked. */
export interface Hit {
  workload: string;
  program: string;
  resource: string;
  count: number;
  edit: string;
}

/** A workload that the trial could not hear, and so cannot vouch for. With `resource`, only its use of that is unknown. */
export interface Doubt {
  workload: string;
  resource?: string;
  cause: string;
}

/** The kernel keeps this much of a process's name. */
const COMMAND_LENGTH = 15;

interface Act {
  workload: string;
  program?: string;
  /** In place of `program`, where only the kernel's name for the process is known. */
  command?: string;
  resource?: string;
}

const fits = (glob?: string, text?: string): boolean => !glob || (text !== undefined && matchesGlob(glob, text));

/** The kernel names a script's process after the script, and the agent after its interpreter, so a resource outranks it. */
function fitsProgram({ program: glob, resource }: Acceptance, { program, command }: Act): boolean {
  if (!glob || command === undefined) return fits(glob, program);
  return resource !== undefined || fits(glob.split("/").at(-1)?.slice(0, COMMAND_LENGTH), command);
}

/** Whether `accept` covers this. An entry that names a program or a resource matches only where that is known. */
export function isAccepted(accept: Rollout["accept"], act: Act): boolean {
  const ref = parseWorkloadKey(act.workload);
  return accept
    .map((entry) => (typeof entry === "string" ? { workload: entry } : entry))
    .some(
      (entry: Acceptance) =>
        matchesWorkload([entry.workload], ref) && fitsProgram(entry, act) && fits(entry.resource, act.resource),
    );
}

/** Past this many different hits, further ones are only counted. */
const MOST_HITS = 1000;

export class Findings {
  readonly #accept: Rollout["accept"];
  readonly #hits = new Map<string, Hit>();
  readonly #doubts = new Map<string, Doubt>();
  #unlisted = 0;
  #accepted = 0;

  constructor(accept: Rollout["accept"]) {
    this.#accept = accept;
  }

  /** Counts an alert that the change would block, and returns the hit if it is new. What is denied already is no hit. */
  see(workload: string, restriction: Restriction, alert: Alert): Hit | undefined {
    const edit = alert.result === "Passed" ? editToPermit(restriction, alert) : undefined;
    if (edit === undefined) return undefined;
    const hit = { workload, program: alert.program, resource: resourceOf(alert) ?? "", count: 1, edit };
    const key = JSON.stringify([workload, hit.program, hit.resource]);
    const known = this.#hits.get(key);
    if (known) known.count += 1;
    else if (this.accepts(hit)) this.#accepted += 1;
    else if (this.#hits.size >= MOST_HITS) this.#unlisted += 1;
    else return this.#hits.set(key, hit).get(key);
    return undefined;
  }

  doubt(doubt: Doubt): void {
    const key = JSON.stringify([doubt.workload, doubt.resource]);
    if (!this.#doubts.has(key) && !this.accepts(doubt)) this.#doubts.set(key, doubt);
  }

  accepts(act: Act): boolean {
    return isAccepted(this.#accept, act);
  }

  get verdict(): "clean" | "hit" | "inconclusive" {
    if (this.#hits.size > 0) return "hit";
    return this.#doubts.size > 0 ? "inconclusive" : "clean";
  }

  get hasDoubts(): boolean {
    return this.#doubts.size > 0;
  }

  get summary(): { hits: Hit[]; doubts: Doubt[]; unlisted: number; accepted: number } {
    const hits = [...this.#hits.values()].sort((a, b) => b.count - a.count);
    return { hits, doubts: [...this.#doubts.values()], unlisted: this.#unlisted, accepted: this.#accepted };
  }
}
