// An install, a restart and policies in one program, with all that it may leave to Pulumi left out.
import { afterAll, beforeAll, expect } from "vitest";
import { AgentFeeds } from "../../sandbox/agent-feeds.ts";
import { AgentMonitor } from "../../sandbox/agent-monitor.ts";
import { isConfined, type Sandbox, startSandbox, waitFor } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { fails, policiesIn, program, succeeds } from "../install/support.ts";
import { keepDoing } from "./scene.ts";

const APT = { run: "/usr/bin/apt" };
const QUICK = { soak: "0s", preflight: false };
const INSTALL = { verify: "off", controller: { replicas: 1 }, restart: { ...QUICK, namespaces: ["shop"] } };

const policy = (metadata: object) => {
  const spec = { selector: { matchLabels: { app: "web" } }, process: { matchPaths: [{ path: APT.run }] } };
  return JSON.stringify({ metadata, spec, rollout: { trial: "1s", bake: "100ms" } });
};
const NO_APT = `new SecurityPolicy("no-apt", ${policy({})}, { dependsOn: armor.crds });`;

let sandbox: Sandbox;
let feeds: AgentFeeds;
let monitor: AgentMonitor;
let stack: Stack;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 1 });
  feeds = await new AgentFeeds(sandbox).start();
  monitor = new AgentMonitor(sandbox, feeds);
  for (const namespace of ["shop", "later"]) await sandbox.deploy(namespace, deployment("web"));
  const config = { "kubernetes:namespace": "shop" };
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(INSTALL, NO_APT), config });
});
afterAll(async () => {
  await feeds?.stop();
  await sandbox?.stop();
});

const test = story();

test("one update installs, confines, tries the pods that it confined, and blocks", async () => {
  const output = await succeeds(stack.up());
  expect(output).toMatch(/Waits for the program's install[^]*The trial is clean/);
  expect(sandbox.pods("shop").map(isConfined)).toEqual([true, true]);
  expect(await monitor.act(sandbox.pods("shop")[0], APT)).toBe(false);
  const names = (await sandbox.api.list(policiesIn("shop"))).map(({ metadata }) => metadata.name);
  expect(names).toEqual([expect.stringMatching(/^no-apt-[0-9a-f]+$/)]);
});

test.runIf(FULL)("a refresh then finds nothing to change", async () => {
  expect(await succeeds(stack.preview("--refresh", "--expect-no-changes"))).not.toContain("trial");
});

test.runIf(FULL)("a restart that depends on a policy does not hang it, and its pods are tried first", async () => {
  const more = `import { StagedRestart } from "pulumi-kubearmor";
    const first = new SecurityPolicy("later", ${policy({ namespace: "later" })}, { dependsOn: armor.crds });
    new StagedRestart("later", { ...${JSON.stringify(QUICK)}, namespaces: ["later"], triggers: [first.urn] });`;
  stack.setProgram(program(INSTALL, NO_APT + more));
  const stop = keepDoing({ monitor } as never, sandbox.pods("later")[0], APT);
  expect(await fails(stack.up())).toMatch(/later\/Deployment\/web +\/main +\/usr\/bin\/apt/);
  await stop();
  expect(sandbox.pods("later").map(isConfined)).toEqual([false, false]);
  stack.setProgram(program(INSTALL, NO_APT));
});

test("a deleted policy that a refresh finds gone is tried before it is put back, as the preview says", async () => {
  const [{ metadata }] = await sandbox.api.list(policiesIn("shop"));
  const [web] = sandbox.pods("shop");
  await sandbox.api.delete(`${policiesIn("shop")}/${metadata.name}`);
  await waitFor("the rule to be lifted", () => monitor.act(web, APT));
  const stop = keepDoing({ monitor } as never, web, APT);
  const [preview, update] = (await fails(stack.run("up", "--yes", "--refresh"))).split("Updating");
  expect(await stop()).not.toContain(false);
  expect(preview).toContain("A trial of 1s");
  expect(update).toMatch(/shop\/Deployment\/web +\/main +\/usr\/bin\/apt/);
});
