import type { Path } from "../rules/field.ts";

interface Place {
  offset: number;
  line: number;
}

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},\n]|[^\s"[\]{},:]+/g;

const DEPTH_STEPS = new Map(Object.entries({ "[": 1, "{": 1, "]": -1, "}": -1 }));
const depthStep = (token: string): number => DEPTH_STEPS.get(token) ?? 0;

/** Where each member of the object or array at `start` begins: at its key, if it has one. */
function membersAt(text: string, start: Place): Map<string, Place> {
  const members = new Map<string, Place>();
  const tokens = new RegExp(TOKEN);
  tokens.lastIndex = start.offset;
  let { line } = start;
  let depth = 0;
  let inArray = false;
  let expected = false;
  for (const { 0: token, index: offset } of text.matchAll(tokens)) {
    if (token === "\n") {
      line++;
      continue;
    }
    const step = depthStep(token);
    const closes = step < 0;
    if (expected && !closes)
      members.set(inArray ? String(members.size) : (JSON.parse(token) as string), { offset, line });
    if (depth === 0) inArray = token === "[";
    const before = depth;
    depth += step;
    expected = depth === 1 && (before === 0 || token === ",");
    if (depth <= 0 && (closes || token === ",")) break;
  }
  return members;
}

/** Whether an object in valid JSON has a key twice, which `JSON.parse` hides. */
export function hasRepeatedKey(text: string): boolean {
  const open: Set<string>[] = [];
  for (const [token, quoted, colon] of text.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/g)) {
    if (token === "{") open.push(new Set());
    else if (token === "}") open.pop();
    else if (quoted && colon) {
      const key = quoted.includes("\\") ? (JSON.parse(quoted) as string) : quoted.slice(1, -1);
      if (open.at(-1)?.has(key)) return true;
      open.at(-1)?.add(key);
    }
  }
  return false;
}

/** Finds the lines of values in valid JSON. A YAML parser could, at many times the time and memory. */
export function jsonLines(text: string): (path: Path) => number {
  const scanned = new Map<number, Map<string, Place>>();
  const offset = text.search(/\S/);
  const root = { offset, line: text.slice(0, offset).split("\n").length };
  return (path) => {
    let place: Place = root;
    for (const key of path) {
      const members = scanned.get(place.offset) ?? membersAt(text, place);
      scanned.set(place.offset, members);
      const member = members.get(String(key));
      if (!member) break;
      place = member;
    }
    return place.line;
  };
}
