/** `suspend POLICY` and `resume POLICY`. */

import { InputError } from "../model/errors.ts";
import { suspensionNote, type SuspensionReport } from "../model/suspension.ts";
import { printable } from "../model/wording.ts";
import { resumePolicy, suspendPolicy } from "../policies/suspension/entry.ts";
import { EXIT, print, printJson } from "./conventions.ts";
import type { SuspendOptions } from "./restart-commands.ts";

const HEADLINES: Record<SuspensionReport["state"], (report: SuspensionReport) => string> = {
  suspended: suspensionNote,
  restored: ({ policy }) => `The policy ${policy} is no longer suspended, and has its rules back.`,
  lifted: ({ policy }) => `The policy ${policy} is no longer suspended.`,
};

function show(report: SuspensionReport, json?: boolean): void {
  const { state, notes, unconfirmed } = report;
  if (json) printJson(report);
  else print([HEADLINES[state](report), ...notes].map(printable).join("\n"));
  if (unconfirmed.length === 0) return;
  console.error(printable(`error: the change is written, but has not been seen on: ${unconfirmed.join(", ")}`));
  process.exitCode = EXIT.blocked;
}

export async function suspend(policy: string, options: SuspendOptions): Promise<void> {
  const { kubeconfig, context, timeout, deleted, json } = options;
  show(await suspendPolicy(policy, { kubeconfig, context, timeout, deleted }), json);
}

export async function resume(policy: string, options: SuspendOptions): Promise<void> {
  const { kubeconfig, context, timeout, json, run, recordNamespace } = options;
  if (run !== undefined || recordNamespace !== undefined) {
    throw new InputError("--run and --record-namespace choose a run. Give them or a policy, not both.");
  }
  show(await resumePolicy(policy, { kubeconfig, context, timeout }), json);
}
