// An install whose CLI is killed while it creates objects.
import { writeFileSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { isReady, startSandbox, waitFor } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { refuseAdoption } from "./adoption.ts";
import { dryRunProfile, fails, podUids, program, succeeds, WEBHOOK } from "./support.ts";

let sandbox, stack;
const POLICY = `new SecurityPolicy("no-apt", {
      metadata: { name: "no-apt", namespace: "default" },
      spec: { selector: { matchLabels: { app: "web" } }, process: { matchPaths: [{ path: "/usr/bin/apt" }] }, action: "Block" },
    }, { dependsOn: armor.crds });`;
const PROGRAM = program({ verify: "off" }, POLICY);

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 1 });
  await refuseAdoption(sandbox);
  // Pulumi waits for the pods of a rolling DaemonSet, which gives the kill its moment.
  const rolling = program({ verify: "off", agent: { rollout: false } }, POLICY);
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: rolling });
});
afterAll(() => sandbox?.stop());

const test = story();

test("the next update goes on, with a provider that adopts nothing, and keeps the agent that had started", async () => {
  const undo = sandbox.behave(
    (pod) => pod.metadata.labels?.["kubearmor-app"] === "kubearmor" && { imagePullMs: Infinity },
  );
  const update = stack.start("up", "--yes", "--skip-preview");
  const ended = update.exited.then(({ output }) => Promise.reject(new Error(output)));
  ended.catch(() => undefined);
  const started = waitFor("an agent", () => sandbox.pods("kubearmor", "kubearmor").find((pod) => pod.spec.nodeName));
  const agent = await Promise.race([started, ended]);
  await update.kill();
  expect((await stack.state()).pending_operations).toContainEqual(
    expect.objectContaining({
      type: "creating",
      resource: expect.objectContaining({ type: "kubernetes:apps/v1:DaemonSet" }),
    }),
  );
  undo();
  stack.setProgram(PROGRAM);
  sandbox.kubelets.change(agent, { imagePullMs: 0 });

  await succeeds(stack.run("cancel", "--yes"));
  if (FULL) {
    // An update that skips the DaemonSet leaves it in place.
    await succeeds(stack.up("--target", "**Installation::armor"));
    expect(await sandbox.api.find("/apis/apps/v1/namespaces/kubearmor/daemonsets/kubearmor")).toBeDefined();
  }
  expect(await succeeds(stack.up())).toContain(
    "DaemonSet kubearmor, which an interrupted update left out of the state",
  );
  const agents = sandbox.pods("kubearmor", "kubearmor");
  expect(agents.map((pod) => [pod.metadata.uid, isReady(pod)])).toEqual([[agent.metadata.uid, true]]);
  expect(await dryRunProfile(sandbox, "default", "node-1")).toBeDefined();
});

test("so it does for an object of any kind, and touches none that the state holds", async () => {
  const state = await stack.state();
  const isObject = ({ type }) => /^kubernetes:.*(?<!Patch)$/.test(type);
  // The first test had the DaemonSet, and no pod outlives its account.
  const isLost = (each) => isObject(each) && !/:(ServiceAccount|DaemonSet)$/.test(each.type);
  const objects = state.resources.filter(isObject);
  const uidOf = async ({ type, id }) => {
    const [, apiVersion, kind] = type.replace("core/", "").split(":");
    const [name, namespace] = id.split("/").reverse();
    const collection = await sandbox.api.collectionOf({ apiVersion, kind, metadata: { namespace } });
    return (await sandbox.api.get(`${collection}/${name}`)).metadata.uid;
  };
  const before = await Promise.all(objects.map(uidOf));
  const pods = await podUids(sandbox, "kubearmor");

  const resources = state.resources
    .filter((each) => !isLost(each) && !each.type.endsWith(":ConfigMapPatch"))
    .map(({ dependencies, propertyDependencies, ...rest }) => rest);
  const file = path.join(temporaryDirectory("state"), "state.json");
  writeFileSync(file, JSON.stringify({ version: 3, deployment: { ...state, resources, pending_operations: [] } }));
  await succeeds(stack.run("stack", "import", "--file", file));

  await succeeds(stack.up());
  const after = await Promise.all(objects.map(uidOf));
  expect(objects.map(({ urn }, at) => [urn, after[at] !== before[at]])).toEqual(
    objects.map((each) => [each.urn, isLost(each)]),
  );
  expect(await podUids(sandbox, "kubearmor")).toEqual(pods);
  await succeeds(stack.preview("--expect-no-changes"));
  if (FULL) await succeeds(stack.up("--refresh", "--expect-no-changes"));
});

test("a stack of the same name that has no state is refused, and deletes nothing", async () => {
  const uids = async () => {
    const objects = await Promise.all(
      ["daemonsets", "deployments"].map((kind) => sandbox.api.list(`/apis/apps/v1/${kind}`)),
    );
    return [...objects.flat(), await sandbox.api.get(WEBHOOK)].map(({ metadata }) => metadata.uid);
  };
  const before = await uids();
  const twin = await createStack({ kubeconfig: sandbox.kubeconfig, program: program({}) });
  expect(await fails(twin.up("--continue-on-error"))).toContain("Another stack or component of this package made it");
  expect(await uids()).toEqual(before);
});
