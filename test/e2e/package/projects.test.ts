// The main job, both packs and the command, in users' kinds of project outside the checkout. All but the first fetch
// from a registry, and need FULL=1.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";
import semver from "semver";
import { afterEach, beforeAll, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { TOOLS } from "../../../scripts/toolchain/tools.js";
import { isConfined, startSandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { failing, succeeding, watched } from "../pulumi/support.ts";
import { installOffline, manifest, pack, run } from "./installed.ts";

const IMPORTS = `
import * as k8s from "@pulumi/kubernetes";
import { KubeArmor } from "pulumi-kubearmor";
import { checkWebhooks } from "pulumi-kubearmor/sdk";`;

const BODY = `
if (checkWebhooks([]).length > 0) throw new Error("An empty cluster has no findings.");
if (process.env.WITH_BAD_WEBHOOK) {
  new k8s.admissionregistration.v1.MutatingWebhookConfiguration("bad", { webhooks: [{
    name: "bad.example.com", admissionReviewVersions: ["v1"], sideEffects: "None",
    clientConfig: { service: { namespace: "bad", name: "bad" } },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], operations: ["DELETE"] }],
  }] });
} else new KubeArmor("armor", { restart: { soak: "1s" } });`;

/** As `pulumi new typescript` writes them. */
const COMMONJS = {
  "package.json": { name: "consumer", main: "index.ts" },
  "Pulumi.yaml": { name: "consumer", runtime: "nodejs" },
  "tsconfig.json": {
    compilerOptions: { strict: true, outDir: "bin", target: "es2020", module: "commonjs", moduleResolution: "node" },
    files: ["index.ts"],
  },
  "index.ts": IMPORTS + BODY,
};

const ESM = {
  "package.json": { name: "consumer", type: "module" },
  "Pulumi.yaml": { name: "consumer", runtime: { name: "nodejs", options: { typescript: false } }, main: "index.ts" },
  "index.ts": IMPORTS + BODY,
};

const AUTOMATION = {
  ...ESM,
  "deploy.ts": `${IMPORTS}
    import { LocalWorkspace } from "@pulumi/pulumi/automation/index.js";
    const program = async () => { ${BODY} };
    const inline = { projectName: "consumer", stackName: "inline", program };
    const stack = await LocalWorkspace.createOrSelectStack(inline, { workDir: process.cwd() });
    console.log((await stack.up()).stdout);`,
};

const peers = Object.entries<string>(manifest.peerDependencies);
const FLOOR = peers.map(([name, range]) => `${name}@${semver.minVersion(range)}`);
const TOP = peers.map(([name, range]) => `${name}@${range}`);
const TYPESCRIPT = ["typescript@5", "@types/node@22"];
const NPM = ["npm", "install"];
const PNPM = ["npx", "--yes", "pnpm@10", "add"];

let tarball, sandbox;
beforeAll(async () => void (tarball = await pack()));
afterEach(() => sandbox?.stop());

function project(files): string {
  const directory = temporaryDirectory("consumer");
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(path.join(directory, name), typeof content === "string" ? content : JSON.stringify(content));
  }
  return directory;
}

/** The install script of @pulumi/kubernetes would have the user's own `pulumi` download a plugin. */
function install(directory: string, command: string[]) {
  const bin = temporaryDirectory("bin");
  writeFileSync(path.join(bin, "pulumi"), "#!/bin/sh\n", { mode: 0o755 });
  return succeeding(run(directory, command, { ...process.env, PATH: bin + path.delimiter + process.env.PATH }));
}

async function expectToWork(directory: string, deploy = (stack) => stack.up()) {
  sandbox = await startSandbox({ nodes: 2 });
  await sandbox.deploy("shop", [deployment("web")]);
  const options = { kubeconfig: sandbox.kubeconfig, directory, wholeSdk: true };
  const stack = await createStack(options);
  offerProviderTo(stack);

  const { touched } = await watched(sandbox, "shop", () => succeeding(deploy(stack)));
  expect(touched).toEqual(["shop/web"]);
  expect(sandbox.pods("shop").map(isConfined)).toEqual([true, true]);

  const status = await succeeding(
    run(directory, ["node_modules/.bin/pulumi-kubearmor", "status", "--json"], stack.env),
  );
  expect(JSON.parse(status).state).toBe("complete");

  const bad = await createStack({ ...options, env: { WITH_BAD_WEBHOOK: "1" } });
  offerProviderTo(bad);
  const packs = ["enforce", "advise"].map((name) => `--policy-pack=node_modules/pulumi-kubearmor/policy-packs/${name}`);
  const output = await failing(bad.preview(...packs));
  expect(output).toMatch(/\[mandatory\] +mutating-delete/);
  expect(output).toMatch(/\[advisory\] +mutating-delete/);
}

/** Only one version of the Kubernetes provider can be built here, so it also stands in for those of newer SDKs. */
function offerProviderTo({ directory, env }) {
  const { version } = JSON.parse(
    readFileSync(path.join(directory, "node_modules/@pulumi/kubernetes/package.json"), "utf8"),
  );
  const built = TOOLS["pulumi-kubernetes"];
  if (version === built.version) return;
  const [plugins, binary] = [path.join(env.PULUMI_HOME, "plugins"), built.binaries[0]!];
  mkdirSync(path.join(plugins, `resource-kubernetes-v${version}`));
  symlinkSync(path.join(plugins, built.plugin, binary), path.join(plugins, `resource-kubernetes-v${version}`, binary));
}

test("CommonJS with ts-node, from the tarball", async () => {
  const directory = project(COMMONJS);
  await installOffline(tarball, directory, ["@types/node"]);
  // The checkout's TypeScript stands in for the project's, and is newer than the template's settings.
  const { compilerOptions, files } = COMMONJS["tsconfig.json"];
  const tolerant = {
    compilerOptions: { ...compilerOptions, ignoreDeprecations: "6.0", types: ["node"], rootDir: "." },
    files,
  };
  writeFileSync(path.join(directory, "tsconfig.json"), JSON.stringify(tolerant));
  await expectToWork(directory);
});

const LONG = { timeout: 1_200_000, skip: !FULL };

test("CommonJS with ts-node, by npm from the tarball, at the floor of the peer ranges", LONG, async () => {
  const directory = project(COMMONJS);
  await install(directory, [...NPM, tarball, ...FLOOR, ...TYPESCRIPT]);
  await expectToWork(directory);
});

test("ESM, by pnpm from the tarball, at the top of the peer ranges", LONG, async () => {
  const directory = project(ESM);
  await install(directory, [...PNPM, tarball, ...TOP]);
  await expectToWork(directory);
});

test("an inline program of the Automation API, by npm from a git URL of the last commit", LONG, async () => {
  const directory = project(AUTOMATION);
  await install(directory, [...NPM, `git+${pathToFileURL(ROOT).href.replace(/\/$/, "")}`]);
  await expectToWork(directory, ({ env }) =>
    run(directory, [process.execPath, "deploy.ts"], { ...env, PULUMI_STACK: undefined }),
  );
});
