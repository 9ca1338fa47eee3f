/** Stands in for a value or an answer that cannot be known here. */
export class Unknown {
  /** What is missing, as a clause: "failurePolicy is not known yet". */
  readonly fact: string;

  constructor(fact: string) {
    this.fact = fact;
  }
}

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

/** One false decides, whatever else is unknown. */
export function and(...truths: Truth[]): Truth {
  return truths.includes(false) ? false : (truths.find((truth) => truth !== true) ?? true);
}

/** One true decides, whatever else is unknown. */
export function some<T>(items: readonly Maybe<T>[], test: (item: T) => Truth): Truth {
  const truths = items.map((item) => when(item, test));
  return truths.includes(true) || (truths.find((truth) => truth !== false) ?? false);
}

export function every<T>(items: readonly Maybe<T>[], test: (item: T) => Truth): Truth {
  return not(some(items, (item) => not(test(item))));
}
