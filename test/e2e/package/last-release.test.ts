// The Pulumi programs of the last release's manual and examples, previewed with today's package.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { startSandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack } from "../../support/pulumi.ts";
import { lacksHistory, LAST_RELEASE } from "../../support/release.ts";
import { deployment } from "../../support/workloads.ts";
import { fails, succeeds } from "../install/support.ts";

const git = (...args: string[]) => execFileSync("git", args, { cwd: ROOT, encoding: "utf8" });
const released = (file: string) => git("show", `${LAST_RELEASE}:${file}`);

/** What the manual's samples use without importing or declaring it. */
const SURROUNDINGS = `
import * as pulumiModule from "@pulumi/pulumi";
import * as k8sModule from "@pulumi/kubernetes";
import * as own from "pulumi-kubearmor";
Object.assign(globalThis, own, { pulumi: pulumiModule, k8s: k8sModule, config: new pulumiModule.Config() });
Object.assign(globalThis, { provider: undefined, istiod: undefined });
let install;
Object.defineProperty(globalThis, "armor", { get: () => (install ??= new own.KubeArmor("armor")) });
`;

const MAKES_COMPONENT = /new (KubeArmor|Agent|StagedRestart|SecurityPolicy|HardeningBaseline|InjectionWebhook)\(/;

function programs(): [title: string, source: string][] {
  const files = git("ls-tree", "-r", "--name-only", LAST_RELEASE, "README.md", "docs", "examples").split("\n");
  const examples = files.filter((file) => file.endsWith("/index.ts")).map((file) => [file, released(file)]);
  const samples = files
    .filter((file) => file.endsWith(".md"))
    .flatMap((file) =>
      [...released(file).matchAll(/^ *```ts\n(.*?)^ *```/gms)].map(([, source], index) => [
        `${file} #${index + 1}`,
        source,
      ]),
    )
    .filter(([, source]) => MAKES_COMPONENT.test(source) && !source.includes("setMocks"));
  return [...examples, ...samples] as [string, string][];
}

const runs = FULL && !lacksHistory;

describe.runIf(runs)("of the last release", () => {
  let sandbox, stack, config;
  beforeAll(async () => {
    sandbox = await startSandbox({ nodes: 1 });
    await sandbox.deploy("shop", deployment("web"));
    const { kubeconfig } = sandbox;
    config = {
      ...Object.fromEntries(["staging", "production", "edge"].map((name) => [`${name}Kubeconfig`, kubeconfig])),
      namespaces: ["shop"],
      prometheusToken: "token",
      proxyVersion: "1.27.1",
      rotation: "first",
    };
    stack = await createStack({ kubeconfig, program: "", config });
    writeFileSync(path.join(stack.directory, "injector.ts"), released("examples/sidecar-injector/injector.ts"));
    // The waves guide reads another stack's output.
    await succeeds(stack.run("stack", "init", "staging", "--no-select"));
  });
  afterAll(() => sandbox?.stop());

  test.for(runs ? programs() : [])("%s passes its preview", async ([, source]) => {
    stack.setProgram(SURROUNDINGS + source.replace("organization/platform/", "organization/test/"));
    expect(await succeeds(stack.preview())).toMatch(/\d+ to create/);
  });

  test("the platform example with a registry fails its preview, with the step to take", async () => {
    stack.setProgram(released("examples/platform/index.ts"));
    stack.setConfig({ ...config, registry: "mirror.example/kubearmor" });
    expect(await fails(stack.preview())).toMatch(/images\.node: registry is set.*Mirror docker\.io\/library\/node/);
  });
});
