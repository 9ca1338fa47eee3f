import type { LabelSelector, Labels, PodTemplate } from "../model/kubernetes.ts";
import { matchesSelector } from "../model/selector.ts";
import { Groups } from "./groups.ts";

const ANY_LABEL = "";

interface Selecting {
  uid: string;
  /** An object without a selector selects nothing. */
  selector?: LabelSelector;
}

/** Which objects of one namespace select which labels, without testing every pair. */
export class SelectorIndex {
  /** Each object is filed under one label that its selector requires. */
  readonly #byLabel = new Groups<Selecting>();
  /** A run asks about the same pods again and again. Neither labels nor lists of pods are changed in place. */
  readonly #answers = new WeakMap<Labels | readonly PodTemplate[], readonly string[]>();
  readonly #isEmpty: boolean;

  constructor(objects: Selecting[]) {
    this.#isEmpty = objects.length === 0;
    const pairsOf = ({ selector }: Selecting): string[] => pairs(selector?.matchLabels);
    const uses = Map.groupBy(objects.flatMap(pairsOf), (pair) => pair);
    // All objects of a chart may share their other labels, so each is filed under its rarest.
    const byRarity = (a: string, b: string): number => (uses.get(a)?.length ?? 0) - (uses.get(b)?.length ?? 0);
    for (const object of objects) this.#byLabel.set(pairsOf(object).sort(byRarity)[0] ?? ANY_LABEL, object.uid, object);
  }

  /** The UIDs of the objects that select these labels. */
  selecting(labels: Labels = {}): readonly string[] {
    let uids = this.#answers.get(labels);
    if (!uids) this.#answers.set(labels, (uids = this.#search(labels)));
    return uids;
  }

  /** The UIDs of the objects that select any of these pods. */
  selectingAny(pods: readonly PodTemplate[]): readonly string[] {
    const [first] = pods;
    if (this.#isEmpty || !first) return [];
    const known = this.#answers.get(pods);
    if (known) return known;
    let uids = this.selecting(first.metadata?.labels);
    for (const { metadata } of pods) {
      for (const uid of this.selecting(metadata?.labels)) if (!uids.includes(uid)) uids = [...uids, uid];
    }
    if (pods.length > 1) this.#answers.set(pods, uids);
    return uids;
  }

  #search(labels: Labels): string[] {
    return [ANY_LABEL, ...pairs(labels)]
      .flatMap((label) => this.#byLabel.of(label))
      .filter(({ selector }) => selector && matchesSelector(selector, labels))
      .map(({ uid }) => uid);
  }
}

function pairs(labels: Labels = {}): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}
