import type { ASTNode } from "@marcbachmann/cel-js";

export type MetadataMap = "labels" | "annotations";

/** A question that an expression asks of a map: whether it has a key, or has it with one of some values. */
export interface MetadataTest {
  map: MetadataMap;
  key: string;
  values: string[];
}

const literal = (node: ASTNode): string | undefined =>
  node.op === "value" && typeof node.args === "string" ? node.args : undefined;

const isMap = (name: string | undefined): name is MetadataMap => name === "labels" || name === "annotations";

/** For `a.b`, `a['b']` and their optional forms, with or without a constant `orValue`. */
function access(node: ASTNode): { parent: ASTNode; key: string | undefined } | undefined {
  if (node.op === "rcall" && node.args[0] === "orValue" && node.args[2].every(isConstant)) return access(node.args[1]);
  if (node.op === "." || node.op === ".?") return { parent: node.args[0], key: node.args[1] };
  return node.op === "[]" || node.op === "[?]" ? { parent: node.args[0], key: literal(node.args[1]) } : undefined;
}

const isConstant = (node: ASTNode): boolean => node.op === "value" || (node.op === "map" && node.args.length === 0);

function testOf(holder: ASTNode, key: string | undefined, values: ASTNode[]): MetadataTest[] | undefined {
  const map = access(holder)?.key;
  const texts = values.map(literal);
  return isMap(map) && key !== undefined && texts.every((text) => text !== undefined)
    ? [{ map, key, values: texts }]
    : undefined;
}

function entryTest(node: ASTNode, values: ASTNode[]): MetadataTest[] | undefined {
  const entry = access(node);
  return entry && testOf(entry.parent, entry.key, values);
}

function presenceTest(node: ASTNode | undefined): MetadataTest[] | undefined {
  return node && (isMap(access(node)?.key) ? [] : entryTest(node, []));
}

/** Undefined unless the node as a whole is a test against constants. */
function asTest(node: ASTNode): MetadataTest[] | undefined {
  if (node.op === "call" && node.args[0] === "has") return presenceTest(node.args[1][0]);
  if (node.op === "rcall" && node.args[0] === "hasValue") return presenceTest(node.args[1]);
  if (node.op !== "in" && node.op !== "==" && node.op !== "!=") return undefined;
  const [left, right] = node.args;
  if (node.op !== "in") return entryTest(left, [right]) ?? entryTest(right, [left]);
  return right.op === "list" ? entryTest(left, right.args) : testOf(right, literal(left), []);
}

function childrenOf({ op, args }: ASTNode): ASTNode[] {
  return op === "value" ? [] : ([args] as unknown[]).flat(2).filter((arg): arg is ASTNode => typeof arg === "object");
}

/**
 * All that an expression asks of labels and annotations, so that objects which answer alike need one evaluation.
 * Undefined where it does more than compare them with constants, as a loop over them does.
 */
export function metadataTests(node: ASTNode): MetadataTest[] | undefined {
  const test = asTest(node);
  if (test) return test;
  if (isMap(access(node)?.key ?? literal(node))) return undefined;
  const inner = childrenOf(node).map(metadataTests);
  return inner.every((tests) => tests !== undefined) ? inner.flat() : undefined;
}
