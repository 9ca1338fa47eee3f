/** What a dry run hears that its list would deny. It is kept in the run record until the list permits it. */
import { z } from "zod";
import type { Session } from "../../engine/live/context.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { excerpt } from "../../model/wording.ts";
import { isAccepted } from "../trial/findings.ts";
import { imagesOf, isListed, keyOf, lineFor, type ProgramList } from "./list.ts";
import type { Heard, Observer } from "./listener.ts";

const MOST_HITS = 50;

const hitSchema = z.object({ images: z.string(), container: z.string(), path: z.string(), isWrite: z.boolean() });
type Hit = z.output<typeof hitSchema>;

/** It stands where a trial's notes do, which outlast an edit of the policy. */
const notesSchema = z.object({ trial: z.object({ dryRun: z.array(hitSchema) }) });

export class News {
  readonly #session: Session;
  readonly #lists: ProgramList[];
  readonly #accept: Rollout["accept"];
  readonly #hits = new Map<string, Hit>();

  constructor(session: Session, lists: ProgramList[], accept: Rollout["accept"]) {
    this.#session = session;
    this.#lists = lists;
    this.#accept = accept;
    for (const hit of notesSchema.safeParse(session.record.view.notes).data?.trial.dryRun ?? []) this.#add(hit);
  }

  readonly asks: Observer["asks"] = ({ images }, container, path, operation) =>
    this.#isDenied({ images, container, path, isWrite: operation === "File" });

  /** What may have come from `kubectl exec` counts, since the list would deny it if it did not. */
  readonly onHeard = ({ revision: { images }, container, path, act, origin }: Heard): void => {
    if ((act !== "ran" && act !== "wrote") || origin === "exec" || origin === "terminal") return;
    if (!this.#add({ images, container: container.name, path, isWrite: act === "wrote" })) return;
    const { record } = this.#session;
    record.update({ notes: { ...(record.view.notes as object), trial: { dryRun: [...this.#hits.values()] } } });
  };

  /** Undefined while there is nothing new. */
  message(): string | undefined {
    const [workload] = this.#lists.map(keyOf);
    const lines = [...this.#hits.values()].map(({ container, path, isWrite }) =>
      isWrite
        ? `  ${container} writes ${excerpt(path)}, which would be read-only. Allow its folder under process.matchDirectories instead.`
        : `  ${container} runs a program that is not listed. Add under process.matchPaths: ${excerpt(lineFor(path), 600)}`,
    );
    if (lines.length === 0) return undefined;
    const orElse = `To have one denied instead, add { workload: "${workload}", resource: PATH } to rollout.accept.`;
    return [`The dry run of the list of ${workload} brought something new. Nothing was denied.`, ...lines, orElse].join(
      "\n",
    );
  }

  #isDenied({ images, container, path, isWrite }: Hit): boolean {
    const list = this.#lists.find((each) => each.facts.container === container && imagesOf(each) === images);
    if (!list || (isWrite ? !list.programs.has(path) : isListed(list, path))) return false;
    return !isAccepted(this.#accept, { workload: keyOf(list), resource: path });
  }

  #add(hit: Hit): boolean {
    const key = `${hit.container} ${hit.isWrite} ${hit.path}`;
    if (this.#hits.size >= MOST_HITS || this.#hits.has(key) || !this.#isDenied(hit)) return false;
    this.#hits.set(key, hit);
    return true;
  }
}
