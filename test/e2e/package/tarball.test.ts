import { globSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { succeeding } from "../pulumi/support.ts";
import { pack, run } from "./installed.ts";

let tarball;
beforeAll(async () => void (tarball = await pack()));

test("holds the built code, the packs, the manual and the examples, and no tests, sandbox or sources", async () => {
  const files = (await succeeding(run(ROOT, ["tar", "-tzf", tarball]))).trim().split("\n");
  const expected =
    /^package\/(dist\/(controller|monitor)\.mjs|components\/agent-scripts\/\w+\.py|dist\/(sdk|components|policy-packs)\/.*\.(js|d\.ts)|policy-packs\/(enforce|advise|remediate)\/.*|docs\/.*\.(md|png)|examples\/.*|package\.json|(README|CHANGELOG|CONTRIBUTING|SECURITY)\.md|LICENSE)$/;

  expect(files.filter((file) => !expected.test(file))).toEqual([]);
  expect(files).toContain("package/dist/controller.mjs");
  expect(files).toContain("package/dist/monitor.mjs");
  expect(files).toContain("package/policy-packs/enforce/PulumiPolicy.yaml");
  const manual = globSync(["docs/**/*.md", "examples/*/*.ts", "examples/roles/*"], { cwd: ROOT });
  expect(files).toEqual(expect.arrayContaining(manual.map((file) => `package/${file}`)));
});

test("passes publint", async () => {
  expect(await succeeding(run(ROOT, ["node_modules/.bin/publint", "run", tarball, "--strict"]))).toContain("All good");
});

test("passes Are the Types Wrong, as an ESM-only package", async () => {
  const output = await succeeding(run(ROOT, ["node_modules/.bin/attw", tarball, "--profile", "esm-only"]));
  expect(output).toContain('"pulumi-kubearmor/sdk"');
});
