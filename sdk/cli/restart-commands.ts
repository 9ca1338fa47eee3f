/** The flags and the help of the restart commands. What they do is loaded only when one of them is run. */

import type { Command } from "commander";
import { SUSPEND_TIMEOUT } from "../model/suspension.ts";
import { addCommonOptions, type CommonOptions } from "./conventions.ts";

export interface RunOptions extends CommonOptions {
  run?: string;
  recordNamespace?: string;
}

export interface PlanOptions extends RunOptions {
  policy?: string;
  html?: string;
}

export interface StatusOptions extends RunOptions {
  check?: boolean;
  html?: string;
}

export interface SuspendOptions extends RunOptions {
  timeout: string;
  deleted?: boolean;
}

const POLICY = "namespace/name, or the name of a cluster-wide policy";
const TIMEOUT = [
  "--timeout <duration>",
  "how long the nodes may take to show a policy's change",
  SUSPEND_TIMEOUT,
] as const;

export function registerRestartCommands(program: Command): void {
  const command = (name: string, description: string): Command =>
    addCommonOptions(program.command(name).description(description))
      .option("--run <name>", "which run, where the cluster has several")
      .option("--record-namespace <name>", "look for the run's record in this namespace only");

  command("plan", "show what a restart would do, and change nothing")
    .option("--policy <file>", "a restart's settings in YAML or JSON; without it, the recorded ones")
    .option("--html <file>", "also write the plan as one self-contained page")
    .action(async (options: PlanOptions) => (await import("./inspect.ts")).plan(options));

  command("status", "show how the run stands, and which workloads are covered")
    .option("--check", "exit with 3 while anything is left to do")
    .option("--html <file>", "also write the run as one self-contained page")
    .action(async (options: StatusOptions) => (await import("./inspect.ts")).status(options));

  command("pause", "let what is in flight settle, and start nothing new").action(async (options: RunOptions) =>
    (await import("./steer.ts")).pause(options),
  );

  addCommonOptions(program.command("suspend").description("have a policy only audit, at once and until resume"))
    .argument("<policy>", POLICY)
    .option("--deleted", "the policy has been deleted, and must only audit when an update puts it back")
    .option(...TIMEOUT)
    .action(async (policy: string, options: SuspendOptions) => (await import("./suspend.ts")).suspend(policy, options));

  command("resume", "end a policy's suspension; or, with no policy, lift a run's pause or halt")
    .argument("[policy]", POLICY)
    .option(...TIMEOUT)
    .action(async (policy: string | undefined, options: SuspendOptions) =>
      policy === undefined
        ? (await import("./steer.ts")).resume(options)
        : (await import("./suspend.ts")).resume(policy, options),
    );

  command("retry", "give a failed or rolled-back workload another try")
    .argument("<workload>", "namespace/name or namespace/kind/name, in which * is any text")
    .action(async (workload: string, options: RunOptions) => (await import("./steer.ts")).retry(workload, options));
}
