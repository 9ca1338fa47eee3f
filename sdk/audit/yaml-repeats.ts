import { isDeepStrictEqual } from "node:util";
import { type Document, isMap, isNode, isScalar, isSeq, type Pair, type Scalar } from "yaml";
import type { Path } from "../rules/field.ts";

export interface Repeat {
  path: Path;
  /** Where the key stands whose value is lost. */
  offset: number;
}

const isField = (pair: Pair): pair is Pair<Scalar> => isScalar(pair.key) && pair.key.source !== "<<";

/** The keys under `node` whose value is lost to a later one of the same name. To repeat the same value loses nothing. */
export function repeatsUnder(node: unknown, document: Document, at: Path = []): Repeat[] {
  if (isSeq(node)) return node.items.flatMap((item, index) => repeatsUnder(item, document, [...at, index]));
  if (!isMap(node)) return [];
  const valueOf = ({ value }: Pair): unknown => (isNode(value) ? value.toJS(document, { maxAliasCount: -1 }) : null);
  const byKey = Map.groupBy(node.items.filter(isField), ({ key }) => String(key.value));
  return [...byKey].flatMap(([key, pairs]) => {
    const [path, kept] = [[...at, key], pairs.pop() as Pair];
    const winner = pairs.length > 0 ? valueOf(kept) : undefined;
    const lost = pairs.find((pair) => ![null, winner].some((value) => isDeepStrictEqual(valueOf(pair), value)));
    return [...(lost ? [{ path, offset: lost.key.range?.[0] ?? 0 }] : []), ...repeatsUnder(kept.value, document, path)];
  });
}
