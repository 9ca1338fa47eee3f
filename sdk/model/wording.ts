export function plural(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** "a, b and c", or "a, b, c and 4 more". */
export function listSome(items: readonly string[], most = 3): string {
  const shown = items.length > most + 1 ? [...items.slice(0, most), `${items.length - most} more`] : items;
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}` : shown.join("");
}

/** Cuts a message from the cluster down to one bounded line. */
export function excerpt(message: string, length = 300): string {
  const line = message.replace(/\s+/g, " ").trim().replace(/\.$/, "");
  return line.length > length ? `${line.slice(0, length - 1)}…` : line;
}

/** A command to paste into a shell, in backticks. Each word stays one word, whatever it holds. */
export function command(...words: string[]): string {
  const quote = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return `\`${words.map(quote).join(" ")}\``;
}

export function ownCommand(run: string, ...words: string[]): string {
  return command("npx", "pulumi-kubearmor", ...words, "--run", run);
}
