import { expect, onTestFinished, test } from "vitest";
import { requestRetry } from "../../../sdk/restart/retry.ts";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { isConfined, isReady, waitFor, WEBHOOK_CONFIGURATION, workloadOf } from "../../sandbox/index.ts";
import { serveLogs } from "../../sandbox/logs.ts";
import { type Exchange, startProxy } from "../../sandbox/proxy.ts";
import { budget, daemonSet, deployment, statefulSet } from "../../support/workloads.ts";
import { entry, NO_HARM, outcomes, useScenes } from "./scene.ts";

const scene = useScenes();
const ONE_BY_ONE = { stages: [{ name: "all" }], concurrency: { workloads: 1 } };
/** Never waited out: each of these pods crashes long before. */
const LONG_SOAK = "1m";
const uids = (pods) => pods.map((pod) => pod.metadata.uid).sort();

test("pods that cannot start on one node halt the run, naming it, and that workload is rolled back", async () => {
  // Each pod has a node to itself, so the successor of the pod on node-2 goes to node-2.
  const spread = (name) => ({
    affinity: {
      podAntiAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: [
          { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { app: name } } },
        ],
      },
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: {
          nodeSelectorTerms: [
            { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: ["node-1", "node-2"] }] },
          ],
        },
      },
    },
  });
  const names = Array.from({ length: 10 }, (_, index) => `app-${index}`);
  const r3 = await scene(
    "r3",
    names.map((name) => deployment(name, { pod: spread(name) })),
  );
  r3.behave((pod) => isConfined(pod) && pod.spec.nodeName === "node-2" && { createErrorMs: Infinity });

  const report = await r3.run({ podTimeout: "20s" });
  const failed = report.workloads.find(({ outcome }) => outcome === "failed");
  expect(report).toMatchObject({ state: "halted", reason: "workload-failed", counts: { failed: 1, planned: 9 } });
  expect(failed).toMatchObject({ reason: "cannot-start", rolledBack: true, stage: "canary" });
  expect(report.detail).toMatch(/on node node-2 .*CreateContainerError: .*apparmor profile not found/);
  expect(await r3.verdict()).toMatchObject({ outages: [], touched: [`r3/${failed.name}`] });
  expect(r3.pods(failed.name).filter(isReady)).toHaveLength(2);
});

test("a workload with an unready pod is reported as unhealthy, and its Ready pod is not taken", async () => {
  const r10 = await scene("r10", [deployment("web"), budget("web", { maxUnavailable: 1 })], async (sandbox) => {
    sandbox.kubelets.change(sandbox.pods("r10")[0], { neverReady: true });
    await waitFor("an unready pod", () => !sandbox.pods("r10").every(isReady));
  });
  const report = await r10.run();
  expect(report).toMatchObject({ state: "complete", workloads: [{ outcome: "skipped", reason: "unhealthy" }] });
  expect(r10.writes()).toEqual([]);
});

test("a StatefulSet whose injected pod crashes ends with three Ready pods, and retry lifts its exemption", async () => {
  const r12 = await scene("r12", [statefulSet("db", { replicas: 3 }), budget("db", { maxUnavailable: 1 })]);
  const { spec } = await r12.get("statefulsets", "db");
  const cure = r12.behave((pod) => isConfined(pod) && { crashAfterMs: 300 });

  const report = await r12.run({ soak: LONG_SOAK });
  expect(report).toMatchObject({ state: "halted", workloads: [{ reason: "crashed", rolledBack: true }] });
  const verdict = await r12.verdict();
  expect(verdict).toMatchObject({ outages: [], brokenBudgets: [], minReady: { "r12/db": 2 } });
  expect(verdict.pods.filter(({ confined }) => confined)).toHaveLength(1);
  expect(r12.pods().map((pod) => [isReady(pod), isConfined(pod)])).toEqual(Array(3).fill([true, false]));
  expect((await r12.get("statefulsets", "db")).spec).toEqual(spec);
  const events = await r12.sandbox.api.list("/api/v1/namespaces/r12/events?fieldSelector=source=pulumi-kubearmor");
  expect(events.map(({ reason, involvedObject }) => `${reason} ${involvedObject.name}`).sort()).toEqual([
    "RestartFailed db",
    "RolledBack db",
  ]);

  expect(await r12.run()).toMatchObject({ state: "halted", idle: true });
  await r12.ask(requestResume);
  expect(outcomes(await r12.run())).toEqual({ db: "skipped rolled-back" });
  cure();
  await r12.ask(requestRetry, "r12/db");
  expect(outcomes(await r12.run())).toEqual({ db: "restarted evict" });
  const path = `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/${WEBHOOK_CONFIGURATION}`;
  expect(JSON.stringify(await r12.sandbox.api.get(path))).not.toContain("r12");
});

