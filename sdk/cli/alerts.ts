import type { Command } from "commander";
import type { Alert } from "../model/alert.ts";
import { listSome, printable } from "../model/wording.ts";
import { addCommonOptions, collect, type CommonOptions, print, printJson } from "./conventions.ts";

interface Options extends CommonOptions {
  namespace?: string[];
  workload?: string[];
  policy?: string[];
  direct?: boolean;
}

/** A command's arguments may hold a secret, so only --json has them. */
function formatAlert(alert: Alert): string {
  const { time, action, workload, pod, node, policy, operation, program, target, result, severity, tags } = alert;
  const subject = workload ? `${workload} (${pod})` : `node ${node}`;
  const cells = [time, action, policy, subject, `${operation} ${target}`, program && `by ${program}`, result];
  const rating = [severity && `severity ${severity}`, tags && `[${tags.join(",")}]`];
  return printable([...cells, ...rating].filter(Boolean).join("  "));
}

async function run({ kubeconfig, context, json, namespace, workload, policy, direct }: Options): Promise<void> {
  const { streamAlerts } = await import("../kubearmor/feeds/watch.ts");
  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stop.abort());
  process.stdout.once("error", () => stop.abort());
  await streamAlerts({
    ...{ kubeconfig, context, namespaces: namespace, workloads: workload, policies: policy, direct },
    signal: stop.signal,
    onAlert: (alert) => (json ? printJson(alert, 0) : print(formatAlert(alert))),
    onMissed: ({ detail }) => console.error(`warning: ${printable(detail)}`),
    onListening: (sources) => console.error(printable(`Listening to ${listSome(sources)}.`)),
  });
}

export function registerAlerts(program: Command): void {
  addCommonOptions(program.command("alerts"))
    .description("print the agents' alerts as they come, until interrupted")
    .option("--namespace <glob>", "only those of this namespace; repeat it for more", collect)
    .option("--workload <glob>", "only those of namespace/name or namespace/kind/name; repeat it for more", collect)
    .option("--policy <glob>", "only those of this KubeArmor policy; repeat it for more", collect)
    .option("--direct", "go to each agent, even where a relay runs")
    .action(run);
}
