// npm run demo [-- FILE…]: installs KubeArmor into the sandbox with the real Pulumi CLI, and confines a running fleet.
import path from "node:path";
import { isConfined, startSandbox, type Sandbox } from "../../test/sandbox/index.ts";
import type { Verdict } from "../../test/sandbox/verdict.ts";
import { startProcess } from "../../test/support/processes.ts";
import { createStack, ENFORCE_PACK } from "../../test/support/pulumi.ts";
import { ROOT } from "../toolchain/programs.js";
import { deployFleet, readFleet, type FleetFile } from "./fleet.ts";

const USAGE = `Usage: npm run demo [-- FILE…]

Confines a fleet in a local sandbox cluster; your own clusters are never contacted.
Each FILE of Kubernetes manifests gets a namespace. Without any, a small shop is the fleet.`;

const RESTART = { statefulSets: "restart", daemonSets: "restart", soak: "1s", podTimeout: "1m" };
const POD_START_MS = 300;
const PAGE = path.join(ROOT, "demo-run.html");

/** Without a terminal, Pulumi prints several of these for each Kubernetes object before the line that it is created. */
const PROVIDER_CHATTER = /^ \+ {2}kubernetes:\S+ \S+ creating /;

const heading = (text: string) => console.log(`\n== ${text}\n`);

async function main(args: string[]): Promise<number> {
  if (args.some((arg) => arg.startsWith("-"))) {
    console.log(USAGE);
    return args.includes("--help") || args.includes("-h") ? 0 : 2;
  }
  // npm runs scripts in the package's folder, but the paths are the caller's.
  const files = args.map((file) => path.resolve(process.env.INIT_CWD ?? ".", file));
  const fleet = await readFleet(files.length > 0 ? files : [path.join(import.meta.dirname, "shop.yaml")]);

  heading("Starting a real Kubernetes control plane with three simulated nodes (about ten seconds)");
  const sandbox = await startSandbox({ nodes: 3 });
  try {
    await startFleet(sandbox, fleet);
    const watcher = await sandbox.watch(...fleet.map(({ namespace }) => namespace));
    const succeeded = await runPulumi(sandbox);
    if (succeeded) await writePage(sandbox);
    return printVerdict(sandbox, fleet, await watcher.verdict()) && succeeded ? 0 : 1;
  } finally {
    await sandbox.stop();
  }
}

async function startFleet(sandbox: Sandbox, fleet: FleetFile[]): Promise<void> {
  const stuck = await deployFleet(sandbox, fleet);
  for (const { file, namespace, leftOut } of fleet) {
    const note = leftOut.length > 0 ? `; not applied: ${leftOut.join(", ")}` : "";
    console.log(`${path.basename(file)}: ${sandbox.pods(namespace).length} pods in the namespace ${namespace}${note}`);
  }
  for (const workload of stuck) console.log(`${workload} cannot become Ready on the sandbox's nodes; going on.`);
  sandbox.behave((pod) => isConfined(pod) && { startMs: POD_START_MS });
}

async function runPulumi({ kubeconfig }: Sandbox): Promise<boolean> {
  let partial = "";
  const onOutput = (text: string) => {
    const lines = (partial + text).split("\n");
    partial = lines.pop()!;
    for (const line of lines) if (!PROVIDER_CHATTER.test(line)) console.log(line);
  };
  const stack = await createStack({
    directory: ROOT,
    stack: "demo",
    kubeconfig,
    config: { restart: RESTART },
    onOutput,
  });
  const quiet = ["--suppress-outputs", "--suppress-progress"];
  heading("pulumi preview --policy-pack policy-packs/enforce");
  if ((await stack.preview("--policy-pack", ENFORCE_PACK, ...quiet)).code !== 0) return false;
  heading("pulumi up");
  return (await stack.up(...quiet)).code === 0;
}

async function writePage({ kubeconfig }: Sandbox): Promise<void> {
  heading("pulumi-kubearmor status --html demo-run.html");
  const args = [path.join(ROOT, "dist/sdk/cli/main.js"), "status", "--kubeconfig", kubeconfig, "--html", PAGE];
  const { code, output } = await startProcess(process.execPath, args).exited;
  if (code !== 0) throw new Error(output);
  console.log(`${output}\nThe run's timeline is in ${PAGE}`);
}

/** Whether the promises held. */
function printVerdict(sandbox: Sandbox, fleet: FleetFile[], verdict: Verdict): boolean {
  const pods = fleet.flatMap(({ namespace }) => sandbox.pods(namespace));
  const harms = {
    "Workloads that reached zero Ready pods": verdict.outages,
    "Disruption budgets broken": verdict.brokenBudgets,
    "Workloads with a pod replaced twice": verdict.replacedTwice,
  };
  heading("The independent watcher's verdict");
  console.log(`Workloads restarted: ${verdict.touched.length}, at most ${verdict.peak.workloads} at once`);
  console.log(`Pods with a KubeArmor profile: ${pods.filter(isConfined).length} of ${pods.length}`);
  for (const [harm, names] of Object.entries(harms)) console.log(`${harm}: ${names.join(", ") || "none"}`);
  console.log("\nKubelets, containers and KubeArmor's agent were simulated: no kernel enforced a profile.");
  return Object.values(harms).flat().length === 0;
}

process.exitCode = await main(process.argv.slice(2)).catch((error: Error) => {
  console.error(error.message);
  return 2;
});
