// npm run bench [-- [--quick] ROW…]: docs/performance.md has the method.
import os from "node:os";
import { parseArgs } from "node:util";
import type { Row } from "./result.ts";
import { audit } from "./rows/audit.ts";
import { lateFaults, ramp } from "./rows/late-faults.ts";
import { commands } from "./rows/commands.ts";
import { components, install } from "./rows/components.ts";
import { controller } from "./rows/controller.ts";
import { coverage } from "./rows/coverage.ts";
import { learn } from "./rows/learn.ts";
import { pack } from "./rows/pack.ts";
import { plan } from "./rows/plan.ts";
import { policySet } from "./rows/policy-set.ts";
import { run, runAndOneByOne } from "./rows/run.ts";
import { scale } from "./rows/scale.ts";
import { sidecar } from "./rows/sidecar.ts";
import { startup } from "./rows/startup.ts";
import { upgrade } from "./rows/upgrade.ts";

const ROWS: Record<string, Row> = {
  startup,
  install,
  components,
  commands,
  controller,
  sidecar,
  scale,
  pack,
  audit,
  plan,
  coverage,
  "policy-set": policySet,
  learn,
  run,
  "one-by-one": runAndOneByOne,
  "late-faults": lateFaults,
  ramp,
  upgrade,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  strict: false,
  options: { quick: { type: "boolean" } },
});
if (positionals.some((name) => !Object.hasOwn(ROWS, name)) || Object.keys(values).some((flag) => flag !== "quick")) {
  console.error(`Usage: npm run bench -- [--quick] [ROW…]\nRows: ${Object.keys(ROWS).join(", ")}`);
  process.exit(2);
}

const quick = Boolean(values.quick);
const names = positionals.length > 0 ? positionals : Object.keys(ROWS);

const memory = Math.round(os.totalmem() / 2 ** 30);
console.log(`${os.availableParallelism()} cores (${os.cpus()[0]?.model}), ${memory} GiB, Node ${process.version}`);
if (quick)
  console.log("Small inputs, to try the benchmarks themselves. The goals are for the full size, and are not judged.");

for (const name of names) {
  const started = Date.now();
  console.log(`\n## ${name} (load average ${os.loadavg()[0]!.toFixed(1)})\n`);
  console.log("| what | ours | peer | goal | met |\n| --- | --- | --- | --- | --- |");
  await print(ROWS[name]!).catch((error) => {
    console.error(error);
    process.exitCode = 1;
  });
  console.log(`\nThe row took ${Math.round((Date.now() - started) / 1000)} s.`);
}

async function print(row: Row): Promise<void> {
  for await (const { what, ours, peer = "", goal = "", met } of row({ quick })) {
    const verdict = quick || met === undefined ? "" : met ? "yes" : "NO";
    if (verdict === "NO") process.exitCode = 1;
    console.log(`| ${what} | ${ours} | ${peer} | ${goal} | ${verdict} |`);
  }
}
