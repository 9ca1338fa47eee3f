import { stripVTControlCharacters } from "node:util";

/** Control characters, and the marks that reorder the text around them. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]+/gu;

/** One line that cannot move the cursor, forge a row or reorder its neighbours. Anyone can write into a cluster. */
export function printable(text: string): string {
  return stripVTControlCharacters(text).replace(UNPRINTABLE, " ");
}

/** For a message of ours that has several lines, and may quote anything. */
export function printableLines(text: string): string {
  return text.split("\n").map(printable).join("\n");
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** "a, b and c", or "a, b, c and 4 more". */
export function listSome(items: readonly string[], most = 3): string {
  const some = items.length > most + 1 ? [...items.slice(0, most), `${items.length - most} more`] : items;
  const shown = some.map(printable);
  return shown.length > 1 ? `${shown.slice(0, -1).join(", ")} and ${shown.at(-1)}` : shown.join("");
}

/** Cuts a message from the cluster down to one bounded line. */
export function excerpt(message: string, length = 300): string {
  const line = printable(message).replace(/\s+/g, " ").trim().replace(/\.$/, "");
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
