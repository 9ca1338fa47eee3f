/** The flags and the help of `coverage` and `verify`. What they do is loaded only when one of them is run. */

import { InvalidArgumentError, type Command } from "commander";
import { VERIFY_TIMEOUT } from "../model/verification.ts";
import { addCommonOptions, type CommonOptions } from "./conventions.ts";

export interface CoverageOptions extends Omit<CommonOptions, "context"> {
  context?: string[];
  min?: number;
  minBlocking?: number;
  html?: string;
}

export interface VerifyOptions extends CommonOptions {
  namespace?: string;
  timeout: string;
}

export function registerEvidenceCommands(program: Command): void {
  addCommonOptions(program.command("coverage"), "several")
    .description("show what is blocked, who is protected, and the next step")
    .option("--min <percent>", "exit with 3 if fewer of the workloads in scope are confined", parsePercent)
    .option("--min-blocking <percent>", "exit with 3 if fewer of them are under a rule that blocks", parsePercent)
    .option("--html <file>", "also write it as one self-contained page")
    .action(async (options: CoverageOptions) => (await import("./evidence.ts")).coverage(options));

  addCommonOptions(program.command("verify").description("prove on a throwaway pod that a policy blocks"))
    .option("--namespace <name>", "where the pod runs; without it, a namespace that is confined")
    .option("--timeout <duration>", "how long the pod may take to start, and its rules to arrive", VERIFY_TIMEOUT)
    .action(async (options: VerifyOptions) => (await import("./evidence.ts")).verify(options));
}

function parsePercent(text: string): number {
  const percent = /^\d+(?:\.\d+)?%?$/.test(text) ? parseFloat(text) : NaN;
  if (percent <= 100) return percent;
  throw new InvalidArgumentError("Expected a number from 0 to 100.");
}
