// The `kubearmor` plugin, from the tarball, under real language hosts. FULL=1 installs the hosts, which are optional.
import { chmodSync, cpSync, readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterEach, beforeAll, expect, test } from "vitest";
import { ensureTool, findTool } from "../../../scripts/toolchain/install.js";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { KUBERNETES, TOOLS } from "../../../scripts/toolchain/tools.js";
import { isConfined, startSandbox, waitFor, workloadOf } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";
import { buildRelease, lacksHistory, RELEASES } from "../../support/release.ts";
import { deployment, statefulSet } from "../../support/workloads.ts";
import { failing, outcomes, restartingNothing, succeeding, watched } from "../pulumi/support.ts";
import { installOffline, pack, run } from "./installed.ts";

const PLUGIN = "./node_modules/.bin/pulumi-resource-kubearmor";

let tarball, sandbox;
beforeAll(async () => void (tarball = await pack()));
afterEach(() => sandbox?.stop());

async function setUp(language: string, { skip }, { env = {}, version = KUBERNETES } = {}) {
  const tool = `pulumi-${language}`;
  const bin = await (FULL ? ensureTool : findTool)(tool);
  if (!bin) skip(`${tool} is not installed; FULL=1 installs it`);
  const directory = temporaryDirectory(language);
  cpSync(path.join(ROOT, "examples", language), directory, { recursive: true });
  await installOffline(tarball, directory);

  sandbox = await startSandbox({ nodes: 2, version });
  await sandbox.deploy("shop", [deployment("web"), statefulSet("db")]);
  await sandbox.deploy("legacy", [deployment("old")]);
  const options = { kubeconfig: sandbox.kubeconfig, directory, plugins: [tool], config: { soak: "1s" }, env };
  return { bin, directory, stack: await createStack(options) };
}

async function expectConfinement(stack) {
  const { touched } = await watched(sandbox, ["shop", "legacy"], () => succeeding(stack.up()));
  expect(touched.sort()).toEqual(["shop/db", "shop/web"]);
  expect(sandbox.pods("shop").map(isConfined)).toEqual([true, true, true, true]);
}

test("the plugin takes the Go import path from the environment, and says what is wrong with a bad one", async () => {
  const stack = await createStack({ program: "" });
  const directory = temporaryDirectory("plugin");
  await installOffline(tarball, directory);
  const schemaWith = (importPath: string) => {
    stack.env.PULUMI_KUBEARMOR_GO_IMPORT_PATH = importPath;
    return stack.run("package", "get-schema", path.join(directory, PLUGIN));
  };

  expect(await succeeding(schemaWith("example.org/sdks/kubearmor"))).toContain('"example.org/sdks/kubearmor"');
  expect(await failing(schemaWith("example.org/sdks"))).toMatch(/GO_IMPORT_PATH is not valid[^]*by \/kubearmor/);
});

test("the YAML example previews, installs and confines, and then changes nothing", async (context) => {
  const { stack } = await setUp("yaml", context);
  await succeeding(stack.run("package", "add", PLUGIN));

  expect(await restartingNothing(sandbox, "shop", () => stack.preview())).toMatch(
    /Stage 1, canary[^]*shop\/StatefulSet\/db/,
  );
  await expectConfinement(stack);
  expect(outcomes((await stack.outputs()).report)).toEqual({ web: "restarted", db: "restarted" });
  await restartingNothing(sandbox, "shop", () => stack.up("--refresh"));

  const state = JSON.stringify(await stack.state());
  expect(state).toContain("kubearmor:lifecycle:Restart");
  expect(state).not.toMatch(/pulumi-nodejs|PRIVATE KEY/);
  await restartingNothing(sandbox, "shop", () => stack.destroy());
});

