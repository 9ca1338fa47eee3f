import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ROOT } from "../../../scripts/toolchain/programs.js";
import { waitFor } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { startProcess } from "../../support/processes.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { buildRelease, lacksHistory, LAST_RELEASE } from "../../support/release.ts";
import { deployment } from "../../support/workloads.ts";
import { GROUP, keepDoing, leftovers, on, type Scene, startScene } from "./scene.ts";

let scene: Scene;
let web: any;
const [APT, CURL] = [{ run: "/usr/bin/apt", args: "--token hunter2" }, { run: "/usr/bin/curl" }];
const TOKEN = { read: "/run/secrets/kubernetes.io/serviceaccount/token" };
const QUICK = { trial: "1s", bake: "100ms" };

beforeAll(async () => {
  scene = await startScene({ sidecar: true });
  await scene.sandbox.deploy("shop", [deployment("web", on("aa"))]);
  [web] = scene.sandbox.pods("shop");
});
afterAll(() => scene?.stop());

function program(paths: string[], rollout: object | false = false, namespaces = ["shop"]): string {
  const selector = { matchExpressions: [{ key: "namespace", operator: "In", values: namespaces }] };
  const spec = { selector, process: { matchPaths: paths.map((path) => ({ path })) } };
  const args = { kind: "KubeArmorClusterPolicy", metadata: { name: "p" }, spec, rollout };
  return `import { SecurityPolicy } from "pulumi-kubearmor"; new SecurityPolicy("p", ${JSON.stringify(args)});`;
}

async function succeeds(command: Promise<{ code: number | null; output: string }>): Promise<string> {
  const { code, output } = await command;
  expect(code, output).toBe(0);
  return output;
}

const stored = () => scene.sandbox.api.find(`${GROUP}/kubearmorclusterpolicies/p`);

/** A provider that outlived the CLI would tidy up by itself, so it is killed too. Children come first. */
async function family(root: number): Promise<number[]> {
  const { stdout } = await startProcess("ps", ["-e", "-o", "pid=,ppid="], { env: process.env }).exited;
  const pairs = stdout
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/).map(Number));
  const from = (pid: number): number[] => [
    ...pairs.flatMap(([child, parent]) => (parent === pid ? from(child!) : [])),
    pid,
  ];
  return from(root);
}

/** Kills `up` at that point, and frees the leases rather than wait for them to run out. */
async function killWhen(stack: Stack, isReached: () => boolean | Promise<boolean>): Promise<void> {
  const { api } = scene.sandbox;
  const running = stack.start("up", "--yes", "--skip-preview");
  await waitFor("the point to kill at", isReached, 120_000);
  await startProcess("sh", ["-c", `kill -KILL ${(await family(running.child.pid!)).join(" ")}`], { env: process.env })
    .exited;
  await running.exited;
  const leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
  for (const { metadata } of await api.list(leases)) {
    if (metadata.name.startsWith("pulumi-kubearmor")) await api.request("DELETE", `${leases}/${metadata.name}`);
  }
  await stack.run("cancel", "--yes");
}

test("rollout is added to a policy, stops a change, lets it through and is removed, with the policy always in force", async () => {
  const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: program([CURL.run]) });
  await succeeds(stack.up());
  const { uid } = (await stored()).metadata;
  const stopCurl = keepDoing(scene, web, CURL);

  const stopApt = keepDoing(scene, web, APT);
  stack.setProgram(program([CURL.run, APT.run], QUICK));
  const refused = await stack.run("up", "--yes");
  expect(await stopApt()).not.toContain(false);
  expect(refused.code).not.toBe(0);
  expect(refused.output).toContain("It restricts 1 workload anew. A trial of 1s, then the stages: canary (shop");
  expect(refused.output).toMatch(/shop\/Deployment\/web +\/main +\/usr\/bin\/apt/);
  expect(refused.output + JSON.stringify(await stack.state())).not.toContain("hunter2");

  stack.setProgram(program([CURL.run, APT.run], { ...QUICK, accept: [{ workload: "shop/web", resource: APT.run }] }));
  await succeeds(stack.up());
  expect([await scene.monitor.act(web, APT), await leftovers(scene)]).toEqual([false, []]);

  // The selector was borrowed meanwhile, and must be Pulumi's again.
  stack.setProgram(program([CURL.run], false, ["shop", "other"]));
  await succeeds(stack.up());
  expect(await stopCurl()).not.toContain(true);
  expect([await scene.monitor.act(web, APT), (await stored()).metadata.uid]).toEqual([true, uid]);
  await scene.sandbox.api.delete(`${GROUP}/kubearmorclusterpolicies/p`);
});

test("an update fails if the node refuses its policy, or if a new pod skips a step of its start", async () => {
  const { sandbox } = scene;
  const spec = { selector: { matchLabels: { app: "web" } }, apparmor: "not a rule" };
  const args = JSON.stringify({ metadata: { name: "raw", namespace: "shop" }, spec, rollout: false });
  const source = `import { SecurityPolicy } from "pulumi-kubearmor"; new SecurityPolicy("raw", ${args});`;
  const stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: source });
  const refused = await stack.up();
  expect([refused.code === 0, refused.output]).toEqual([
    false,
    expect.stringMatching(/AppArmor on node aa refuses the policy raw: .*syntax error/),
  ]);
  await succeeds(stack.destroy("--run-program"));
  expect(await sandbox.api.list(`${GROUP}/namespaces/shop/kubearmorpolicies`)).toEqual([]);

  onTestFinished(sandbox.behave(({ metadata }) => metadata.labels?.app === "late" && { tries: [APT] }));
  stack.setProgram(program([APT.run], { trial: "0s", bake: "1h" }, ["shop", "later"]));
  const updating = stack.up();
  await waitFor("the stage", () => !sandbox.nodes.get("aa")!.kernel.permits(web, APT), 120_000);
  await sandbox.deploy("later", [deployment("late", { replicas: 1, ...on("aa") })]);
  const { output } = await updating;
  expect(output).toMatch(/later\/Deployment\/late was denied running \/usr\/bin\/apt.*in force before is back/);
  expect(await scene.monitor.act(web, APT)).toBe(true);
  await succeeds(stack.destroy());
});

