import { type Alias, isAlias, isMap, isNode, isScalar, isSeq, type Node, type YAMLMap } from "yaml";

/** The values that aliases may add to one document. Kubernetes stores no object with this many. */
const MOST_ALIASED = 100_000;

/** The fields under which a key may repeat, as it often does in charts. Elsewhere a repeat could hide a fault. */
const MAY_REPEAT: unknown[] = ["metadata", "spec", "data"];

export interface Hazard {
  offset: number;
  problem: string;
}

function repeatedKey(map: YAMLMap): Node | undefined {
  const seen = new Set<unknown>();
  for (const { key } of map.items) {
    if (!isScalar(key) || key.source === "<<") continue;
    if (seen.has(key.value)) return key;
    seen.add(key.value);
  }
  return undefined;
}

/** What would make a document's value wrong or endless, found in one pass and before any alias is expanded. */
export function findHazard(root: unknown): Hazard | undefined {
  const sizes = new Map<string, number>();
  let aliased = 0;
  let hazard: Hazard | undefined;
  const flag = (node: Node, problem: string): void => void (hazard ??= { offset: node.range?.[0] ?? 0, problem });

  function measure(node: unknown, strict: boolean): number {
    if (hazard || !isNode(node)) return 1;
    if (isAlias(node)) return measureAlias(node);
    if (node.anchor) sizes.delete(node.anchor);
    let size = 1;
    if (isSeq(node)) for (const item of node.items) size += measure(item, strict);
    if (isMap(node)) size += measureMap(node, strict);
    if (node.anchor) sizes.set(node.anchor, size);
    return size;
  }

  function measureAlias(alias: Alias): number {
    const size = sizes.get(alias.source);
    if (size === undefined) flag(alias, "an alias names no anchor that is complete before it");
    aliased += size ?? 0;
    if (aliased > MOST_ALIASED)
      flag(alias, `its aliases expand to over ${MOST_ALIASED.toLocaleString("en-US")} values`);
    return size ?? 0;
  }

  function measureMap(map: YAMLMap, strict: boolean): number {
    const repeated = strict ? repeatedKey(map) : undefined;
    if (repeated) flag(repeated, "a key is repeated; remove one, or put --- between two documents");
    return map.items.reduce((size, { key, value }) => {
      if (isMap(key) || isSeq(key)) flag(key, "a key is not plain text; if this is a template, render it first");
      const lenient = isScalar(key) && MAY_REPEAT.includes(key.value);
      return size + measure(key, strict) + measure(value, strict && !lenient);
    }, 0);
  }

  measure(root, true);
  return hazard;
}