test("a one-pod Deployment whose new pod crashes within the soak never loses its old pod", async () => {
  const fragile = await scene("fragile", [deployment("api", { replicas: 1 }), deployment("api-gateway")]);
  const [before, { spec }] = [uids(fragile.pods("api")), await fragile.get("deployments", "api")];
  fragile.behave((pod) => isConfined(pod) && workloadOf(pod).name === "api" && { crashAfterMs: 1500 });

  const report = await fragile.run({ soak: LONG_SOAK });
  expect(outcomes(report)).toEqual({ api: "failed crashed", "api-gateway": "planned evict" });
  expect(entry(report, "api")).toMatchObject({
    rolledBack: true,
    detail: expect.stringContaining("old pod still serving"),
  });
  expect(await fragile.verdict()).toMatchObject({ outages: [], touched: [] });
  expect(uids(fragile.pods("api"))).toEqual(before);
  expect((await fragile.get("deployments", "api")).spec).toEqual(spec);

  // The exemption of api does not reach api-gateway.
  await fragile.ask(requestResume);
  expect(outcomes(await fragile.run())).toEqual({ api: "skipped rolled-back", "api-gateway": "restarted evict" });
});

test("the end of a crashed pod's log is read through the API server, and is printed but not stored", async () => {
  const noisy = await scene("noisy", [deployment("api")]);
  noisy.behave((pod) => isConfined(pod) && { crashAfterMs: 300 });
  const asked = await serveLogs(noisy.sandbox, "starting\npassword=hunter2\nopen /etc/key: permission denied\n");

  const said: string[] = [];
  const report = await noisy.run({ soak: LONG_SOAK, logTail: 2, onProgress: ({ message = "" }) => said.push(message) });
  expect(outcomes(report)).toEqual({ api: "failed crashed" });
  const crashed = /new pod (\S+)/.exec(entry(report, "api").detail)[1];
  expect(asked).toEqual([{ namespace: "noisy", pod: crashed, container: "app", previous: true }]);
  expect(said.join("\n")).toContain(
    `${crashed}, container app, ends:\npassword=hunter2\nopen /etc/key: permission denied`,
  );
  const stored = await Promise.all(["configmaps", "events"].map((kind) => noisy.sandbox.api.list(`/api/v1/${kind}`)));
  expect(JSON.stringify([report, stored])).not.toContain("hunter2");
});

test("rollbacks share one match condition, and maxFailures lets the run go on", async () => {
  const several = await scene("several", [deployment("a"), daemonSet("b"), deployment("c")]);
  several.behave((pod) => isConfined(pod) && workloadOf(pod).name !== "c" && { crashAfterMs: 0 });
  const report = await several.run({ stages: [{ name: "all" }], maxFailures: 2 });
  expect(report.state).toBe("complete");
  expect(outcomes(report)).toEqual({ a: "failed crashed", b: "failed crashed", c: "restarted evict" });
  await several.verdict();
  expect(several.pods().filter(isReady)).toHaveLength(7);
  const path = `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/${WEBHOOK_CONFIGURATION}`;
  const { matchConditions } = (await several.sandbox.api.get(path)).webhooks[0];
  const ours = matchConditions.filter(({ expression }) => expression.includes("several/"));
  expect(ours).toEqual([
    { name: "pulumi-kubearmor/rolled-back", expression: expect.stringMatching(/several\/a-.*several\/b-/) },
  ]);
});

test("the first bare successor halts the run and blames the webhook", async () => {
  const r16 = await scene(
    "r16",
    ["a", "b", "c", "d", "e"].map((name) => deployment(name)),
  );
  const onProgress = ({ done }) => done === 1 && r16.sandbox.webhook.setMode("inert", "r16");
  const report = await r16.run({ onProgress, concurrency: { workloads: 1 } });
  expect(report).toMatchObject({ state: "halted", counts: { restarted: 1, failed: 1, planned: 3 } });
  expect(report.workloads.find(({ outcome }) => outcome === "failed")).toMatchObject({
    reason: "not-injected",
    rolledBack: false,
    detail: expect.stringContaining("webhook"),
  });
  const verdict = await r16.verdict();
  expect(verdict).toMatchObject(NO_HARM);
  expect(verdict.pods.filter(({ deletedAt }) => deletedAt)).toHaveLength(3);
});

