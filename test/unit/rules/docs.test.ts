import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { RULES } from "../../../sdk/rules/all.ts";
import { parsePackConfiguration } from "../../../sdk/rules/pack-configuration.ts";

const page = readFileSync(new URL("../../../docs/policy-packs.md", import.meta.url), "utf8");

test("the table of rules has each rule at its level, with what it fires on, and no other", () => {
  const rows = page
    .split("\n## Rules\n")[1]!
    .split("\n")
    .filter((line) => line.startsWith("| `"))
    .map((line) => line.split("|").map((cell) => cell.trim()));
  expect(rows.map(([, id, level]) => `${id} ${level}`).sort()).toEqual(
    RULES.map(({ id, severity }) => `\`${id}\` ${severity}`).sort(),
  );
  for (const row of rows) expect(row.filter(Boolean)).toHaveLength(3);
});

test("each setting is described beside the rules that take it", () => {
  const lines = page.split("\n");
  for (const { id, settings = [] } of RULES) {
    for (const setting of settings)
      expect(lines.find((line) => line.startsWith("|") && line.split("|")[1]!.includes(setting))).toContain(id);
  }
});

test("the sample configuration is valid", () => {
  const sample = JSON.parse(/```json\n(.*?)```/s.exec(page)![1]!);
  expect(parsePackConfiguration(sample, "the sample")["restart-pace"]).toMatchObject({ maxWorkloads: 10 });
});
