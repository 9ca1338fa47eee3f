#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { ApiError, CannotStartError, InputError, messageOf } from "../model/errors.ts";
import { printableLines } from "../model/wording.ts";
import { registerAlerts } from "./alerts.ts";
import { registerAudit } from "./audit.ts";
import { EXIT } from "./conventions.ts";
import { registerEvidenceCommands } from "./evidence-commands.ts";
import { registerLearn } from "./learn.ts";
import { registerPolicyInit } from "./policy-init.ts";
import { registerRestartCommands } from "./restart-commands.ts";
import { registerTrial } from "./trial.ts";

const { version } = createRequire(import.meta.url)("pulumi-kubearmor/package.json") as { version: string };

const program = new Command("pulumi-kubearmor")
  .description("Plan, watch and steer staged restarts, and audit admission webhooks.")
  .version(version)
  .showHelpAfterError("Add --help for usage.")
  .addHelpText(
    "after",
    "\nExit codes: 0 fine, 1 blocking findings, a halted run or a failed proof, 2 bad usage or input,\n3 unfinished (status --check), too little coverage, or no proof.",
  )
  .exitOverride();

registerRestartCommands(program);
registerEvidenceCommands(program);
registerAlerts(program);
registerTrial(program);
registerLearn(program);
registerAudit(program);
registerPolicyInit(program);

// A reader that has seen enough, as `head` has, is no error, and the exit code still tells the verdict.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code === "EPIPE") return;
    if (stream === process.stdout) console.error(`error: cannot write the output: ${error.message}`);
    process.exit(EXIT.badInput);
  });
}

try {
  await program.parseAsync();
} catch (error) {
  // Commander has printed its own message, or the help that was asked for.
  if (!(error instanceof CommanderError)) console.error(`error: ${explain(error)}`);
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? EXIT.fine : EXIT.badInput;
}

/** An error that was foreseen speaks for itself. Any other is a bug, and its report needs the stack. */
function explain(error: unknown): string {
  const foreseen = [InputError, CannotStartError, ApiError].some((type) => error instanceof type);
  const text = !foreseen && error instanceof Error && error.stack ? error.stack : messageOf(error);
  return printableLines(text);
}
