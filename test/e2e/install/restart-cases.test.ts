import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { runRestart } from "../../../sdk/index.ts";
import { agentOn } from "../../sandbox/agent-containers.ts";
import { isConfined, startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { barePod, daemonSet, deployment, job, replicaSet, statefulSet } from "../../support/workloads.ts";
import { applyInstall, dryRunProfile, enforcerLabels, podUids } from "./support.ts";

// The restart on top of this package's own objects and labeller, applied without Pulumi.

const on = (node: string) => ({ pod: { nodeSelector: { "kubernetes.io/hostname": node } } });
const NODES = [{ name: "a" }, { name: "b" }];
const ON_A = on("a");
const OWN_PROFILE = { securityContext: { appArmorProfile: { type: "RuntimeDefault" } } };
const TWO_STAGES = [{ name: "first", selector: { matchLabels: { app: "first" } } }, { name: "rest" }];
const staged = [deployment("first", ON_A), deployment("later", ON_A)];

const FLEET = {
  i3: [deployment("web", ON_A)],
  i4: staged,
  i7: [deployment("brief", ON_A)],
  "i7-lasting": [deployment("lasting", ON_A)],
  i10: [
    ...[deployment, statefulSet, replicaSet, daemonSet].map((make) =>
      make(make.name.toLowerCase(), make === daemonSet ? {} : ON_A),
    ),
    barePod("bare", ON_A),
    barePod("mirror", { pod: { nodeName: "a" }, annotations: { "kubernetes.io/config.mirror": "1" } }),
    job("job", ON_A),
  ],
  i12: [deployment("web", ON_A)],
  i13: [deployment("own", { ...ON_A, container: OWN_PROFILE })],
  i23: staged,
};

let sandbox: Sandbox;

const restart = (namespace: string, options = {}) =>
  runRestart({
    kubeconfig: sandbox.kubeconfig,
    name: namespace,
    namespaces: [namespace],
    until: { confined: true },
    injector: { kubearmor: { webhook: "kubearmor" } },
    soak: "100ms",
    ...options,
  });
const outcomes = (report) =>
  Object.fromEntries(report.workloads.map(({ name, outcome, reason }) => [name, reason ?? outcome]));
const uidsOf = (namespace: string, name: string) =>
  sandbox
    .pods(namespace, name)
    .map((pod) => pod.metadata.uid)
    .sort();

async function stopAgent(node: string): Promise<void> {
  agentOn(sandbox.nodes.get(node)).stop();
  await waitFor(`${node} to be withdrawn`, async () => (await enforcerLabels(sandbox))[node] === "apparmor-pending");
}

async function startAgent(node: string): Promise<void> {
  await agentOn(sandbox.nodes.get(node)).start();
  await waitFor(`injection on ${node}`, () => dryRunProfile(sandbox, "default", node));
}

test("with no node labelled, nothing is restarted or reported as protected", async () => {
  sandbox = await startSandbox({ nodes: NODES });
  onTestFinished(() => sandbox.stop());
  await sandbox.deploy("i11", deployment("web", ON_A));
  const before = await podUids(sandbox, "i11");
  await expect(restart("i11", { podTimeout: "1s" })).rejects.toThrow("no node has the label kubearmor.io/enforcer");
  expect(await podUids(sandbox, "i11")).toEqual(before);
});

describe("once installed", () => {
  beforeAll(async () => {
    sandbox = await startSandbox({ nodes: NODES });
    sandbox.behave((pod) => pod.metadata.labels?.app === "job" && { exitAfterMs: Infinity });
    await Promise.all(Object.entries(FLEET).map(([namespace, objects]) => sandbox.deploy(namespace, objects)));
    await applyInstall(sandbox);
    for (const node of ["a", "b"]) await waitFor(`injection on ${node}`, () => dryRunProfile(sandbox, "default", node));
  });
  afterAll(() => sandbox?.stop());

  test("with one AppArmor node's agent down, the restart does not begin, and names the node", async () => {
    const before = await podUids(sandbox, "i3");
    await stopAgent("b");
    await expect(restart("i3", { podTimeout: "1s" })).rejects.toThrow("agent is not Ready on node b");
    await startAgent("b");
    expect(await podUids(sandbox, "i3")).toEqual(before);
  });

  test("a first-stage workload that crashes once confined halts the run, and later stages are untouched", async () => {
    const before = uidsOf("i4", "later");
    sandbox.behave(
      (pod) => pod.metadata.namespace === "i4" && pod.metadata.labels.app && isConfined(pod) && { crashAfterMs: 0 },
    );
    const report = await restart("i4", { stages: TWO_STAGES });
    expect([report.state, outcomes(report)]).toEqual(["halted", { first: "crashed", later: "planned" }]);
    await sandbox.settled("i4");
    expect(uidsOf("i4", "later")).toEqual(before);
  });

  test("a brief profile error passes; a lasting one fails the stage, which quotes it", async () => {
    const errorMs = { brief: 500, lasting: Infinity };
    sandbox.behave(
      (pod) =>
        isConfined(pod) && pod.metadata.labels.app in errorMs && { createErrorMs: errorMs[pod.metadata.labels.app] },
    );
    expect(outcomes(await restart("i7"))).toEqual({ brief: "restarted" });
    const { state, workloads } = await restart("i7-lasting", { podTimeout: "8s", preflight: false, rollback: false });
    expect([state, workloads[0].outcome]).toEqual(["halted", "failed"]);
    expect(workloads[0].detail).toContain("apparmor profile not found");
  });

  test("each kind ends up confined or is listed with a reason, and what nothing recreates stays", async () => {
    const lone = () => ["bare", "mirror", "job"].map((name) => uidsOf("i10", name));
    const before = lone();
    const report = await restart("i10", { statefulSets: "restart", daemonSets: "restart" });
    await sandbox.settled("i10");
    const restarted = ["daemonset", "deployment", "replicaset", "statefulset"];
    const skipped = { bare: "bare-pod", mirror: "mirror-pod", job: "job" };
    expect(outcomes(report)).toEqual({
      ...Object.fromEntries(restarted.map((name) => [name, "restarted"])),
      ...skipped,
    });
    expect(restarted.map((name) => sandbox.pods("i10", name).map(isConfined))).toEqual(Array(4).fill([true, true]));
    expect(before.flat()).toHaveLength(3);
    expect(lone()).toEqual(before);
  });

  test("with the controller Ready but unreachable, pods are admitted, the proof fails, and nothing restarts", async () => {
    sandbox.webhook.setMode("down");
    try {
      await sandbox.deploy("i12", [barePod("new", ON_A)]);
      const before = await podUids(sandbox, "i12");
      await expect(restart("i12", { podTimeout: "1s" })).rejects.toThrow(
        /does not answer a dry run.*controller\.hostNetwork/,
      );
      expect(await podUids(sandbox, "i12")).toEqual(before);
    } finally {
      sandbox.webhook.setMode("up");
    }
  });

  test("a container with its own profile is reported as opted out, and no run restarts it", async () => {
    const before = await podUids(sandbox, "i13");
    for (const run of [1, 2]) expect(outcomes(await restart("i13", { triggers: [run] }))).toEqual({ own: "opted-out" });
    expect(await podUids(sandbox, "i13")).toEqual(before);
  });

  test("an agent that dies in mid-run stops the next stage", async () => {
    const before = uidsOf("i23", "later");
    // The first stage's last pod turns Ready only once the agent is gone.
    let started = 0;
    sandbox.behave(
      (pod) =>
        pod.metadata.namespace === "i23" &&
        pod.metadata.labels.app === "first" &&
        ++started === 2 && { neverReady: true },
    );
    const stopping = new AbortController();
    let waiting = false;
    const run = restart("i23", {
      stages: TWO_STAGES,
      signal: stopping.signal,
      onProgress: (it) => (waiting ||= /agent is not Ready on node b/.test(it.waitingFor)),
    });
    await waitFor("the second successor", () => started === 2);
    await stopAgent("b");
    onTestFinished(() => startAgent("b"));
    for (const pod of sandbox.pods("i23", "first"))
      if (!pod.status.containerStatuses?.[0].ready) sandbox.kubelets.change(pod, { startMs: 0 });
    await waitFor("the run to wait for the agent", () => waiting);
    stopping.abort();
    expect(outcomes(await run)).toEqual({ first: "restarted", later: "planned" });
    expect(uidsOf("i23", "later")).toEqual(before);
  });
});
