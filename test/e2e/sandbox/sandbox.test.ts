// Every other end-to-end test trusts the sandbox to misbehave when told to, and the watcher to notice.
import { existsSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { isConfined, isReady, podPath, startSandbox, waitFor } from "../../sandbox/index.ts";
import { APPARMOR } from "../../sandbox/pods.ts";
import { FULL } from "../../support/long.ts";
import { startProcess } from "../../support/processes.ts";
import { barePod, budget, claim, deployment, job, statefulSet } from "../../support/workloads.ts";

let sandbox;
beforeAll(async () => {
  // Upstream's controller works only through Bindings, which later versions refuse.
  const nodes = [{}, {}, { name: "bpf", enforcer: "bpf", appArmor: false }];
  sandbox = await startSandbox({ version: "1.34", nodes });
  await sandbox.deploy("old", barePod("elder", { pod: { nodeName: "node-1" } }));
  await sandbox.installKubeArmor({ likeHelm: true });
});
afterAll(() => sandbox?.stop());

const onNode = (node) => ({ pod: { nodeSelector: { "kubernetes.io/hostname": node } } });
const containerOf = (namespace) => sandbox.pods(namespace)[0]?.status.containerStatuses?.[0];

async function startBehaving(namespace, behaviour, object = barePod("pod")) {
  sandbox.behave((pod) => pod.metadata.namespace === namespace && behaviour);
  return (await sandbox.apply(object, namespace))[0];
}

describe.concurrent("kubelets", () => {
  test("crash a pod after it was Ready", async () => {
    const watcher = await sandbox.watch("late");
    await startBehaving("late", { crashAfterMs: 100 }, deployment("web", { replicas: 1 }));
    await waitFor("the crash", () => containerOf("late")?.state.waiting?.reason === "CrashLoopBackOff");
    expect((await watcher.verdict()).incidents).toMatchObject([{ type: "outage", cause: "unready" }]);
  });

  test("bring a pod back after its crashes", async () => {
    await startBehaving("twice", { crashAfterMs: 0, crashes: 2 });
    await sandbox.settled("twice");
    expect(containerOf("twice")).toMatchObject({ ready: true, restartCount: 2 });
  });

  test("fail to create a container until told otherwise", async () => {
    const pod = await startBehaving("error", { createErrorMs: Infinity });
    await waitFor("the error", () => containerOf("error")?.state.waiting?.reason === "CreateContainerError");
    expect(sandbox.pods("error")[0].status.phase).toBe("Pending");
    sandbox.kubelets.change(pod, {});
    await sandbox.settled("error");
  });

  test("fail to pull an image until told otherwise", async () => {
    const pod = await startBehaving("pull", { imagePullMs: Infinity });
    await waitFor("the error", () => containerOf("pull")?.state.waiting?.reason === "ImagePullBackOff");
    sandbox.kubelets.change(pod, {});
    await sandbox.settled("pull");
  });

  test.each([
    ["AppArmor", { annotations: { [`${APPARMOR}app`]: "localhost/kubearmor-own" }, pod: { nodeName: "bpf" } }],
    ["NodeAffinity", { pod: { nodeName: "bpf", nodeSelector: { pool: "other" } } }],
  ])("refuse a pod that its node cannot run: %s", async (reason, options) => {
    const namespace = reason.toLowerCase();
    await sandbox.deploy(namespace, barePod("pod", options));
    expect(sandbox.pods(namespace)[0].status).toMatchObject({ phase: "Failed", reason });
  });

  test("hold a pod with a profile until its node's agent is up", async () => {
    const agent = () => sandbox.pods("kubearmor", "kubearmor").find(({ spec }) => spec.nodeName === "node-2");
    sandbox.agents.break("node-2");
    const annotations = { [`${APPARMOR}app`]: "localhost/kubearmor-held" };
    await sandbox.apply(barePod("pod", { annotations, pod: { nodeName: "node-2" } }), "held");
    await waitFor("the error", () => containerOf("held")?.state.waiting?.reason === "CreateContainerError");
    await waitFor("the agent's crash", () => !isReady(agent()));
    sandbox.agents.mend("node-2");
    await Promise.all([sandbox.settled("held"), sandbox.settled("kubearmor")]);
  });

  test("leave a pod that the agent overlooked without rules until it is updated", async () => {
    const pod = await startBehaving("missed", { missedByAgent: true }, barePod("pod", { pod: { nodeName: "bpf" } }));
    await sandbox.settled("missed");
    const { kernel } = sandbox.nodes.get("bpf");
    expect(kernel.enforces(pod)).toBe(false);
    await sandbox.api.patch(podPath(pod), { metadata: { annotations: { touched: "yes" } } });
    await waitFor("the rules", () => kernel.enforces(pod));
  });

  test("hold a pod in termination", async () => {
    const pod = await startBehaving("stuck", { stopMs: Infinity });
    await sandbox.settled("stuck");
    await sandbox.api.delete(podPath(pod));
    await expect(sandbox.settled("stuck", 500)).rejects.toThrow("Pod stuck/pod");
    sandbox.kubelets.change(pod, { stopMs: 0 });
    await sandbox.settled("stuck");
  });

  test("let a budget see an evicted pod go before its name is used again", async () => {
    await sandbox.deploy("names", [statefulSet("db"), budget("db", { maxUnavailable: 1 })]);
    const [pod] = sandbox.pods("names");
    const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: pod.metadata.name } };
    await sandbox.api.post(`${podPath(pod)}/eviction`, eviction);
    await waitFor("the pod to go", () => !sandbox.mirrors.pods.byUid(pod.metadata.uid));
    const { status } = await sandbox.api.get("/apis/policy/v1/namespaces/names/poddisruptionbudgets/db");
    expect(status.disruptedPods).toBeUndefined();
  });

  test("complete a Job", async () => {
    await sandbox.apply(job("once"), "jobs");
    const path = "/apis/batch/v1/namespaces/jobs/jobs/once";
    expect(await waitFor("the Job", async () => (await sandbox.api.get(path)).status.succeeded)).toBe(1);
  });

  test("attach a ReadWriteOnce volume to one node at a time", async () => {
    const user = (node) => barePod(node, { claim: "data", ...onNode(node) });
    const [, first] = await sandbox.deploy("volume", [claim("data"), user("node-1")]);
    await sandbox.apply(user("node-2"), "volume");
    const second = () => sandbox.pods("volume", "node-2")[0];
    await waitFor("the wait", () => second()?.status.containerStatuses?.[0].state.waiting);
    await sandbox.api.delete(podPath(first));
    await sandbox.settled("volume");
    expect(isReady(second())).toBe(true);
  });
});

