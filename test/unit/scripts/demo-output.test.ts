import { expect, test } from "vitest";
import { condensed } from "../../../scripts/demo/output.ts";

const update = (...more: string[]) => [
  " +  kubernetes:core/v1:Secret armor creating (0s) ",
  " +  kubearmor:index:KubeArmor armor created (70s) warning: One is skipped:",
  "Diagnostics:",
  "    warning: One is skipped:",
  "      shop/ledger",
  ...more,
  "",
];

test("a warning is printed once and whole, and what follows its repetition is kept", () => {
  const printed: string[] = [];
  const take = condensed((line) => printed.push(line));
  for (const character of [...update(), ...update("    error: It failed."), ""].join("\n")) take(character);
  expect(printed).toEqual([...update().slice(2), "Diagnostics:", "    error: It failed.", ""]);
});
