// One PolicySet through the updates of its life: held, tried, suspended, deleted in an incident, and narrowed.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { stringify } from "yaml";
import { runCommand } from "../../support/command.ts";
import { FULL } from "../../support/long.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { fails, succeeds } from "../install/support.ts";
import { GROUP, keepDoing, leftovers, on, type Scene, startScene } from "./scene.ts";

const POLICIES = `${GROUP}/namespaces/shop/kubearmorpolicies`;
// The trial of an Allow list would wait to hear a pod start.
const NO_START = { workload: "shop/web", resource: "start" };
const QUICK = { trial: "1s", bake: "100ms", accept: [NO_START] };
const [APT, CURL, TAR] = ["apt", "curl", "tar"].map((name) => ({ run: `/usr/bin/${name}` }));

const policy = (name: string, action: string, ...paths: string[]) => ({
  apiVersion: "security.kubearmor.com/v1",
  kind: "KubeArmorPolicy",
  metadata: { name, namespace: "default", labels: { team: "web" } },
  spec: { selector: { matchLabels: { app: "web" } }, process: { matchPaths: paths.map((path) => ({ path })) }, action },
});
const [MAIN, TOOLS] = [policy("main", "Allow", "/main", APT.run), policy("tools", "Allow", CURL.run)];
const NO_APT = policy("no-apt", "Block", APT.run);

let scene: Scene;
let stack: Stack;
let web: any;

function declare(files: Record<string, object[]>, rollout: object | false = QUICK): void {
  const folder = path.join(stack.directory, "policies");
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  for (const [name, policies] of Object.entries(files)) {
    writeFileSync(path.join(folder, name), policies.map((each) => stringify(each)).join("---\n"));
  }
  stack.setProgram(`import { PolicySet } from "pulumi-kubearmor";
    export const { names, wave } = new PolicySet("web", ${JSON.stringify({ files: ["policies"], namespaces: ["shop"], rollout })});`);
}

const stored = async (field: (policy: any) => unknown) =>
  Object.fromEntries((await scene.sandbox.api.list(POLICIES)).map((each) => [each.metadata.name, field(each)]));
const actions = () => stored(({ spec }) => spec.action);
const permits = (...acts) => Promise.all(acts.map((act) => scene.monitor.act(web, act)));
const command = (...args: string[]) => succeeds(runCommand(...args, `--kubeconfig=${scene.sandbox.kubeconfig}`));

beforeAll(async () => {
  scene = await startScene();
  await scene.sandbox.deploy("shop", [deployment("web", { replicas: 1, ...on("bpf") })]);
  await scene.sandbox.api.patch("/api/v1/namespaces/shop", {
    metadata: { annotations: { "kubearmor-file-posture": "block" } },
  });
  [web] = scene.sandbox.pods("shop");
  stack = await createStack({ kubeconfig: scene.sandbox.kubeconfig, program: "" });
});
afterAll(() => scene?.stop());

const test = story();

test("new policies share one trial, and only audit while their rollout is paused", async () => {
  declare({ "lists.yaml": [MAIN, TOOLS], "block.yaml": [NO_APT] }, { ...QUICK, through: "trial" });
  const output = await succeeds(stack.up());
  expect(output.split("Diagnostics:")[0]!.match(/The trial is clean/g) ?? [], output).toHaveLength(1);
  expect(await actions()).toEqual({ main: "Audit", tools: "Audit", "no-apt": "Audit" });
  expect(await permits(APT, TAR)).toEqual([true, true]);
  expect(await stack.outputs()).toMatchObject({
    names: ["shop/main", "shop/no-apt", "shop/tools"],
    wave: { state: "paused", reason: "through" },
  });
});

test("the next update goes on with no second trial, and policies that moved between files are not replaced", async () => {
  const uids = await stored(({ metadata }) => metadata.uid);
  declare({ "all.yml": [NO_APT, TOOLS], "main.yaml": [MAIN] });
  expect(await succeeds(stack.up())).not.toContain("The trial hears");
  expect([await permits(APT, TAR, CURL), await leftovers(scene)]).toEqual([[false, false, true], []]);
  expect(await stored(({ metadata }) => metadata.uid)).toEqual(uids);
});

test("a suspension holds through the drift job, whose preview says who made it", async () => {
  await command("suspend", "shop/no-apt");
  await scene.sandbox.api.delete(`${POLICIES}/no-apt`);
  const stop = keepDoing(scene, web, APT);
  const output = await succeeds(stack.run("up", "--yes", "--refresh"));
  expect(await stop()).not.toContain(false);
  expect(output.split("Updating")[0]).toMatch(/The policy shop\/no-apt was suspended by \S+ at 20/);
  expect([(await actions())["no-apt"], await leftovers(scene)]).toEqual(["Audit", []]);
  await command("resume", "shop/no-apt");
});

test.runIf(FULL)("after resume it blocks again, and then nothing is left to change", async () => {
  await succeeds(stack.up());
  expect(await permits(APT)).toEqual([false]);
  expect(await succeeds(stack.run("up", "--yes", "--refresh", "--expect-no-changes"))).not.toContain("trial");
});

test.runIf(FULL)("an update that targets a policy alone skips its rollout, and so keeps its rules", async () => {
  declare({ "all.yaml": [MAIN, TOOLS, policy("no-apt", "Block", APT.run, CURL.run)] });
  await succeeds(stack.up("--target", "**KubeArmorPolicy::web/shop/no-apt"));
  expect(await permits(APT, CURL)).toEqual([false, true]);
});

test("a deletion that narrows an Allow list is held while its rollout waits", async () => {
  declare({ "all.yaml": [MAIN, NO_APT] }, { ...QUICK, after: [{ state: "halted" }] });
  await succeeds(stack.up());
  expect((await stored(({ metadata }) => metadata.labels)).tools).toMatchObject({ team: "web" });
  expect(await permits(CURL)).toEqual([true]);
});

test("and it is tried: a hit keeps the list, even in an update that goes on past errors", async () => {
  declare({ "all.yaml": [MAIN, NO_APT] });
  const stop = keepDoing(scene, web, CURL);
  expect(await fails(stack.up("--continue-on-error"))).toMatch(/shop\/Deployment\/web +\/main +\/usr\/bin\/curl/);
  expect(await stop()).not.toContain(false);
  expect((await actions()).tools).toBe("Allow");
});

test.runIf(FULL)("once that is accepted the list goes, and destroy tries nothing", async () => {
  const accept = [NO_START, { workload: "shop/web", resource: CURL.run }];
  declare({ "all.yaml": [MAIN, NO_APT] }, { ...QUICK, accept });
  await succeeds(stack.up());
  expect([await actions(), await permits(CURL)]).toEqual([{ main: "Allow", "no-apt": "Block" }, [false]]);
  await succeeds(stack.preview("--expect-no-changes"));
  expect(await succeeds(stack.destroy("--run-program"))).not.toContain("trial");
  expect([await actions(), await leftovers(scene)]).toEqual([{}, []]);
});
