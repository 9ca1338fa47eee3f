/** What workloads were seen to do that a change would block. Its size does not depend on the number of alerts. */
import { z } from "zod";
import type { Alert } from "../../model/alert.ts";
import { cached } from "../../model/cached.ts";
import { matchesGlob, matchesWorkload, parseWorkloadKey } from "../../model/glob.ts";
import type { Acceptance, Rollout } from "../../model/security-policy/rollout.ts";
import { type Activity, commandOf, isWrite, resourceOf } from "./matching.ts";
import { editToPermit, type Restriction } from "./restriction.ts";

/** Something that a workload did, and that would be blocked. */
export interface Hit {
  /** "namespace/Kind/name". The runs of a CronJob come under its name. */
  workload: string;
  /** The program that did it. Absent where only the kernel heard it, which does not tell a program's path. */
  program?: string;
  /** The file, program, protocol or capability. */
  resource: string;
  count: number;
  /** The edit to the policies that would permit it. */
  edit: string;
}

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
  return resource !== undefined || fits(commandOf(glob), command);
}

/** The key of the CronJob that a Job is of, going by its name, which ends in the minute that it was scheduled for. */
export const recurringKey = (key: string): string => key.replace(/\/Job\/(.+)-\d{8,9}$/, "/CronJob/$1");

/** Whether `accept` covers this. An entry that names a program or a resource matches only where that is known. */
export function isAccepted(accept: Rollout["accept"], act: Act): boolean {
  const refs = [act.workload, recurringKey(act.workload)].map(parseWorkloadKey);
  return accept
    .map((entry) => (typeof entry === "string" ? { workload: entry } : entry))
    .some(
      (entry: Acceptance) =>
        refs.some((ref) => matchesWorkload([entry.workload], ref)) &&
        fitsProgram(entry, act) &&
        fits(entry.resource, act.resource),
    );
}

/** A hit as the run record keeps it: enough to judge it by another policy, even when its pod is gone. */
export const sighting = z.object({
  workload: z.string(),
  labels: z.record(z.string(), z.string()).optional(),
  node: z.string().optional(),
  container: z.string().optional(),
  activity: z.object({
    operation: z.string(),
    program: z.string(),
    target: z.string(),
    resource: z.string(),
    data: z.string(),
    kernel: z.object({ owner: z.boolean().optional() }).optional(),
  }),
  count: z.number(),
});

export type Sighting = z.output<typeof sighting>;
export type Actor = Omit<Sighting, "activity" | "count">;

/** The agent shows a script as its interpreter, with the script for a command line. */
function targetsOf({ operation, target, resource, kernel }: Alert): string[] {
  if (operation === "Network") return [resource.match(/\b(?:type|protocol)=\S+/g)?.join(" ") ?? ""];
  const [first = ""] = resource.split(" ", 1);
  return operation === "Process" && !kernel && first.startsWith("/") && first !== target ? [target, first] : [target];
}

/** What an alert tells, with no argument and no address. */
function activitiesIn(alert: Alert): Activity[] {
  const { operation, program, kernel } = alert;
  const common = { operation, program, data: isWrite(alert) ? "" : "O_RDONLY" };
  const facts = kernel && { kernel: { owner: kernel.owner } };
  return targetsOf(alert).map((target) => ({ ...common, target, resource: target, ...facts }));
}

function actOf({ workload, activity }: Omit<Sighting, "count">): Act {
  const { program, kernel } = activity;
  return { workload, resource: resourceOf(activity), ...(kernel ? { command: program } : { program }) };
}

function keyOf({ workload, container, activity }: Omit<Sighting, "count">): string {
  const { operation, program, data } = activity;
  return [workload, container, operation, program, resourceOf(activity), data].join("\0");
}

/** Of the run record, in bytes. The first hit of a workload may take more room than others, so that each is named. */
const ROOM = { other: 50_000, hit: 150_000, firstHit: 250_000 };

