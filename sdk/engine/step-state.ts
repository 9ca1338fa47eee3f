/** The steps that are being watched, and which of them need another look. */
import type { Fleet } from "../fleet/fleet.ts";
import type { Pod } from "../model/kubernetes.ts";
import type { Step } from "./steps.ts";

/** A step from its start until it fails or the run ends. */
export interface Begun {
  stage: string;
  /** Seconds into the run. */
  startedAt: number;
  /** How far its writes are. With "half", those of `finish` wait for the others to be seen. */
  written: "none" | "half" | "all";
  inForce: boolean;
  /** While it is applied and not seen in force: since when, and what it waits for. */
  unseen?: { since: number; what: string };
  /** What the last fresh read found missing. */
  missing?: string;
  /** Earlier spells out of force count towards its timeout too, or an agent that flaps would hold the run for ever. */
  unseenBefore: number;
}

export function begin(stage: string, startedAt: number, isDone = false): Begun {
  return { stage, startedAt, written: isDone ? "all" : "none", inForce: isDone, unseenBefore: 0 };
}

export class BegunSteps {
  readonly #all = new Map<Step, Begun>();
  readonly #byNode = new Map<string | undefined, Step>();
  readonly #changed = new Set<Step>();
  readonly #wakeAt = new Map<Step, number>();
  readonly #unseen = new Set<Begun>();

  constructor(fleet: Fleet) {
    fleet.subscribe((kind, object) => {
      if (kind !== "Node" && kind !== "Pod") return;
      this.#touchNode(kind === "Node" ? object.metadata.name : (object as Pod).spec.nodeName);
    });
  }

  #touchNode(node: string | undefined): void {
    const step = this.#byNode.get(node);
    if (step) this.#changed.add(step);
  }

  get size(): number {
    return this.#all.size;
  }

  get areByNode(): boolean {
    return this.#byNode.size === this.#all.size;
  }

  /** Oldest first. */
  steps(): Step[] {
    return [...this.#all.keys()];
  }

  get(step: Step): Begun | undefined {
    return this.#all.get(step);
  }

  has(step: Step): boolean {
    return this.#all.has(step);
  }

  set(step: Step, begun: Begun): void {
    const earlier = this.#all.get(step);
    if (earlier) this.#unseen.delete(earlier);
    this.#all.set(step, begun);
    if (step.node !== undefined) this.#byNode.set(step.node, step);
    this.touch(step);
  }

  delete(step: Step): void {
    const begun = this.#all.get(step);
    if (begun) this.#unseen.delete(begun);
    for (const table of [this.#all, this.#changed, this.#wakeAt]) table.delete(step);
    this.#byNode.delete(step.node);
  }

  clear(): void {
    for (const step of this.#all.keys()) this.delete(step);
  }

  /** The latest step that answers for this pod. */
  watching(pod: Pod): Step | undefined {
    if (!this.areByNode) return this.steps().findLast((step) => step.watches(pod));
    const step = this.#byNode.get(pod.spec.nodeName);
    return step?.watches(pod) ? step : undefined;
  }

  /** Makes the step due, although its node has no news. */
  touch(step: Step): void {
    if (this.#all.has(step)) this.#changed.add(step);
  }

  /** The steps whose answers may have changed. Each must then be given to `lookedAt`. */
  takeDue(now: number, news: Iterable<string> = []): Step[] {
    for (const node of news) this.#touchNode(node);
    for (const [step, time] of this.#wakeAt) if (time <= now) this.#changed.add(step);
    const due = this.areByNode ? [...this.#changed] : this.steps();
    this.#changed.clear();
    return due;
  }

  lookedAt(step: Step, wakeAt: number): void {
    const begun = this.#all.get(step);
    if (!begun) return;
    if (begun.unseen) this.#unseen.add(begun);
    else this.#unseen.delete(begun);
    if (wakeAt < Infinity) this.#wakeAt.set(step, wakeAt);
    else this.#wakeAt.delete(step);
  }

  nextChange(): number {
    return this.#wakeAt.values().reduce((first, time) => Math.min(first, time), Infinity);
  }

  /** What the step that has been unseen for longest waits for. */
  awaited(): string | undefined {
    const [first] = this.#unseen;
    return first?.unseen?.what;
  }
}
