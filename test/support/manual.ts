import { readFileSync } from "node:fs";
import path from "node:path";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { ROOT } from "../../scripts/toolchain/programs.js";

/** The fenced blocks in one language of a page under docs/guides. */
export function blocksOf(guide: string, language: string): string[] {
  const page = readFileSync(path.join(ROOT, "docs", "guides", `${guide}.md`), "utf8");
  return [...page.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms"))].map((block) => block[1]!);
}

/** The objects of a file in examples/roles, which docs/rbac.md gives for a job. */
export function rolesFor(job: string, edit = (text: string) => text): any[] {
  const text = readFileSync(path.join(ROOT, "examples", "roles", `${job}.yaml`), "utf8");
  return parseAllDocuments(edit(text)).map((document) => document.toJS());
}

/** Less what differs from run to run, and the places where a guide wraps its lines. */
const steady = (text: string) =>
  text
    .replace(/(?<=\bpod [a-z]+)-[a-z0-9]{6,10}-[a-z0-9]{5}\b/g, "-POD")
    .replace(/\bnode-\d\b/g, "NODE")
    .replace(/\b(\d+(\.\d+)? ?(ms|s|m|h))+\b/g, "TIME")
    .replace(/\s+/g, " ")
    .trim();

/**
 * Checks the guide's block of output that holds `phrase` against what was really printed. Each line is sought apart,
 * since a plan's order depends on how fast pods started. "…" marks a cut.
 */
export function expectQuoted(guide: string, phrase: string, output: string): void {
  const block = blocksOf(guide, "text").find((text) => text.includes(phrase));
  // Soft, so that one run shows every block that is out of date.
  for (const part of (block ?? `a block in ${guide}.md with "${phrase}"`).split(/[\n…]/)) {
    expect.soft(steady(output), `${guide}.md should quote from:\n${output}`).toContain(steady(part));
  }
}
