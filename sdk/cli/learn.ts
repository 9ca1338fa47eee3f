import type { Command } from "commander";
import { printable } from "../model/wording.ts";
import { addCommonOptions, collect, type CommonOptions, EXIT, print, printJson } from "./conventions.ts";
import { keepHeapSmall } from "./heap.ts";

interface Options extends CommonOptions {
  namespace: string[];
  workload?: string[];
  for: string;
  out: string;
}

async function run({ kubeconfig, context, json, namespace, workload, out, ...options }: Options): Promise<void> {
  keepHeapSmall();
  const { learnPrograms } = await import("../policies/learn/entry.ts");
  const { progressOf, summaryOf, timeLeftOf } = await import("../report/learning-text.ts");
  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stop.abort());
  let shown: string | undefined;
  const learning = await learnPrograms({
    ...{ kubeconfig, context, namespaces: namespace, workloads: workload, for: options.for, out },
    signal: stop.signal,
    onProgress(progress) {
      const line = progressOf(progress);
      if (line !== shown) console.error(`${timeLeftOf(progress)} ${line}`);
      shown = line;
    },
    onWarning: (message) => console.error(`warning: ${printable(message)}`),
  });
  if (json) printJson(learning);
  else print(summaryOf(learning));
  if (!learning.workloads.every(({ whole }) => whole)) process.exitCode = EXIT.unfinished;
}

export function registerLearn(program: Command): void {
  addCommonOptions(program.command("learn"))
    .description("write the programs that each workload runs, as policy files to review")
    .requiredOption("--namespace <glob>", "the workloads of this namespace; repeat it for more", collect)
    .option("--workload <glob>", "only namespace/name or namespace/kind/name; repeat it for more", collect)
    .requiredOption("--for <duration>", "how long to listen, such as 30m; Ctrl-C ends it early")
    .requiredOption("--out <folder>", "where the files go; those that are there are continued")
    .action(run);
}
