import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { FAILURE_REASONS, HALT_REASONS, PAUSE_REASONS, SKIP_REASONS } from "../../../sdk/model/reasons.ts";

const page = readFileSync(new URL("../../../docs/reasons.md", import.meta.url), "utf8");

test.each([
  ["Skipped workloads", SKIP_REASONS],
  ["Failed workloads", FAILURE_REASONS],
  ["Paused runs", PAUSE_REASONS],
  ["Halted runs", HALT_REASONS],
])("docs/reasons.md lists every code under %s", (heading, codes) => {
  const section = page.split(/^## /m).find((text) => text.startsWith(heading));
  // A row's first cell may hold several codes.
  const cells = section.match(/^\| `[^|]*/gm).join("");
  expect([...cells.matchAll(/`([a-z-]+)`/g)].map(([, code]) => code).sort()).toEqual(codes.toSorted());
});
