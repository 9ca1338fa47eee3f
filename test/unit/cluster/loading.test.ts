import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";

test("the client and the port forwarder load nothing of @kubernetes/client-node until they use it", async () => {
  const script = `import { registerHooks } from "node:module";
    registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) });
    await import("./sdk/cluster/index.ts");
    await import("./sdk/cluster/port-forward.ts");`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], { cwd: ROOT });
  expect(stdout).toMatch(/port-forward\.ts/);
  expect(stdout).toMatch(/kuberc\.ts/);
  expect(stdout).not.toContain("@kubernetes/client-node");
});
