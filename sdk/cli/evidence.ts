/** `coverage` and `verify`. */

import * as sdk from "../index.ts";
import { formatCoverage } from "../report/coverage-text.ts";
import { formatCoveragePage } from "../report/html/coverage-page.ts";
import { formatVerification } from "../report/verification-text.ts";
import { EXIT, print, printJson } from "./conventions.ts";
import type { CoverageOptions, VerifyOptions } from "./evidence-commands.ts";
import { writePage } from "./page-file.ts";

export async function coverage(options: CoverageOptions): Promise<void> {
  const { kubeconfig, context, json, html, min = 0, minBlocking = 0 } = options;
  const result = await sdk.coverage({ kubeconfig, context });
  await writePage(html, () => formatCoveragePage(result));
  if (json) printJson(result);
  else print(formatCoverage(result));
  const { summary, newPods } = result;
  const isBelow = (count: number, percent: number): boolean => 100 * count < percent * summary.inScope;
  const misses = [
    isBelow(summary.protected, min) && `The coverage is below the minimum of ${min}%.`,
    isBelow(summary.blocking, minBlocking) &&
      `The share of blocking workloads is below the minimum of ${minBlocking}%.`,
  ].filter(Boolean);
  for (const miss of misses) console.error(miss);
  process.exitCode = misses.length > 0 || newPods.confined === false ? EXIT.unfinished : EXIT.fine;
}

const VERIFY_EXIT = { passed: EXIT.fine, failed: EXIT.blocked, unproven: EXIT.unfinished };

export async function verify({ json, ...options }: VerifyOptions): Promise<void> {
  const interruption = new AbortController();
  // The first signal lets the pod and its policy be deleted; a second one ends the process.
  for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => interruption.abort());
  try {
    const result = await sdk.verify({ ...options, signal: interruption.signal });
    if (json) printJson(result);
    else print(formatVerification(result));
    process.exitCode = VERIFY_EXIT[result.outcome];
  } catch (error) {
    if (!interruption.signal.aborted) throw error;
    console.error("Interrupted; nothing was proved.");
    process.exitCode = EXIT.unfinished;
  }
}
