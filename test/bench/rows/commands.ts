/** Each command, and the same through the SDK. Both are timed as whole processes. */
import { readFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import type { Scene } from "../../e2e/policies/scene.ts";
import { waitFor } from "../../sandbox/index.ts";
import { startProcess, temporaryDirectory } from "../../support/processes.ts";
import { CLI, kubectl, measureInTurns } from "../measure.ts";
import { count, type Result, type Row, time } from "../result.ts";
import { confinedFleet, fileOf, fleetOf, policiesFor, sizesFor } from "../sizes.ts";
import { harmlessWebhook } from "./startup.ts";

interface Feature {
  what: string;
  command?: string[];
  /** An expression, with `sdk` and `kubeconfig` at hand. */
  call?: string;
  needsNoCluster?: boolean;
  /** What both must print. */
  expected: RegExp;
}

const SDK = pathToFileURL(path.join(ROOT, "dist", "sdk", "index.js")).href;
const YAML = import.meta.resolve("yaml");

function processesOf(feature: Omit<Feature, "expected">, kubeconfig: string): [string, string[]][] {
  const { command, call, needsNoCluster } = feature;
  const script = `import * as sdk from "${SDK}"; const kubeconfig = process.argv[1]; console.log(JSON.stringify(await ${call}));`;
  const all = {
    command: command && [...CLI, ...command, "--json", ...(needsNoCluster ? [] : [`--kubeconfig=${kubeconfig}`])],
    SDK: call && [process.execPath, "--input-type=module", "--eval", script, kubeconfig],
  };
  return Object.entries(all).flatMap(([name, words]) => (words ? [[name, words]] : []));
}

function featuresFor(workloads: number): Feature[] {
  const restart = `{ kubeconfig, triggers: [String(Date.now())], namespaces: ["team-0"], soak: "0s" }`;
  const untried = fileOf(policiesFor(workloads, "curl"));
  const manifests = fileOf([harmlessWebhook, ...fleetOf(workloads)]);
  const objects = `(await import("${YAML}")).parseAllDocuments(fs.readFileSync("${manifests}", "utf8")).map((each) => each.toJS())`;
  const lists = temporaryDirectory("lists");
  return [
    {
      what: "`plan`",
      command: ["plan", "--policy", fileOf([{ triggers: ["all"] }])],
      call: `sdk.planRestart({ kubeconfig, triggers: ["all"] })`,
      expected: /"outcome": ?"planned"/,
    },
    { what: "A restart of one namespace", call: `sdk.runRestart(${restart})`, expected: /"restarted"/ },
    { what: "`status`", command: ["status"], call: `sdk.status({ kubeconfig })`, expected: /"complete"/ },
    {
      what: "`coverage`",
      command: ["coverage"],
      call: `sdk.coverage({ kubeconfig })`,
      expected: /"level": ?"blocking"/,
    },
    { what: "`verify`", command: ["verify"], call: `sdk.verify({ kubeconfig })`, expected: /"passed"/ },
    {
      what: "`trial` for 1 s",
      command: ["trial", untried, "--for=1s"],
      call: `sdk.trialPolicies({ kubeconfig, files: ["${untried}"], duration: "1s" })`,
      expected: /"hits"/,
    },
    {
      what: "`learn` for 1 s",
      command: ["learn", "--namespace=team-*", "--for=1s", `--out=${lists}`],
      call: `sdk.learn({ kubeconfig, namespaces: ["team-*"], for: "1s", out: "${lists}" })`,
      expected: /app-0/,
    },
    { what: "`audit` of the cluster", command: ["audit"], expected: /^\[/ },
    {
      what: "`audit` of a file",
      command: ["audit", manifests],
      needsNoCluster: true,
      call: `sdk.checkWebhooks(${objects})`,
      expected: /^\[/,
    },
  ];
}

/** Each of these undoes the other, so they take turns. */
function pairsFor(policy: string): Feature[][] {
  return [
    [
      {
        what: "`suspend`",
        command: ["suspend", policy],
        call: `sdk.suspendPolicy("${policy}", { kubeconfig })`,
        expected: /"suspended"/,
      },
      {
        what: "`resume` of a policy",
        command: ["resume", policy],
        call: `sdk.resumePolicy("${policy}", { kubeconfig })`,
        expected: /"restored"/,
      },
    ],
    [
      { what: "`pause`", command: ["pause"], call: `sdk.pause({ kubeconfig })`, expected: /./ },
      { what: "`resume` of a run", command: ["resume"], call: `sdk.resume({ kubeconfig })`, expected: /./ },
    ],
  ];
}

/** What each feature took, by interface. */
async function timeFeatures(features: Feature[], kubeconfig: string, rounds: number): Promise<[string, string][]> {
  const all = features.flatMap((feature) =>
    processesOf(feature, kubeconfig).map(([through, words]) => ({ ...feature, through, words })),
  );
  const runs = [...Map.groupBy(all, ({ through }) => through).values()].flat();
  const measured = await measureInTurns(
    rounds,
    runs.map(({ words }) => words),
  );
  const cells = runs.map(({ what, through, expected }, index) => {
    const { ms, output } = measured[index]!;
    const printed = readFileSync(output, "utf8");
    if (!expected.test(printed)) throw new Error(`${what}, by the ${through}, printed ${printed.slice(0, 2000)}`);
    return { what, text: `${through}: ${time(ms)}` };
  });
  return [...Map.groupBy(cells, ({ what }) => what)].map(([what, own]) => [
    what,
    own.map(({ text }) => text).join("; "),
  ]);
}

/** From its start until it prints an alert, while a pod is refused something again and again. */
async function firstAlert({ sandbox, monitor }: Scene): Promise<string> {
  const call = `sdk.watchAlerts({ kubeconfig, onAlert: console.log, signal: new AbortController().signal })`;
  const cells: string[] = [];
  for (const [through, [file, ...args]] of processesOf({ what: "", command: ["alerts"], call }, sandbox.kubeconfig)) {
    const started = performance.now();
    const running = startProcess(file!, args);
    await waitFor(running.output, async () => {
      await monitor.act(sandbox.pods("team-0", "app-0")[0], { run: "/usr/bin/apt" });
      return running.output().includes("/usr/bin/apt");
    });
    cells.push(`${through}: ${time(performance.now() - started)}`);
    await running.kill();
  }
  return cells.join("; ");
}

export async function* timeCommands(workloads: number, rounds: number): AsyncIterable<Result> {
  const scene = await confinedFleet(workloads);
  const { kubeconfig } = scene.sandbox;
  try {
    const policies = policiesFor(workloads, "apt");
    await scene.sandbox.apply(policies);
    const [listed] = await measureInTurns(rounds, [
      [...(await kubectl(kubeconfig)), "get", "pods", "-A", "-o", "json"],
    ]);
    const peer = `\`kubectl get pods -A -o json\`: ${time(listed!.ms)}`;
    const row = (what: string, ours: string) => ({ what: `${what}, ${count(workloads)} workloads`, ours, peer });
    const { namespace, name } = policies[0]!.metadata;
    for (const features of [...featuresFor(workloads).map((each) => [each]), ...pairsFor(`${namespace}/${name}`)]) {
      for (const [what, ours] of await timeFeatures(features, kubeconfig, rounds)) yield row(what, ours);
    }
    yield row("`alerts`, until the first", await firstAlert(scene));
  } finally {
    await scene.stop();
  }
}

export const commands: Row = async function* ({ quick }) {
  for (const workloads of sizesFor(quick)) yield* timeCommands(workloads, quick ? 1 : 3);
};