describe.concurrent("the stand-in webhook", () => {
  const create = (name, options) =>
    sandbox.api.request("POST", "/api/v1/namespaces/default/pods?dryRun=All", barePod(name, options));

  test("annotates Bindings to AppArmor nodes only", async () => {
    await sandbox.deploy("bind", [deployment("a", onNode("node-1")), deployment("b", onNode("bpf"))]);
    const annotations = (workload) => sandbox.pods("bind", workload)[0].metadata.annotations;
    expect(annotations("a")[`${APPARMOR}app`]).toBe("localhost/kubearmor-bind-a-app");
    expect(annotations("b")).toEqual({
      "kubearmor-policy": "enabled",
      "kubearmor-visibility": "process,file,network,capabilities",
    });
  });

  test("has upstream's ways of refusing pods despite Ignore", async () => {
    const pod = { nodeName: "node-1" };
    const container = { securityContext: { appArmorProfile: { type: "RuntimeDefault" } } };
    const annotations = { [`${APPARMOR}app`]: "" };
    expect((await create("field", { pod, container })).code).toBe(422);
    expect((await create("empty", { pod, annotations })).body.message).toContain("panic");
    const relabel = sandbox.api.patch("/api/v1/namespaces/old/pods/elder", { metadata: { labels: { a: "b" } } });
    await expect(relabel).rejects.toMatchObject({ code: 422 });
  });

  test("can be inert for one namespace", async () => {
    sandbox.webhook.setMode("inert", "inert");
    await sandbox.deploy("inert", deployment("web", onNode("node-1")));
    expect(sandbox.pods("inert").map(isConfined)).toEqual([false, false]);
  });
});

