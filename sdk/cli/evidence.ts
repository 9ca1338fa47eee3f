/** `coverage` and `verify`. */

import * as sdk from "../index.ts";
import type { Coverage } from "../model/coverage.ts";
import { printable } from "../model/wording.ts";
import { describeAcross, formatClusters } from "../report/clusters-text.ts";
import { formatCoverage } from "../report/coverage-text.ts";
import { formatClustersPage } from "../report/html/clusters-page.ts";
import { formatCoveragePage } from "../report/html/coverage-page.ts";
import { formatVerification } from "../report/verification-text.ts";
import { EXIT, print, printJson } from "./conventions.ts";
import type { CoverageOptions, VerifyOptions } from "./evidence-commands.ts";
import { writePage } from "./page-file.ts";

export async function coverage(options: CoverageOptions): Promise<void> {
  const { kubeconfig, context: contexts = [], json, html } = options;
  if (contexts.length > 1) return coverageAcross(contexts, options);
  const result = await sdk.coverage({ kubeconfig, context: contexts[0] });
  await writePage(html, () => formatCoveragePage(result));
  if (json) printJson(result);
  else print(formatCoverage(result));
  process.exitCode = passes(result, options) ? EXIT.fine : EXIT.unfinished;
}

/** Each cluster must pass by itself, or a large one would make up for a small one that has nothing. */
async function coverageAcross(contexts: string[], options: CoverageOptions): Promise<void> {
  const { kubeconfig, json, html } = options;
  const result = await sdk.coverageAcross({ kubeconfig, contexts });
  await writePage(html, () => formatClustersPage(result));
  if (json) printJson(result);
  else print(formatClusters(result));
  if (result.unread.length > 0) console.error(printable(describeAcross(result)));
  const verdicts = result.clusters.map(
    ({ context, coverage }) => coverage && passes(coverage, options, `${context}: `),
  );
  process.exitCode = verdicts.every(Boolean) ? EXIT.fine : EXIT.unfinished;
}

/** It says which minimum is missed. */
function passes({ summary, newPods }: Coverage, { min = 0, minBlocking = 0 }: CoverageOptions, prefix = ""): boolean {
  const isBelow = (count: number, percent: number): boolean => 100 * count < percent * summary.inScope;
  const misses = [
    isBelow(summary.protected, min) && `The coverage is below the minimum of ${min}%.`,
    isBelow(summary.blocking, minBlocking) &&
      `The share of blocking workloads is below the minimum of ${minBlocking}%.`,
  ].filter(Boolean);
  for (const miss of misses) console.error(printable(`${prefix}${miss}`));
  return misses.length === 0 && newPods.confined !== false;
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
