import type { Field } from "../field.ts";
import { every, type Maybe, not, some, type Truth, Unknown, when } from "../truth.ts";

export interface SeenLabels {
  known: ReadonlyMap<string, Maybe<string>>;
  /** Set when there may be more labels than `known`. It names their owner, for messages. */
  hidden?: string;
}

export const NO_LABELS: SeenLabels = { known: new Map() };

interface Term {
  key: string;
  operator: "In" | "NotIn" | "Exists" | "DoesNotExist";
  values: Maybe<string>[];
}

/** All of its terms must hold, so an empty one selects everything. */
export type Selector = Maybe<Term>[];

export function readSelector(field: Field): Selector {
  const labels = field.at("matchLabels");
  if (labels.unknown) return [field.unknown ?? labels.unknown];
  const equalities = [...labels.entries()].map(([key, value]): Term => ({ key, operator: "In", values: [value] }));
  return [...equalities, ...field.at("matchExpressions").items().map(readTerm)];
}

function readTerm(field: Field): Maybe<Term> {
  const key = field.at("key").required("a label's key").text() ?? "";
  const operator = field.at("operator").required("an operator").oneOf("In", "NotIn", "Exists", "DoesNotExist") ?? "In";
  if (key instanceof Unknown) return key;
  return operator instanceof Unknown ? operator : { key, operator, values: field.at("values").texts() };
}

export function selects(selector: Selector, labels: SeenLabels): Truth {
  return every(selector, ({ key, operator, values }) => {
    const value = labels.known.get(key);
    const optOut = operator === "NotIn" || operator === "DoesNotExist";
    if (value === undefined) {
      // Installs often label their own namespace and pods to opt out, and hardly ever to opt in. So an unseen label
      // leaves an opt-out in doubt, and an opt-in is taken not to match.
      return optOut && (!labels.hidden || new Unknown(`the label ${key} of ${labels.hidden} cannot be seen`));
    }
    if (operator === "Exists" || operator === "DoesNotExist") return !optOut;
    const among = when(value, (actual) => some(values, (wanted) => wanted === actual));
    return optOut ? not(among) : among;
  });
}
