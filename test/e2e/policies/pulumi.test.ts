import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { waitFor } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { startProcess } from "../../support/processes.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { deployment } from "../../support/workloads.ts";
import { GROUP, keepDoing, leftovers, on, type Scene, startScene } from "./scene.ts";

let scene: Scene;
let web: any;
const [APT, CURL] = [{ run: "/usr/bin/apt", args: "--token hunter2" }, { run: "/usr/bin/curl" }];
const QUICK = { trial: "1s", bake: "100ms" };

beforeAll(async () => {
  scene = await startScene({ sidecar: true });
  await scene.sandbox.deploy("shop", [deployment("web", on("aa"))]);
  [web] = scene.sandbox.pods("shop");
});
afterAll(() => scene?.stop());

function program(paths: string[], rollout?: object, namespaces = ["shop"]): string {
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

/** Kills `up` once the cluster has such an object, and frees the leases rather than wait for them to run out. */
async function killAt(stack: Stack, leftover: RegExp): Promise<void> {
  const { api } = scene.sandbox;
  const running = stack.start("up", "--yes", "--skip-preview");
  await waitFor(`${leftover}`, async () => (await leftovers(scene)).some((name) => leftover.test(name)));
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

  await succeeds(stack.up());
  expect([await scene.monitor.act(web, APT), await leftovers(scene)]).toEqual([false, []]);

  // The selector was borrowed meanwhile, and must be Pulumi's again.
  stack.setProgram(program([CURL.run], undefined, ["shop", "other"]));
  await succeeds(stack.up());
  expect(await stopCurl()).not.toContain(true);
  expect([await scene.monitor.act(web, APT), (await stored()).metadata.uid]).toEqual([true, uid]);
  await scene.sandbox.api.delete(`${GROUP}/kubearmorclusterpolicies/p`);
});

test("an update fails if the node refuses its policy, or if a new pod skips a step of its start", async () => {
  const { sandbox } = scene;
  const spec = { selector: { matchLabels: { app: "web" } }, apparmor: "not a rule" };
  const args = JSON.stringify({ metadata: { name: "raw", namespace: "shop" }, spec });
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

test("destroy leaves nothing of a first trial that was killed", async () => {
  const source = `import { HardeningBaseline } from "pulumi-kubearmor";
    new HardeningBaseline("base", { action: "Block", rollout: { trial: "1h" } });`;
  const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: source });
  await killAt(stack, /^kubearmor-probe-\w+-0$/);
  expect(await leftovers(scene)).toEqual(
    expect.arrayContaining(["shop", expect.stringMatching(/^baseline-accounts-trial/)]),
  );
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
    await killAt(stack, /^p$/);
    stack.setProgram(program([...paths], QUICK));
    expect(await succeeds(stack.up())).not.toContain("The trial hears");
    expect([await scene.monitor.act(web, APT), await scene.monitor.act(web, CURL)]).toEqual([isAptPermitted, false]);
    expect(await leftovers(scene)).toEqual([]);
  }
});

test.runIf(FULL)("a baseline audits at first, and then blocks after one trial for all", async () => {
  const baseline = (args: object) =>
    `import { HardeningBaseline } from "pulumi-kubearmor"; export const { names } = new HardeningBaseline("base", ${JSON.stringify(args)});`;
  const stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: baseline({}) });
  await succeeds(stack.up());
  expect([(await stack.outputs()).names.length, await scene.monitor.act(web, APT)]).toEqual([8, true]);
  stack.setProgram(baseline({ action: "Block", rollout: QUICK }));
  expect((await succeeds(stack.up())).split("Diagnostics:")[0]!.match(/The trial hears/g)).toHaveLength(1);
  expect([await scene.monitor.act(web, APT), await leftovers(scene)]).toEqual([false, []]);
  await succeeds(stack.destroy());
});
