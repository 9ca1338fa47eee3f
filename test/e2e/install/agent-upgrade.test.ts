// Bad releases of the agents, and the ways on from them, through the real CLI.
import { afterAll, beforeAll, expect } from "vitest";
import { agentOn } from "../../sandbox/agent-containers.ts";
import { isReady, startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { isAgent } from "../../sandbox/pods.ts";
import { FULL } from "../../support/long.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { story, type StepContext } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { runSuggested } from "../pulumi/support.ts";
import { AGENTS, fails, podUids, program, QUICK, SCRIPTS, succeeds } from "./support.ts";

const NODES = 5;
/** The bake ends at the first harm, so its length costs nothing. */
const WATCHFUL = { soak: "200ms", bake: "1m" };
const GOOD = { version: "v1.7.3", agent: { podLabels: { earlier: "yes" } } };

let sandbox: Sandbox;
let stack: Stack;
let halt: string;

/** Each release is told by a label of its pods. */
function release(name: string, rollout: object, more = {}) {
  const agent = { podLabels: { release: name }, rollout };
  stack.setProgram(program({ version: "v1.7.4", agent, ...more }, "export const { wave } = armor;"));
}

const releaseOf = ({ metadata }: any): string => metadata.labels.release ?? "good";
const agents = () => sandbox.pods("kubearmor", "kubearmor");
const everyAgentIs = (name: string) =>
  waitFor(
    `every agent to be ${name}`,
    () => agents().filter((pod) => isReady(pod) && releaseOf(pod) === name).length === NODES,
  );
const template = async () => (await sandbox.api.get(AGENTS)).spec.template;
const scripts = async () => (await sandbox.api.list(SCRIPTS)).map(({ metadata }) => metadata.name);

/** The agents of a release that get a node during this step, by node. */
function reach({ afterStep }: StepContext, name: string): Map<string, any> {
  const reached = new Map<string, any>();
  afterStep(
    sandbox.mirrors.pods.subscribe((pod) => {
      if (isAgent(pod) && pod.spec.nodeName && releaseOf(pod) === name) reached.set(pod.spec.nodeName, pod);
    }),
  );
  return reached;
}

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: NODES });
  const spread = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "DoNotSchedule" };
  const topologySpreadConstraints = [{ ...spread, labelSelector: { matchLabels: { app: "web" } } }];
  await sandbox.deploy("shop", deployment("web", { replicas: 12, pod: { topologySpreadConstraints } }));
  sandbox.behave((pod) => isAgent(pod) && releaseOf(pod) === "crashing" && { crashAfterMs: 6000 });
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(GOOD) });
  await succeeds(stack.up());
  const metadata = { name: "kubearmor-scripts-earlier", labels: { "kubearmor-app": "kubearmor-scripts" } };
  await sandbox.apply({ apiVersion: "v1", kind: "ConfigMap", metadata }, "kubearmor");
}, 300_000);
afterAll(() => sandbox?.stop());

const test = story();

test("the preview lists the nodes by stage, says what no stage holds back, and changes nothing", async () => {
  const before = [await podUids(sandbox, "kubearmor"), await template()];
  release("crashing", WATCHFUL, { defaultPosture: { file: "block" }, postureRollout: false });
  const output = await succeeds(stack.preview());
  expect(output).toMatch(/replaces the agent on 5 nodes, in about .*\s+canary, one at a time: node-\d/);
  expect(output).toContain("defaultPosture.file (from audit to block) reaches all nodes at once");
  expect([await podUids(sandbox, "kubearmor"), await template()]).toEqual(before);
});

test("an agent that crashes a while after it is Ready reaches one node, is reverted, and fails the update", async (context) => {
  const reached = reach(context, "crashing");
  const before = await template();
  release("crashing", WATCHFUL);
  halt = await fails(stack.up());

  expect(reached.size, halt).toBe(1);
  expect(halt).toMatch(new RegExp(`${[...reached.keys()][0]}.*crashed after it became Ready`));
  await everyAgentIs("good");
  expect(await template()).toEqual(before);
  expect(await scripts()).toContain("kubearmor-scripts-earlier");
});

test("no later update brings it back, with or without a refresh", async () => {
  const standing = async () => [
    await podUids(sandbox, "kubearmor"),
    (await sandbox.api.get(AGENTS)).metadata.generation,
  ];
  const before = await standing();
  for (const flags of [[], ["--refresh"]])
    expect(await fails(stack.up(...flags))).toMatch(/is halted.*crashed[^]*resume/);
  expect(await standing()).toEqual(before);
});

