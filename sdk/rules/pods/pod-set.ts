import { cached } from "../../model/cached.ts";
import { metadataTestsOf } from "../admission/conditions.ts";
import type { MetadataMap } from "../admission/metadata-tests.ts";
import { type Selector, selects } from "../admission/selector.ts";
import type { Webhook } from "../admission/webhook.ts";
import { isKnown } from "../truth.ts";
import type { Pod } from "./pod.ts";

/** A subset of a PodSet, in which bit n stands for the nth pod. One bitwise operation tests 64 pods at a time. */
export type Bits = bigint;

/** The parts of a webhook or a policy that can tell one pod from another. */
export type PodView = Pick<Webhook, "objectSelector" | "conditions">;

/** Pods that a webhook treats alike, and one that stands for them. */
export interface PodGroup {
  pod: Pod;
  members: Bits;
}

/**
 * The most groups for one webhook. The remaining pods count as unseen, so a verdict that rests on them is unchecked.
 */
const MOST_GROUPS = 64;
const MAPS = ["labels", "annotations"] as const;

const lowest = (bits: Bits): Bits => bits & -bits;

/** What tests can ask about the pod. No key of a label or an annotation has a space or an equals sign. */
function* traitsOf(pod: Pod): Generator<string> {
  yield `by ${pod.creator?.name}`;
  for (const map of MAPS) {
    const { known, hidden } = pod[map];
    if (hidden) yield `hidden ${map}`;
    if (known.size > 0) yield `some ${map}`;
    for (const [key, value] of known) {
      yield `${map} ${key}`;
      yield* isKnown(value) ? [`${map} ${key}=${value}`] : [`unresolved ${map}`, `unresolved ${map} ${key}`];
    }
  }
}

/**
 * Many pods, of which each webhook needs to be tried on only a few: it asks about a handful of labels, and pods that
 * answer alike fare alike. This is what keeps an audit from trying every webhook on every workload.
 */
export class PodSet {
  readonly pods: readonly Pod[];
  readonly #all: Bits;
  readonly #holders = new Map<string, number[]>();
  readonly #bits = new Map<string, Bits>();
  readonly #creators: string[];
  readonly #groups = new WeakMap<PodView, PodGroup[]>();

  constructor(pods: readonly Pod[]) {
    this.pods = pods;
    this.#all = (1n << BigInt(pods.length)) - 1n;
    for (const [index, pod] of pods.entries()) {
      for (const trait of traitsOf(pod)) cached(this.#holders, trait, () => []).push(index);
    }
    this.#creators = [...this.#holders.keys()].filter((trait) => trait.startsWith("by "));
  }

  /** The first of `members`, which must not be empty. */
  first(members: Bits): PodGroup {
    const bit = lowest(members);
    const digits = bit.toString(32);
    const index = 5 * (digits.length - 1) + Math.log2(parseInt(digits.charAt(0), 32));
    return { pod: this.pods[index] as Pod, members: bit };
  }

  /** Leaves out the pods that the view's selector rules out. */
  groups(view: PodView): PodGroup[] {
    return cached(this.#groups, view, () => this.#group(view));
  }

  #group({ objectSelector, conditions }: PodView): PodGroup[] {
    const { certain, possible } = this.#selected(objectSelector);
    const tests = conditions.length > 0 ? this.#testsOf(conditions) : [];
    return [certain, possible & ~certain].flatMap((members) => this.#split(members, tests));
  }

  #selected(selector: Selector): { certain: Bits; possible: Bits } {
    let [certain, possible] = [this.#all, this.#all];
    for (const term of selector) {
      const tests = isKnown(term)
        ? [
            ...this.#entryTests("labels", term.key, term.values.filter(isKnown)),
            ...[`unresolved labels ${term.key}`, "hidden labels"].map((trait) => this.#having(trait)),
          ]
        : [];
      for (const { pod, members } of this.#split(possible, tests)) {
        const selected = selects([term], pod.labels);
        if (selected !== true) certain &= ~members;
        if (selected === false) possible &= ~members;
      }
    }
    return { certain, possible };
  }

  /** Undefined where the conditions may tell any two pods apart. */
  #testsOf(conditions: PodView["conditions"]): Bits[] | undefined {
    const asked = conditions.map(metadataTestsOf);
    if (!asked.every((tests) => tests !== undefined)) return undefined;
    const traits = MAPS.flatMap((map) => [`hidden ${map}`, `unresolved ${map}`, `some ${map}`]);
    return [
      ...[...this.#creators, ...traits].map((trait) => this.#having(trait)),
      ...asked.flat().flatMap(({ map, key, values }) => this.#entryTests(map, key, values)),
    ];
  }

  #entryTests(map: MetadataMap, key: string, values: string[]): Bits[] {
    const among = values.reduce((bits, value) => bits | this.#having(`${map} ${key}=${value}`), 0n);
    return [this.#having(`${map} ${key}`), among];
  }

  /** Splits `members` into groups that agree on every test. Without `tests`, each pod is a group of its own. */
  #split(members: Bits, tests: Bits[] | undefined): PodGroup[] {
    const groups: PodGroup[] = [];
    const telling = tests?.filter((test) => test !== 0n && test !== this.#all);
    for (let rest = members; rest !== 0n;) {
      const { pod, members: bit } = this.first(rest);
      if (groups.length === MOST_GROUPS) return [...groups, { pod: unseen(pod), members: rest }];
      const alike = telling?.reduce((bits, test) => bits & (test & bit ? test : ~test), rest) ?? bit;
      groups.push({ pod, members: alike });
      rest ^= alike;
    }
    return groups;
  }

  #having(trait: string): Bits {
    const holders = this.#holders.get(trait);
    return holders ? cached(this.#bits, trait, () => bitsAt(holders)) : 0n;
  }
}

/**
 * The number with these bits set; `indexes` ascend. It is built from bytes, since setting one bit of a bigint copies
 * all of it.
 */
function bitsAt(indexes: number[]): Bits {
  const bytes = Buffer.alloc(((indexes.at(-1) ?? 0) >> 3) + 1);
  for (const index of indexes) bytes[index >> 3] = bytes.readUInt8(index >> 3) | (1 << (index & 7));
  return BigInt(`0x${bytes.reverse().toString("hex")}`);
}

function unseen({ labels, annotations }: Pod): Pod {
  const hidden = `the pods beyond the first ${MOST_GROUPS} kinds`;
  return { labels: { ...labels, hidden }, annotations: { ...annotations, hidden } };
}