test("a pod that fails without injection too is not blamed on it, and the report says what is left", async () => {
  const broken = await scene("broken", [deployment("web")]);
  broken.behave(() => ({ crashAfterMs: 0 }));
  const report = await broken.run();
  expect(entry(report, "web")).toMatchObject({
    rolledBack: false,
    detail: expect.stringMatching(
      /injection is not the cause.*1 of 2 pods Ready; see `kubectl describe -n broken pod\/web-/,
    ),
  });
  expect((await broken.verdict()).outages).toEqual([]);
});

test("a successor lost to a node that is being drained is tried once more, and is no failure", async () => {
  const drained = await scene("drained", [deployment("web")]);
  const { sandbox } = drained;
  let unlucky;
  drained.behave((pod) => !unlucky && (unlucky = pod) && { neverReady: true });
  const proxy = await startProxy(sandbox.endpoint);
  onTestFinished(proxy.stop);
  const nodeWatches: Exchange[] = [];
  proxy.inject((exchange) => (exchange.path === "/api/v1/nodes" && nodeWatches.push(exchange), exchange.forward()));
  const running = drained.run({ ...ONE_BY_ONE, kubeconfig: proxy.kubeconfig({ token: sandbox.endpoint.token }) });
  await waitFor("the first successor", () => unlucky);
  await sandbox.nodes.cordon(unlucky.spec.nodeName);
  await waitFor("the run to hear of it", () => nodeWatches.some((it) => it.relayed().includes('"unschedulable":true')));
  sandbox.kubelets.change(unlucky, { crashAfterMs: 0 });
  const report = await running.finally(() => sandbox.nodes.cordon(unlucky.spec.nodeName, false));
  expect(report).toMatchObject({ state: "complete", counts: { restarted: 1, failed: 0 } });
  expect(entry(report, "web").notes).toEqual([expect.stringContaining(unlucky.spec.nodeName)]);
  expect((await drained.verdict()).outages).toEqual([]);
});

test("another injector's opt-out is the only trace of a rollback, and retry takes it off a Deployment", async () => {
  const mesh = await scene("mesh", [deployment("web", { replicas: 4 }), statefulSet("db", { replicas: 3 })]);
  const specs = async () => [(await mesh.get("deployments", "web")).spec, (await mesh.get("statefulsets", "db")).spec];
  const expected = await specs();
  for (const { template } of expected) template.metadata.labels["mesh/inject"] = "false";
  await mesh.sandbox.addWebhook({
    namespaces: ["mesh"],
    mutate(pod) {
      if (pod.metadata.labels["mesh/inject"] === "false") return;
      pod.spec.initContainers = [{ name: "proxy", image: "mesh/proxy:2.0", restartPolicy: "Always" }];
    },
  });
  const cure = mesh.behave((pod) => pod.spec.initContainers && { crashAfterMs: 0 });
  const policy = {
    until: { container: "proxy", image: "*:2.0" },
    injector: { optOut: { label: "mesh/inject", value: "false" } },
    stages: [{ name: "all" }],
  };
  const report = await mesh.run(policy);
  expect(report.workloads).toMatchObject(Array(2).fill({ outcome: "failed", rolledBack: true }));
  expect(await mesh.verdict()).toMatchObject({ minReady: { "mesh/web": 3, "mesh/db": 2 } });
  expect(mesh.pods().filter(isReady)).toHaveLength(7);
  expect(await specs()).toEqual(expected);

  cure();
  await mesh.ask(requestRetry, "mesh/*");
  await mesh.ask(requestResume);
  expect(outcomes(await mesh.run(policy))).toEqual({ web: "restarted surge", db: "skipped would-not-inject" });
  expect((await specs())[0].template.metadata.labels).toEqual({ app: "web" });
});

test("the preflight Job runs under Pod Security restricted, is not fooled by a crash, and is removed", async () => {
  const guarded = await scene("guarded", [deployment("web")]);
  const { api } = guarded.sandbox;
  const restricted = { "pod-security.kubernetes.io/enforce": "restricted" };
  await guarded.sandbox.apply({
    apiVersion: "v1",
    kind: "Namespace",
    metadata: { name: "strict", labels: restricted },
  });
  await guarded.sandbox.serviceAccount("strict", "default");
  const seen: any[] = [];
  const cure = guarded.sandbox.behave(
    (pod) => pod.metadata.namespace === "strict" && seen.push(pod) > 0 && { exitAfterMs: 300, exitCode: 1 },
  );
  const policy = { preflight: { namespace: "strict", image: "mirror/pause:3" } };

  await expect(guarded.run({ ...policy, soak: "10s" })).rejects.toThrow(/preflight Job failed.*pod .* exit code 1/);
  expect(seen.map((pod) => [isConfined(pod), pod.spec.containers[0].image])).toEqual([[true, "mirror/pause:3"]]);
  expect(guarded.writes()).toEqual([]);
  expect(await api.list("/apis/batch/v1/namespaces/strict/jobs")).toEqual([]);

  cure();
  expect(await guarded.run(policy)).toMatchObject({ state: "complete", counts: { restarted: 1 } });
  expect(await api.list("/apis/batch/v1/namespaces/strict/jobs")).toEqual([]);
});

test("preflight refuses to start while the webhook injects nothing", async () => {
  const inert = await scene("inert", [deployment("web")]);
  inert.sandbox.webhook.setMode("inert", "inert");
  await expect(inert.run({ preflight: true, podTimeout: "1s" })).rejects.toThrow(/nothing was restarted.*webhook/);
  expect(inert.writes()).toEqual([]);
});
