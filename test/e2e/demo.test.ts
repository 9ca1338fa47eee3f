import { readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../../scripts/toolchain/programs.js";
import { startProcess } from "../support/processes.ts";

test("the demo confines its shop, less the ledger, writes the run's page, and tries and enforces a policy", async () => {
  const page = path.join(ROOT, "demo-run.html");
  rmSync(page, { force: true });
  const { code, output } = await startProcess("npm", ["run", "demo"], { cwd: ROOT }).exited;
  expect(code, output).toBe(0);
  expect(output).toContain("Pods with a KubeArmor profile: 12 of 13");
  expect(output).toContain("Disruption budgets broken: none");
  expect(output).toMatch(/The trial heard[^]*12 could run apt before the policy, and 0 can now/);
  const warnings = output.match(/warning: .*/g);
  expect(warnings).toEqual([...new Set(warnings)]);
  expect(readFileSync(page, "utf8")).toContain("storefront");
});