test.runIf(FULL && !lacksHistory)("a stack of the first release's plugin upgrades in place", async (context) => {
  // That release needs a server that takes annotated Bindings.
  const { directory, stack } = await setUp("yaml", context, { version: "1.34" });
  const [plugin, today] = [path.join(directory, PLUGIN), path.join(directory, "today")];
  const earlier = path.join(await buildRelease(RELEASES["0.1.0"]), "dist/components/plugin/main.js");
  chmodSync(earlier, 0o755);
  renameSync(plugin, today);
  symlinkSync(earlier, plugin);
  await expectConfinement(stack);

  renameSync(today, plugin);
  const program = path.join(directory, "Pulumi.yaml");
  const quick = "      agent: { rollout: { soak: 200ms, bake: 200ms } }\n      restart:";
  writeFileSync(program, readFileSync(program, "utf8").replace("      restart:", quick));
  const output = await restartingNothing(sandbox, "shop", () => stack.up("--refresh"));
  expect(output).toMatch(/~ \d+ updated/);
  const { report } = await stack.outputs();
  expect([report.state, outcomes(report)]).toEqual(["complete", { web: "restarted", db: "restarted" }]);
  await sandbox.deploy("later", [deployment("new")]);
  expect(sandbox.pods("later").map(isConfined)).toEqual([true, true]);
  await restartingNothing(sandbox, "shop", () => stack.destroy());
});

test.runIf(FULL)("from YAML, the parts install one after the other, and a policy and waves follow", async (context) => {
  const { directory, stack } = await setUp("yaml", context);
  const wave = (trigger: string, after: unknown[]) => ({
    type: "kubearmor:StagedRestart",
    properties: { triggers: [trigger], namespaces: ["default"], after },
  });
  const outputs = { waves: ["${second.wave.state}", "${third.wave.reason}", "${policy.wave.state}"] };
  const resources = {
    agent: { type: "kubearmor:Agent" },
    controller: { type: "kubearmor:Controller", properties: { agent: "${agent.ref}" } },
    webhook: { type: "kubearmor:Webhook", properties: { controller: "${controller.ref}" } },
    injector: {
      type: "kubearmor:InjectionWebhook",
      properties: {
        service: { namespace: "default", name: "injector" },
        path: "/inject",
        carries: { label: "injected" },
        injection: { enabled: false },
      },
    },
    policy: {
      type: "kubearmor:SecurityPolicy",
      properties: {
        spec: {
          selector: { matchLabels: { app: "web" } },
          process: { matchPaths: [{ path: "/bin/sh" }] },
          action: "Block",
        },
      },
      options: { dependsOn: ["${agent}"] },
    },
    first: wave("a", []),
    second: wave("b", ["${first.wave}"]),
    third: wave("c", [{ state: "complete", changes: "${first.wave.changes}", stack: "another/stack" }]),
  };
  const plugins = { providers: [{ name: "kubearmor", path: "node_modules/.bin" }] };
  const project = { name: "kubearmor-yaml", runtime: "yaml", plugins, resources, outputs };
  writeFileSync(path.join(directory, "Pulumi.yaml"), JSON.stringify(project));
  stack.setConfig({});

  await succeeding(stack.preview());
  await restartingNothing(sandbox, "shop", () => stack.up());
  await sandbox.deploy("later", [deployment("new")]);
  expect(sandbox.pods("later").map(isConfined)).toEqual([true, true]);
  expect(await sandbox.api.list("/apis/security.kubearmor.com/v1/kubearmorpolicies")).toHaveLength(1);
  expect((await stack.outputs()).waves).toEqual(["complete", "after", "complete"]);
  expect(await sandbox.api.find("/api/v1/namespaces/default/secrets/injector-tls")).toMatchObject({
    type: "kubernetes.io/tls",
  });
});

/** Pulumi's Python SDK waits for outputs in a loop around `asyncio.sleep(0)`, which takes a whole core. */
const NO_SPINNING = `import asyncio
sleep = asyncio.sleep
asyncio.sleep = lambda delay, result=None: sleep(max(delay, 0.001), result)
`;

/** This host cannot do the second half of `pulumi package add`, which is to install the SDK. Gives the SDK's folder. */
async function installPythonSdk(python: string, stack): Promise<string> {
  await succeeding(stack.run("package", "gen-sdk", PLUGIN, "--language=python", "--out=sdks"));
  const packages = temporaryDirectory("packages");
  const offline = ["--no-index", "--no-deps", "--no-build-isolation"];
  const install = [python, "-m", "pip", "install", ...offline, "--target", packages, "./sdks/python"];
  await succeeding(run(stack.directory, install));
  writeFileSync(path.join(packages, "sitecustomize.py"), NO_SPINNING);
  return packages;
}

