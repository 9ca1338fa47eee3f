// A real node showed these faults of KubeArmor's agent. The sandbox has each of them unless the agent's pod has its cure.
import { rmSync } from "node:fs";
import path from "node:path";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { kernelReport, kernelWord } from "../../../sdk/model/enforcer.ts";
import { ENFORCER_LABEL } from "../../../sdk/model/names.ts";
import { podPath, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { BASE_RULES } from "../../sandbox/kernel.ts";
import { APPARMOR, kubeArmorProfiles } from "../../sandbox/pods.ts";
import { story } from "../../support/story.ts";
import { barePod } from "../../support/workloads.ts";
import { startCluster, type Cluster } from "../controller/cluster.ts";

let cluster: Cluster;
let sandbox: Sandbox;
beforeAll(async () => {
  ({ sandbox } = cluster = await startCluster({ nodes: [{ name: "node" }] }));
});
afterAll(() => sandbox?.stop());

const node = () => sandbox.nodes.get("node")!;
const wordOn = (pod) => kernelWord(kernelReport(sandbox.mirrors.nodes.all()[0]), pod.metadata.uid);
const hasGone = (pod) => !sandbox.mirrors.pods.byUid(pod.metadata.uid);

/** The pod names its own profile, so that it has one however the node is labelled. */
async function start(name: string, behaviour = {}) {
  sandbox.behave((pod) => pod.metadata.namespace === name && behaviour);
  const annotations = { [`${APPARMOR}app`]: `localhost/kubearmor-${name}` };
  return (await sandbox.deploy(name, barePod(name, { annotations })))[0];
}

// The last test installs an agent with which the others would fail.
const test = story();

describe("with the agent's pod as it is installed", () => {
  test("a pod keeps its profile, and the sidecar reports only one that lost it", async () => {
    const kept = await start("kept");
    const lost = await start("lost", { losesProfile: true });
    await waitFor("the report", () => wordOn(lost) === "lost");
    expect(node().kernel.label(kept)).toBe(`${kubeArmorProfiles(kept)[0]} (enforce)`);
    expect([node().kernel.enforces(kept), wordOn(kept)]).toEqual([true, "kept"]);
  });

  test("a confined pod can be stopped", async () => {
    const pod = await start("stopped");
    expect(node().kernel.refusesSignals(pod)).toBe(false);
    await sandbox.api.delete(podPath(pod));
    await waitFor("the pod to go", () => hasGone(pod));
  });

  test("a pod that the agent overlooks has its rules, with no update of it", async () => {
    const pod = await start("missed", { missedByAgent: true });
    expect(node().kernel.enforces(pod)).toBe(true);
    const { metadata } = await sandbox.api.get(podPath(pod));
    expect(metadata.annotations).not.toHaveProperty(["pulumi-kubearmor/resync"]);
  });
});

describe("with a cure taken away", () => {
  test("without the rule for signals a confined pod will not stop, until the next agent's pod writes it", async () => {
    rmSync(path.join(node().root, BASE_RULES), { recursive: true });
    // So that the label does not change between the pod's creation and its Binding.
    await waitFor(
      "the node's new label",
      () => sandbox.mirrors.nodes.all()[0].metadata.labels[ENFORCER_LABEL] === "none",
    );
    const pod = await start("stuck");
    expect(node().kernel.refusesSignals(pod), node().kernel.label(pod)).toBe(true);
    await sandbox.api.delete(podPath(pod));
    await expect(sandbox.settled("stuck", 500)).rejects.toThrow("Pod stuck/stuck");
    await sandbox.api.delete(podPath(sandbox.pods("kubearmor", "kubearmor")[0]));
    await waitFor("the pod to go", () => hasGone(pod));
  });

  test("with the agent left to unload profiles, a new pod loses its own, and the sidecar says so", async () => {
    // With no Pulumi here, only a rolling update replaces the agent.
    await cluster.install({ agent: { unsafeUnloadProfiles: true, rollout: false } });
    const pod = await start("unloaded");
    await waitFor("the report", () => wordOn(pod) === "lost");
    expect([node().kernel.label(pod), node().kernel.enforces(pod)]).toEqual(["unconfined", false]);
  });
});
