import path from "node:path";
import { ensureTool } from "../../scripts/toolchain/install.js";
import { ROOT } from "../../scripts/toolchain/programs.js";
import { type Exit, startProcess, temporaryDirectory } from "../support/processes.ts";
import { median } from "./result.ts";

export const CLI = [process.execPath, path.join(ROOT, "dist", "sdk", "cli", "main.js")];

export async function kubectl(kubeconfig: string): Promise<string[]> {
  const binary = path.join(await ensureTool("kubectl"), "kubectl");
  return [binary, `--kubeconfig=${kubeconfig}`, `--cache-dir=${temporaryDirectory("kubectl")}`];
}

/** Runs a command that must succeed. Resolves with its standard output, and passes on its standard error. */
export async function succeed([command, ...args]: string[]): Promise<string> {
  const running = startProcess(command!, args);
  running.child.stderr!.on("data", (text) => process.stderr.write(text));
  const { code, stdout, output } = await running.exited;
  if (code !== 0) throw new Error(`${[command, ...args].join(" ")} failed:\n${output.slice(-3000)}`);
  return stdout;
}

/** Runs a script of ./children in a process of its own, away from the simulated kubelets, with JSON in and out. */
export async function inChild(script: string, input: unknown, nodeFlags: string[] = []): Promise<any> {
  const file = path.join(import.meta.dirname, "children", script);
  return JSON.parse(await succeed([process.execPath, ...nodeFlags, file, JSON.stringify(input)]));
}

// Node cannot ask the kernel for a child's peak memory. Our command exits with 3 where work is left, as after a short `learn`.
const MEASURE = `
import json, resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "w")).returncode
if code not in (0, 3): sys.exit(code)
ms = (time.perf_counter() - started) * 1000
unit = 1 if sys.platform == "darwin" else 1024
print(json.dumps({"ms": ms, "bytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit}))`;

export interface Measurement {
  ms: number;
  /** Peak resident memory. */
  bytes: number;
  /** The file that holds its standard output. */
  output: string;
}

/** The medians of each command, which take turns so that a change in the machine's load falls on all alike. */
export async function measureInTurns(rounds: number, commands: string[][]): Promise<Measurement[]> {
  const folder = temporaryDirectory("measure");
  const trials = commands.map((command, index) => ({
    command,
    output: path.join(folder, `${index}`),
    runs: [] as any[],
  }));
  for (let round = 0; round < rounds; round++) {
    for (const { command, output, runs } of trials) {
      runs.push(JSON.parse(await succeed(["python3", "-c", MEASURE, output, ...command])));
    }
  }
  return trials.map(({ output, runs }) => ({
    output,
    ms: median(runs.map(({ ms }) => ms)),
    bytes: median(runs.map(({ bytes }) => bytes)),
  }));
}

/** How long a Pulumi command takes. It must succeed, and print what is expected. */
export async function timed(command: () => Promise<Exit>, expected: RegExp): Promise<number> {
  const started = performance.now();
  const { code, output } = await command();
  if (code !== 0 || !expected.test(output)) throw new Error(`Expected ${expected}:\n${output.slice(-3000)}`);
  return performance.now() - started;
}

/** Each trial's time in each round. Every second round is in reverse, so a steady drift in the machine's speed cancels out. */
export async function timeInTurns(rounds: number, trials: (() => Promise<number>)[]): Promise<number[][]> {
  const runs = trials.map((trial) => ({ trial, times: [] as number[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { trial, times } of round % 2 === 0 ? runs : runs.toReversed()) times.push(await trial());
  }
  return runs.map(({ times }) => times);
}
