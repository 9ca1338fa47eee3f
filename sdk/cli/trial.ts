/** `trial FILE…`. What it does is loaded only when it is run. */
import type { Command } from "commander";
import { printable } from "../model/wording.ts";
import { addCommonOptions, collect, type CommonOptions, EXIT, print, printJson } from "./conventions.ts";

interface Options extends CommonOptions {
  namespace?: string[];
  for?: string;
  agentNamespace?: string;
}

const EXITS = { passed: EXIT.fine, hit: EXIT.blocked, unfinished: EXIT.unfinished };

async function run(files: string[], { json, namespace, for: duration, ...options }: Options): Promise<void> {
  const [{ trialPolicies }, { formatTrial }] = await Promise.all([
    import("../policies/trial/entry.ts"),
    import("../policies/trial/report-text.ts"),
  ]);
  const interruption = new AbortController();
  // The first signal lets the trial remove what it made; a second one ends the process.
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(name, () => interruption.abort());
  const report = await trialPolicies({
    ...{ ...options, files, namespaces: namespace, duration, signal: interruption.signal },
    onMessage: (message) => console.error(printable(message)),
  });
  if (json) printJson(report);
  else print(formatTrial(report));
  process.exitCode = EXITS[report.verdict];
}

export function registerTrial(program: Command): void {
  addCommonOptions(program.command("trial"))
    .description("tell what these policies would block, with nothing enforced")
    .argument("<files...>", "KubeArmor policies: files, folders, or - for standard input")
    .option("--for <duration>", "how long each workload is heard; 10m by default")
    .option("--namespace <name>", "try each KubeArmorPolicy here, in place of its own; repeat it for more", collect)
    .option("--agent-namespace <name>", "KubeArmor's namespace, if you may not look for it; kubearmor by default")
    .action(run);
}
