/** Pulumi's output without a terminal, less what it repeats. */

/** A resource's row, as the update goes on. */
const ROW = /^ [ +~-] {2}\S+:\S+ \S+ /;
/** Several of these come for each Kubernetes object, before the row that it is created. */
const PROVIDER_CHATTER = /^ \+ {2}kubernetes:\S+ \S+ creating /;
const DIAGNOSTIC = /^ {4}/;
const WARNING = /^ {4}warning: /;

/** Takes the text of one command after another, in pieces of any size. */
export function condensed(print: (line: string) => void): (text: string) => void {
  const seen = new Set<string>();
  let partial = "";
  let isOldWarning = false;

  function isRepeated(line: string): boolean {
    // A row has only a warning's first line, and the diagnostics at the end have it whole.
    if (ROW.test(line)) return seen.has(line) || PROVIDER_CHATTER.test(line) || line.includes(" warning: ");
    isOldWarning = seen.has(line) && (WARNING.test(line) || (isOldWarning && DIAGNOSTIC.test(line)));
    return isOldWarning;
  }

  return (text) => {
    const lines = (partial + text).split("\n");
    partial = lines.pop()!;
    for (const line of lines) {
      if (!isRepeated(line)) print(line);
      seen.add(line);
    }
  };
}
