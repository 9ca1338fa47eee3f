import { Lexer } from "yaml";

/** Each costs the parser some 500 bytes. 16 MiB of ordinary manifests have about half as many. */
export const MOST_VALUES = 1_000_000;

/** What begins an item of a list, a field of a mapping, or a document. */
const BEGINS_VALUE = new Set(["-", ":", "?", ",", "[", "{", "---", "..."]);

/** Whether a YAML text has more than MOST_VALUES values or lines. It builds nothing, and stops at the limit. */
export function isTooDense(text: string): boolean {
  // Every value and every line takes one of these characters, and counting them is far quicker than the lexer.
  const marks = /[-:?,[{\n]|\.\.\./g;
  let marked = 0;
  while (marked <= MOST_VALUES && marks.test(text)) marked++;
  if (marked <= MOST_VALUES) return false;
  let [values, lines] = [0, 0];
  for (const token of new Lexer().lex(text)) {
    if (BEGINS_VALUE.has(token)) values++;
    else if (token === "\n" || token === "\r\n") lines++;
    if (values > MOST_VALUES || lines > MOST_VALUES) return true;
  }
  return false;
}