export class Findings {
  /** The workloads that had a hit for which there was no room. */
  readonly overflowed = new Set<string>();
  readonly #accept: Rollout["accept"];
  /** Those without an `edit` are accepted or permitted for now. They are kept, in case that is taken back. */
  readonly #kept = new Map<string, Sighting & { edit?: string }>();
  readonly #harmed = new Set<string>();
  readonly #bytes = { hit: 0, other: 0 };
  #unlisted = 0;
  #accepted = 0;

  constructor(accept: Rollout["accept"]) {
    this.#accept = accept;
  }

  /** Counts an alert that the change would block, and returns the hits that are new. What is denied already is none. */
  see(actor: Actor, restrictions: Restriction[], alert: Alert): Hit[] {
    if (alert.result !== "Passed") return [];
    return activitiesIn(alert).flatMap((activity, index) => {
      // A command line may begin with a link, which an Allow list rightly lacks.
      const judged = index === 0 ? restrictions : restrictions.map((each) => ({ ...each, confined: [] }));
      const edit = editFor(judged, activity);
      if (edit === undefined) return [];
      return this.#keep({ ...actor, activity, count: alert.kernel?.count ?? 1 }, edit) ?? [];
    });
  }

  /** Judges what an earlier run saw by the policies as they are now. */
  recall(seen: Sighting, restrictions: Restriction[]): void {
    this.#keep(seen, editFor(restrictions, seen.activity));
  }

  accepts(act: Act): boolean {
    return isAccepted(this.#accept, act);
  }

  get hasHits(): boolean {
    return this.#harmed.size > 0;
  }

  /** Whether there is no more room for what is accepted. */
  get forgetsAccepted(): boolean {
    return this.#bytes.other >= ROOM.other;
  }

  get sightings(): Sighting[] {
    return [...this.#kept.values()].map((each) => sighting.parse(each));
  }

  get summary(): { hits: Hit[]; unlisted: number; accepted: number } {
    const hits = new Map<string, Hit>();
    for (const { edit, ...seen } of this.#kept.values()) {
      if (edit === undefined) continue;
      const hit = hitOf(seen, edit);
      cached(hits, [hit.workload, hit.program, hit.resource].join("\0"), () => ({ ...hit, count: 0 })).count +=
        hit.count;
    }
    // The kernel and the agent may have heard the same thing.
    const named = new Set(hits.values().flatMap((hit) => (hit.program ? [`${hit.workload} ${hit.resource}`] : [])));
    const distinct = hits.values().filter((hit) => hit.program ?? !named.has(`${hit.workload} ${hit.resource}`));
    return {
      hits: [...distinct].sort((a, b) => b.count - a.count),
      unlisted: this.#unlisted,
      accepted: this.#accepted,
    };
  }

  #keep(seen: Sighting, wouldEdit: string | undefined): Hit | undefined {
    const key = keyOf(seen);
    const known = this.#kept.get(key);
    const edit = wouldEdit === undefined || this.accepts(actOf(seen)) ? undefined : wouldEdit;
    if (edit !== wouldEdit) this.#accepted += seen.count;
    if (known && (known.edit !== undefined || edit === undefined)) return void (known.count += seen.count);
    if (this.#takeRoom(seen, edit !== undefined)) {
      this.#kept.set(key, { ...structuredClone(seen), edit });
      if (edit !== undefined) this.#harmed.add(seen.workload);
      return edit === undefined ? undefined : hitOf(seen, edit);
    }
    if (edit === undefined) return undefined;
    this.#unlisted += seen.count;
    this.overflowed.add(seen.workload);
    return undefined;
  }

  #takeRoom(seen: Sighting, isHit: boolean): boolean {
    const kind = isHit ? "hit" : "other";
    const room = isHit && !this.#harmed.has(seen.workload) ? ROOM.firstHit : ROOM[kind];
    if (this.#bytes[kind] >= room) return false;
    this.#bytes[kind] += Buffer.byteLength(JSON.stringify(seen));
    return true;
  }
}

function editFor(restrictions: Restriction[], activity: Activity): string | undefined {
  return restrictions.map((each) => editToPermit(each, activity)).find((edit) => edit !== undefined);
}

function hitOf(seen: Sighting, edit: string): Hit {
  const { workload, program, resource = "" } = actOf(seen);
  return { workload, ...(program && { program }), resource, count: seen.count, edit };
}
