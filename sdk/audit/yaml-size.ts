import { Lexer } from "yaml";

/** Each value costs the parser some 500 bytes. 16 MiB of ordinary manifests have about half as many. */
export const MOST_VALUES = 1_000_000;

/** What begins an item of a list or a field of a mapping. */
const BEGINS_VALUE = new Set(["-", ":", "?", ",", "[", "{"]);

function occursTooOften(pattern: RegExp, text: string): boolean {
  let count = 0;
  while (count <= MOST_VALUES && pattern.test(text)) count++;
  return count > MOST_VALUES;
}

/** Whether a YAML text has more than MOST_VALUES values or lines. It builds nothing, and stops at the limit. */
export function isTooDense(text: string): boolean {
  if (occursTooOften(/\n/g, text)) return true;
  // To count these characters wherever they stand is far quicker than the lexer, and clears nearly every file.
  if (!occursTooOften(/[-:?,[{]/g, text)) return false;
  let values = 0;
  for (const token of new Lexer().lex(text)) if (BEGINS_VALUE.has(token) && ++values > MOST_VALUES) return true;
  return false;
}
