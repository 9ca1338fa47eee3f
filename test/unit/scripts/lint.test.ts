import { writeFileSync } from "node:fs";
import path from "node:path";
import { Linter } from "eslint";
import { expect, test } from "vitest";
import { circles } from "../../../scripts/lint-circles.js";
import { layers } from "../../../scripts/lint-layers.js";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { temporaryDirectory } from "../../support/processes.ts";

function lint(rule, cwd: string, file: string, source: string) {
  const config = {
    files: ["**/*.ts"],
    plugins: { project: { rules: { rule } } },
    rules: { "project/rule": 2 as const },
  };
  return new Linter({ cwd }).verify(source, config, path.join(cwd, file)).map(({ message }) => message);
}

test.each([
  ["sdk/restart/a.ts", "../engine/bake.ts", undefined],
  ["sdk/engine/a.ts", "../restart/run.ts", "a layer above"],
  ["sdk/restart/a.ts", "../kubearmor/agent-config.ts", "a layer above"],
  ["sdk/kubearmor/a.ts", "../policies/baseline.ts", "a layer above"],
  ["sdk/fleet/a.ts", "../engine/bake.ts", "a layer above"],
  ["components/lifecycle/a.ts", "../kubearmor.ts", "a layer above"],
  ["sdk/model/a.ts", "@pulumi/pulumi", "never imports Pulumi"],
  ["sdk/elsewhere/a.ts", "../model/clock.ts", "has no layer"],
])("%s importing %s: %s", (file, target, complaint) => {
  expect(lint(layers, ROOT, file, `import "${target}";`)).toEqual(
    complaint ? [expect.stringContaining(complaint)] : [],
  );
});

test.each([
  ['export { a } from "./a.ts";', ["This import makes a circle: b.ts → c.ts → a.ts."]],
  ['import type { A } from "./a.ts";', []],
])("a chain of imports that ends in %s", (last, complaints) => {
  const folder = temporaryDirectory("circle");
  const files = { "a.ts": 'import "./b.ts";', "b.ts": 'import "./c.ts";', "c.ts": last };
  for (const [name, source] of Object.entries(files)) writeFileSync(path.join(folder, name), source);
  expect(lint(circles, folder, "a.ts", files["a.ts"])).toEqual(complaints);
});
