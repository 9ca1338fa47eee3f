import path from "node:path";
import { expect } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { startProcess, type Exit } from "../../support/processes.ts";

/** A program with one StagedRestart, `fleet`. `more` is source text, for values that JSON cannot hold. */
export const restartProgram = (policy: object, more = "") => `
import * as pulumi from "@pulumi/pulumi";
import { StagedRestart } from "pulumi-kubearmor";
export const { report } = new StagedRestart("fleet", { ...${JSON.stringify(policy)}, ${more} });
`;

/** The output of a command that has to succeed. */
export async function succeeding(command: Promise<Exit>): Promise<string> {
  const { code, output } = await command;
  expect(code, output).toBe(0);
  return output;
}

export async function failing(command: Promise<Exit>): Promise<string> {
  const { code, output } = await command;
  expect(code, output).not.toBe(0);
  return output;
}

/** Runs the `pulumi-kubearmor VERB …` that `output` suggests, as a user would paste it. */
export function runSuggested(verb: string, output: string, kubeconfig: string): Promise<string> {
  const words = new RegExp(`pulumi-kubearmor (${verb}\\b[^\`\\n]*?--run [^\\s\`]+)`).exec(output)?.[1];
  expect(words, output).toBeDefined();
  const command = [process.execPath, path.join(ROOT, "dist/sdk/cli/main.js")];
  const env = { ...process.env, KUBECONFIG: kubeconfig };
  return succeeding(startProcess("/bin/sh", ["-c", `"$0" "$1" ${words}`, ...command], { env }).exited);
}

/** What `work` returns, with the watcher's verdict on the time that it took. */
export async function watched<Result>(sandbox, namespaces: string | string[], work: () => Promise<Result>) {
  const watcher = await sandbox.watch(...[namespaces].flat());
  const output = await work();
  const verdict = await watcher.verdict();
  expect(verdict).toMatchObject({ outages: [], brokenBudgets: [] });
  return { output, touched: verdict.touched as string[], verdict };
}

/** The output of a command that has to succeed and to leave every pod as it is. */
export async function restartingNothing(sandbox, namespace: string, command: () => Promise<Exit>): Promise<string> {
  const { output, touched, verdict } = await watched(sandbox, namespace, () => succeeding(command()));
  expect(touched, output).toEqual([]);
  expect(verdict.pods.filter((pod) => pod.createdAt !== undefined)).toEqual([]);
  return output;
}

export const outcomes = (report) => Object.fromEntries(report.workloads.map(({ name, outcome }) => [name, outcome]));

/** A stage for each of these workloads, in order, and one for the rest. */
export const stagesFor = (...names: string[]) => [
  ...names.map((name) => ({ name, selector: { matchLabels: { app: name } } })),
  { name: "rest" },
];