test("a baseline at Block is tried unasked and denies nothing, and destroy leaves nothing of a killed trial", async () => {
  const source = `import { HardeningBaseline } from "pulumi-kubearmor";
    new HardeningBaseline("base", { action: "Block" });`;
  let output = "";
  const onOutput = (text) => (output += text);
  const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: source, onOutput });
  const stop = keepDoing(scene, web, TOKEN);
  await killWhen(stack, () => output.includes(`shop/Deployment/web would be denied ${TOKEN.read}`));
  expect(await stop()).not.toContain(false);
  expect(await leftovers(scene)).toEqual(expect.arrayContaining([expect.stringMatching(/^baseline-.*-trial-/)]));
  await succeeds(stack.destroy());
  expect(await leftovers(scene)).toEqual([]);
  expect((await scene.sandbox.api.get("/api/v1/namespaces/shop")).metadata.annotations).toBeUndefined();
});

test.runIf(FULL)("killed in a stage, the next up goes on with no second trial, or takes the change back", async () => {
  const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: program([CURL.run], QUICK) });
  onTestFinished(async () => void (await stack.destroy()));
  await succeeds(stack.up());
  expect(await succeeds(stack.up("--expect-no-changes"))).not.toContain("trial");

  for (const [paths, isAptPermitted] of [
    [[CURL.run], true],
    [[CURL.run, APT.run], false],
  ] as const) {
    stack.setProgram(program([CURL.run, APT.run], { ...QUICK, bake: "1h" }));
    await killWhen(stack, async () => (await leftovers(scene)).includes("p"));
    stack.setProgram(program([...paths], QUICK));
    expect(await succeeds(stack.up())).not.toContain("The trial hears");
    expect([await scene.monitor.act(web, APT), await scene.monitor.act(web, CURL)]).toEqual([isAptPermitted, false]);
    expect(await leftovers(scene)).toEqual([]);
  }
});

test.runIf(FULL)(
  "a baseline audits at first, is stopped by a workload that needs its token, and blocks after one trial for all",
  async () => {
    const baseline = (args: object) =>
      `import { HardeningBaseline } from "pulumi-kubearmor"; export const { names } = new HardeningBaseline("base", ${JSON.stringify(args)});`;
    const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: baseline({}) });
    await succeeds(stack.up());
    expect([(await stack.outputs()).names.length, await scene.monitor.act(web, APT)]).toEqual([8, true]);
    stack.setProgram(baseline({ action: "Block", rollout: QUICK }));
    const stop = keepDoing(scene, web, TOKEN);
    const refused = await stack.up();
    expect([refused.code === 0, await stop()]).toEqual([false, expect.not.arrayContaining([false])]);
    expect(refused.output).toMatch(/shop\/Deployment\/web +\S+ +\/run\/secrets/);
    const overrides = [{ policy: "service-account-token", action: "Audit" }];
    stack.setProgram(baseline({ action: "Block", overrides, rollout: QUICK }));
    expect((await succeeds(stack.up())).split("Diagnostics:")[0]!.match(/The trial hears/g)).toHaveLength(1);
    expect([await scene.monitor.act(web, APT), await leftovers(scene)]).toEqual([false, []]);
    await succeeds(stack.destroy());
  },
);

test.runIf(FULL && !lacksHistory)(
  "the policies of a stack of 0.2.0 move with no trial, and are not replaced",
  async () => {
    const source = (path: string, more = {}) => `import { HardeningBaseline, SecurityPolicy } from "pulumi-kubearmor";
    const spec = { selector: { matchLabels: { app: "web" } }, process: { matchPaths: [{ path: "${path}" }] } };
    new SecurityPolicy("derived", { spec, ...${JSON.stringify(more)} });
    new SecurityPolicy("tried", { metadata: { name: "tried", namespace: "empty" }, spec: { ...spec, process: undefined }, rollout: {} });
    new HardeningBaseline("base", { action: "Block", policies: ["accounts"] });`;
    const { api, kubeconfig } = scene.sandbox;
    const stored = async () => {
      const lists = ["kubearmorpolicies", "kubearmorclusterpolicies"].map((plural) => api.list(`${GROUP}/${plural}`));
      return (await Promise.all(lists)).flat().map(({ metadata: { uid, generation } }) => ({ uid, generation }));
    };
    await scene.sandbox.deploy("empty", []);
    const stack = await createStack({
      kubeconfig,
      program: source(CURL.run),
      config: { "kubernetes:namespace": "shop" },
    });
    onTestFinished(async () => void (await stack.destroy()));
    stack.usePackage(await buildRelease(LAST_RELEASE));
    await succeeds(stack.up());
    const before = await stored();

    stack.usePackage(ROOT);
    expect(await succeeds(stack.run("up", "--yes"))).not.toMatch(/trial|replace/);
    expect(await stored()).toEqual(before);

    // Held, it keeps the rules that it has under its derived name.
    stack.setProgram(source(APT.run, { rollout: { ...QUICK, through: "trial" } }));
    await succeeds(stack.up());
    expect([await scene.monitor.act(web, CURL), await scene.monitor.act(web, APT)]).toEqual([false, true]);
  },
);
