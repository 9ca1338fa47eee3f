/** Stands in for a value or an answer that cannot be known here. */
export class Unknown {
  /** What is missing, as a clause: "failurePolicy is not known yet". */
  readonly fact: string;

  constructor(fact: string) {
    this.fact = fact;
  }
}

/** The answer of a match condition that cannot be worked out here. A verdict that rests on one is `unchecked`. */
export class Unevaluated extends Unknown {}

export type Maybe<T> = T | Unknown;
export type Truth = Maybe<boolean>;

export function isKnown<T>(value: Maybe<T>): value is T {
  return !(value instanceof Unknown);
}

export function when<T>(value: Maybe<T>, test: (known: T) => Truth): Truth {
  return isKnown(value) ? test(value) : value;
}

export function not(truth: Truth): Truth {
  return when(truth, (known) => !known);
}

/** The Unknown to report, if any. An unevaluated condition comes first, since the rule `unchecked` must see it. */
export function doubtAmong(values: readonly unknown[]): Unknown | undefined {
  return values.find((value) => value instanceof Unevaluated) ?? values.find((value) => value instanceof Unknown);
}

/** One false decides, whatever else is unknown. */
export function and(...truths: Truth[]): Truth {
  return truths.includes(false) ? false : (doubtAmong(truths) ?? true);
}

/** One true decides, whatever else is unknown. */
export function some<T>(items: readonly Maybe<T>[], test: (item: T) => Truth): Truth {
  const truths = items.map((item) => when(item, test));
  return truths.includes(true) || (doubtAmong(truths) ?? false);
}

export function every<T>(items: readonly Maybe<T>[], test: (item: T) => Truth): Truth {
  return not(some(items, (item) => not(test(item))));
}

/** The items that are certainly true or, if there are none, all of them. */
export function preferCertain<T extends { truth: Truth }>(items: T[]): T[] {
  const certain = items.filter(({ truth }) => truth === true);
  return certain.length > 0 ? certain : items;
}
