// npm run demo [-- FILE…]: installs KubeArmor into the sandbox with the real Pulumi CLI, confines a running fleet,
// and then tries and enforces a policy.
import path from "node:path";
import { AgentFeeds } from "../../test/sandbox/agent-feeds.ts";
import { AgentMonitor } from "../../test/sandbox/agent-monitor.ts";
import { isConfined, isReady, startSandbox, type Sandbox } from "../../test/sandbox/index.ts";
import type { Verdict } from "../../test/sandbox/verdict.ts";
import { startProcess } from "../../test/support/processes.ts";
import { createStack, ENFORCE_PACK, type Stack } from "../../test/support/pulumi.ts";
import { ROOT } from "../toolchain/programs.js";
import { DEMO_KUBERNETES } from "../toolchain/tools.js";
import { deployFleet, readFleet, type FleetFile } from "./fleet.ts";
import { condensed } from "./output.ts";

const USAGE = `Usage: npm run demo [-- FILE…]

Confines a fleet in a local sandbox cluster, and enforces a policy on it; your own clusters are never contacted.
Each FILE of Kubernetes manifests gets a namespace. Without any, a small shop is the fleet.`;

const RESTART = { statefulSets: "restart", daemonSets: "restart", soak: "1s", podTimeout: "1m" };
const BASELINE = { policies: ["package-managers"], action: "Block", rollout: { trial: "2s", bake: "1s" } };
const QUIET = ["--suppress-outputs", "--suppress-progress"];
const POD_START_MS = 300;
const PAGE = path.join(ROOT, "demo-run.html");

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
  const sandbox = await startSandbox({ nodes: 3, version: DEMO_KUBERNETES });
  const feeds = await new AgentFeeds(sandbox).start();
  try {
    const agents = new AgentMonitor(sandbox, feeds);
    await startFleet(sandbox, fleet);
    const namespaces = fleet.map(({ namespace }) => namespace);
    const watcher = await sandbox.watch(...namespaces);
    const { kubeconfig } = sandbox;
    const stack = await createStack({ directory: ROOT, stack: "demo", kubeconfig, onOutput: condensed(console.log) });
    const succeeded = (await confine(stack, sandbox)) && (await block(stack, sandbox, agents, namespaces));
    return printVerdict(sandbox, fleet, await watcher.verdict()) && succeeded ? 0 : 1;
  } finally {
    await feeds.stop();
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

async function confine(stack: Stack, { kubeconfig }: Sandbox): Promise<boolean> {
  stack.setConfig({ restart: RESTART });
  heading("pulumi preview --policy-pack policy-packs/enforce");
  if ((await stack.preview("--policy-pack", ENFORCE_PACK, ...QUIET)).code !== 0) return false;
  heading("pulumi up");
  if ((await stack.up(...QUIET)).code !== 0) return false;

  heading("pulumi-kubearmor status --html demo-run.html");
  const args = [path.join(ROOT, "dist/sdk/cli/main.js"), "status", "--kubeconfig", kubeconfig, "--html", PAGE];
  const { code, output } = await startProcess(process.execPath, args).exited;
  if (code !== 0) throw new Error(output);
  console.log(`${output}\nThe run's timeline is in ${PAGE}`);
  return true;
}

/** Whether the policy has come to block in every confined pod that runs. */
async function block(stack: Stack, sandbox: Sandbox, agents: AgentMonitor, namespaces: string[]): Promise<boolean> {
  const pods = namespaces
    .flatMap((namespace) => sandbox.pods(namespace))
    .filter((pod) => isConfined(pod) && isReady(pod));
  const countRuns = async () =>
    (await Promise.all(pods.map((pod) => agents.act(pod, { run: "/usr/bin/apt" })))).filter(Boolean).length;
  const before = await countRuns();
  stack.setConfig({ restart: RESTART, baseline: { ...BASELINE, namespaces } });
  heading("pulumi up, with a policy that blocks package managers: a trial, and then stages");
  if ((await stack.up(...QUIET)).code !== 0) return false;
  const after = await countRuns();
  console.log(`Of ${pods.length} confined pods, ${before} could run apt before the policy, and ${after} can now.`);
  return after === 0;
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
