import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { startProcess, temporaryDirectory } from "../../support/processes.ts";

test("the files of the guide to unit tests pass as they stand, with no kubeconfig and no Pulumi CLI", async () => {
  const project = temporaryDirectory("guide");
  const guide = readFileSync(path.join(ROOT, "docs/guides/ci.md"), "utf8");
  for (const [, source, file] of guide.matchAll(/^```ts\n(\/\/ (\S+)\n.*?)^```/gms)) {
    writeFileSync(path.join(project, file!), source!);
  }
  writeFileSync(path.join(project, "package.json"), JSON.stringify({ type: "module" }));
  mkdirSync(path.join(project, "node_modules"));
  symlinkSync(ROOT, path.join(project, "node_modules/pulumi-kubearmor"));
  symlinkSync(path.join(ROOT, "node_modules/@pulumi"), path.join(project, "node_modules/@pulumi"));

  const args = ["--test", "--test-reporter=tap", "index.test.ts"];
  const { code, output } = await startProcess(process.execPath, args, { cwd: project, env: { HOME: project } }).exited;
  expect(code, output).toBe(0);
  expect(output).toContain("# pass 1\n");
});