test.runIf(FULL)("a node that joins gets the old agent, and taking the change back replaces none", async () => {
  await sandbox.nodes.add({ name: "late" });
  const late = await waitFor("its agent", () => agents().find((pod) => pod.spec.nodeName === "late"));
  expect(releaseOf(late)).toBe("good");
  await sandbox.nodes.remove("late");
  await waitFor("its agent to go", () => agents().length === NODES);

  const before = await podUids(sandbox, "kubearmor");
  stack.setProgram(program(GOOD));
  await succeeds(stack.up());
  expect(await podUids(sandbox, "kubearmor")).toEqual(before);
  await succeeds(stack.preview("--refresh", "--expect-no-changes"));
});

test.runIf(FULL)("a revert that is killed is finished by the next update", async (context) => {
  const reached = reach(context, "slow");
  const undo = sandbox.behave(
    (pod) => isAgent(pod) && releaseOf(pod) === "slow" && { crashAfterMs: 6000, stopMs: Infinity },
  );
  context.afterStep(undo);
  release("slow", WATCHFUL);
  const update = stack.start("up", "--yes", "--skip-preview");
  const leaving = await waitFor(
    "the revert",
    () => [...reached.values()].find(({ metadata }) => metadata.deletionTimestamp),
    180_000,
  );
  await update.kill();
  await succeeds(stack.run("cancel", "--yes"));
  sandbox.kubelets.change(leaving, { stopMs: 0 });

  // With its preview, which must not stand in the way.
  expect(await fails(stack.run("up", "--yes"))).toMatch(/is halted.*crashed/);
  await everyAgentIs("good");
  expect([reached.size, releaseOf(await template())]).toEqual([1, "good"]);
});

test("a newer release, under which the applications crash, reaches one node too, and they recover", async (context) => {
  const reached = reach(context, "harmful");
  const harmed = new Set<string>();
  context.afterStep(
    sandbox.mirrors.pods.subscribe((agent) => {
      if (!isAgent(agent) || !isReady(agent)) return;
      const [node, isHarmful] = [agent.spec.nodeName, releaseOf(agent) === "harmful"];
      if (harmed.has(node) === isHarmful) return;
      harmed[isHarmful ? "add" : "delete"](node);
      for (const pod of sandbox.pods("shop").filter(({ spec }) => spec.nodeName === node))
        sandbox.kubelets.change(pod, isHarmful ? { crashAfterMs: 0 } : {});
    }),
  );
  release("harmful", WATCHFUL);
  halt = await fails(stack.up());

  expect(reached.size, halt).toBe(1);
  const [node, agent] = [...reached][0]!;
  expect(halt).toMatch(new RegExp(`${node}.*web.*crashed|web.*${node}.*crashed`));
  // The revert had put this label back.
  expect(agent.metadata.labels.earlier).toBeUndefined();
  await everyAgentIs("good");
  await sandbox.settled("shop");
});

test("after resume it is tried again, though Pulumi has no change to write, and a pause does not fail the update", async () => {
  await runSuggested("resume", halt, sandbox.kubeconfig);
  release("harmful", { ...QUICK, through: "canary" });
  const output = await succeeds(stack.up());
  expect(output).not.toMatch(/DaemonSet armor-agent updat/);
  expect(agents().map(releaseOf).sort()).toEqual(["good", "good", "good", "good", "harmful"]);
  expect((await stack.outputs()).wave).toMatchObject({ state: "paused", reason: "through" });
  expect(await scripts()).toContain("kubearmor-scripts-earlier");
});

test("once approved it goes to every node, past one whose agent was broken beforehand, and the old scripts go", async (context) => {
  const broken = agentOn(sandbox.nodes.get(agents().find((pod) => releaseOf(pod) === "good").spec.nodeName));
  broken.stop();
  context.afterStep(() => broken.start());
  await waitFor("the agent to fail", () => !agents().every(isReady));
  release("harmful", QUICK);
  await succeeds(stack.up());
  expect(agents().map(releaseOf)).toEqual(Array(NODES).fill("harmful"));
  expect((await stack.outputs()).wave).toMatchObject({ state: "complete", changes: { upgrade: expect.any(String) } });
  expect(await scripts()).toEqual([expect.stringMatching(/^kubearmor-scripts-[0-9a-f]+$/)]);
});

test.runIf(FULL)("nothing is left to change, and rollout: false makes the next change a rolling update", async () => {
  await everyAgentIs("harmful");
  await succeeds(stack.preview("--refresh", "--expect-no-changes"));
  stack.setProgram(program({ agent: { podLabels: { release: "rolled" }, rollout: false } }));
  expect(await succeeds(stack.up())).not.toContain("Canary: node");
  expect(agents().map(releaseOf)).toEqual(Array(NODES).fill("rolled"));
});