test("a URL webhook injects into its own namespaces", async () => {
  const mutate = (pod) => pod.spec.containers.push({ name: "proxy", image: "proxy:1" });
  await sandbox.addWebhook({ namespaces: ["mesh"], mutate });
  const [[inside], [outside]] = await Promise.all(["mesh", "plain"].map((it) => sandbox.apply(barePod("pod"), it)));
  expect([inside.spec.containers.length, outside.spec.containers.length]).toEqual([2, 1]);
});

test("the watcher sees a template restart break a budget that spans two workloads", async () => {
  const sets = ["a", "b"].map((name) => statefulSet(name, { replicas: 1, labels: { tier: "db" } }));
  await sandbox.deploy("shared", [sets, budget("db", { maxUnavailable: 1 }, { tier: "db" })]);
  const watcher = await sandbox.watch("shared");
  sandbox.behave((pod) => pod.metadata.namespace === "shared" && { neverReady: true });
  for (const { spec } of sets) spec.template.metadata.annotations = { restarted: "now" };
  await sandbox.apply(sets, "shared");
  await waitFor("both to be down", () => !sandbox.pods("shared").some(isReady));
  expect(await watcher.verdict()).toMatchObject({
    outages: ["shared/a", "shared/b"],
    brokenBudgets: ["shared/db"],
    peak: { workloads: 2, pods: 2 },
  });
});

test("a node joins, is drained and is lost", async () => {
  const node = await sandbox.nodes.add({ labels: { pool: "new" }, taints: [{ key: "new", effect: "NoSchedule" }] });
  const pod = { nodeSelector: { pool: "new" }, tolerations: [{ key: "new", operator: "Exists" }] };
  await sandbox.deploy("nodes", deployment("web", { pod }));
  await sandbox.nodes.drain(node);
  expect(sandbox.pods("nodes").filter(({ spec }) => spec.nodeName)).toEqual([]);
  await sandbox.nodes.cordon(node, false);
  await sandbox.settled("nodes");
  const watcher = await sandbox.watch("nodes");
  await sandbox.nodes.lose(node);
  expect((await watcher.verdict()).outages).toEqual(["nodes/web"]);
  await sandbox.nodes.remove(node);
});

test.runIf(FULL)("the kubelets and the webhook go on after the API server restarts", async () => {
  await sandbox.restartApiServer();
  await sandbox.deploy("afterwards", deployment("web", onNode("node-1")));
  expect(sandbox.pods("afterwards").map(isConfined)).toEqual([true, true]);
});

test("a killed test process leaves no process and no folder", async () => {
  const owner = startProcess(process.execPath, [
    "--input-type=module",
    "--eval",
    `import { startProcess, temporaryDirectory } from ${JSON.stringify(import.meta.resolve("../../support/processes.ts"))};
     console.log(JSON.stringify([startProcess("sleep", ["600"]).child.pid, temporaryDirectory("orphan")]));`,
  ]);
  const [pid, folder] = JSON.parse(await waitFor("its child", () => /^\[.*\]$/m.exec(owner.output())?.[0]));
  const isRunning = () => {
    try {
      return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
    } catch {
      return false;
    }
  };
  expect(existsSync(folder) && (isRunning() || process.platform !== "linux")).toBe(true);
  await owner.kill();
  await waitFor("the clean-up", () => !isRunning() && !existsSync(folder));
});