let pythonSdk: Promise<string> | undefined;

async function setUpPython(context) {
  const { bin, directory, stack } = await setUp("python", context);
  const python = path.join(bin, "python");
  const packages = await (pythonSdk ??= installPythonSdk(python, stack));
  Object.assign(stack.env, { PULUMI_PYTHON_CMD: python, PYTHONPATH: packages });
  return { directory, stack };
}

test("the Python example installs and confines", async (context) => {
  const { stack } = await setUpPython(context);

  await expectConfinement(stack);
  expect(await stack.outputs()).toEqual({ state: "complete", restarted: 2 });
});

const WITH_A_PROVIDER = `
import os, pulumi, pulumi_kubearmor as kubearmor
settings = {"kubeconfig": pulumi.Output.secret(open(os.environ["CLUSTER"]).read())}
cluster = pulumi.ProviderResource("kubernetes", "cluster", settings, pulumi.ResourceOptions(version="${TOOLS["pulumi-kubernetes"].version}"))
kubearmor.StagedRestart(
    "fleet",
    triggers=[pulumi.Output.secret("trigger-credential")],
    stateful_sets="restart",
    exclude=os.environ.get("EXCLUDE", "").split(),
    stages=[{"name": "legacy", "namespaces": ["legacy"]}, {"name": "rest", "concurrency": {"workloads": 1}}],
    soak="0s",
    preflight=False,
    opts=pulumi.ResourceOptions(providers=[cluster]),
)`;

test("from Python, with a provider: a halt keeps secrets secret, and the first Ctrl-C pauses a run", async (context) => {
  const { directory, stack } = await setUpPython(context);
  writeFileSync(path.join(directory, "__main__.py"), WITH_A_PROVIDER);
  Object.assign(stack.env, { CLUSTER: sandbox.kubeconfig, KUBECONFIG: path.join(directory, "no-kubeconfig") });
  sandbox.behave((pod) => (workloadOf(pod).name === "old" ? { crashAfterMs: 0 } : { startMs: 4000 }));

  const halt = await failing(stack.run("up", "--yes"));
  expect(halt).toMatch(/Stage 1, legacy[^]*halted[^]*legacy\/Deployment\/old/);
  const visible = halt + JSON.stringify(await stack.state());
  expect(["trigger-credential", sandbox.endpoint.token].filter((secret) => visible.includes(secret))).toEqual([]);

  stack.env.EXCLUDE = "legacy/old";
  const before = new Set(sandbox.pods("shop").map((pod) => pod.metadata.uid));
  const { touched } = await watched(sandbox, "shop", async () => {
    const running = stack.start("up", "--yes", "--skip-preview");
    await waitFor("a new pod", () => sandbox.pods("shop").some((pod) => !before.has(pod.metadata.uid)));
    running.child.kill("SIGINT");
    expect((await running.exited).output).toContain("The restart is paused (interrupted)");
  });
  expect(touched).toHaveLength(1);
});

test.runIf(FULL)(
  "the Go example installs and confines, with the SDK at an import path of the user's",
  { timeout: 1_200_000 },
  async (context) => {
    const module = "git.example.org/platform/sdks";
    const env = { CGO_ENABLED: "0", PULUMI_KUBEARMOR_GO_IMPORT_PATH: `${module}/kubearmor` };
    const { bin, directory, stack } = await setUp("go", context, { env });
    const main = path.join(directory, "main.go");
    writeFileSync(main, readFileSync(main, "utf8").replace("example.com/pulumi-kubearmor/sdk/go", module));
    const [sdk, schema] = [temporaryDirectory("sdk"), path.join(directory, "schema.json")];
    writeFileSync(schema, (await stack.run("package", "get-schema", PLUGIN)).stdout);
    await succeeding(run(sdk, ["/bin/sh", "-c", '"$0" < "$1"', path.join(bin, "generate-go-sdk"), schema]));
    await succeeding(run(directory, ["go", "mod", "edit", `-replace=${module}=${sdk}`]));
    await succeeding(run(directory, ["go", "mod", "tidy"]));

    await expectConfinement(stack);
    expect(await stack.outputs()).toEqual({ state: "complete", restarted: 2 });
  },
);
