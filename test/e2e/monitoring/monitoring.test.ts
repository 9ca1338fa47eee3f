// One install with `monitoring`, under a real Prometheus, as one thing after another goes wrong.
import { afterAll, beforeAll, expect } from "vitest";
import { coverage, runRestart } from "../../../sdk/index.ts";
import { encode } from "../../../sdk/kubearmor/suspensions.ts";
import { selfSignedFor } from "../../sandbox/certificate.ts";
import { type Sandbox, startSandbox, waitFor } from "../../sandbox/index.ts";
import { writeCertificate } from "../../support/controller.ts";
import { FULL } from "../../support/long.ts";
import { createStack, ENFORCE_PACK, type Stack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { podPolicy } from "../../unit/policies/fixtures.ts";
import { fails, program, succeeds } from "../install/support.ts";
import { type Listener, OPERATOR_CRDS, runMonitors, startPrometheus } from "./prometheus.ts";

const TAINT = "example.com/kubearmor";
const ARGS = {
  verify: "off",
  logTls: false,
  agent: { startupTaint: TAINT },
  controller: { replicas: 1 },
  monitoring: { labels: { release: "watch" }, interval: "1s" },
};
const ROLE = "/apis/rbac.authorization.k8s.io/v1/clusterroles/kubearmor-monitor";
const ONE = { replicas: 1 };

let sandbox: Sandbox;
let stack: Stack;
let listeners: Listener[];
let prometheus: Awaited<ReturnType<typeof startPrometheus>>;
let panels: Record<string, string>;
const fired = new Set<string>();

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: [{ name: "aa" }] });
  listeners = runMonitors(sandbox);
  await sandbox.deploy("shop", deployment("old", ONE));
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program(ARGS) });
});
afterAll(async () => {
  await prometheus?.stop();
  await sandbox?.stop();
});

const firing = async () => (await prometheus.firing()).map(({ labels }) => labels.alertname);
const panel = async (title: string) => (await prometheus.query(panels[title]!)).map(({ value }) => Number(value[1]));
const listenerOf = (name: string) => listeners.find(({ context }) => context.container.name === name)!;
const remove = (name: string) => sandbox.api.delete(`/apis/apps/v1/namespaces/kubearmor/deployments/${name}`);

/** Resolves with the alerts, which must be silent before the fault. */
async function raises(names: string[], fault: () => unknown) {
  const wanted = names.map((name) => `KubeArmor${name}`);
  expect((await firing()).filter((name) => wanted.includes(name))).toEqual([]);
  await fault();
  const alerts = [];
  for (const name of wanted) {
    const find = async () => (await prometheus.firing()).find(({ labels }) => labels.alertname === name);
    alerts.push(await waitFor(name, find, 60_000));
    fired.add(name);
  }
  return alerts.map(({ annotations }) => annotations.description);
}

const test = story();

test.runIf(FULL)("without the operator's CRDs, an update stops before it has made anything", async () => {
  expect(await fails(stack.up())).toMatch(/no CRD for PodMonitor or PrometheusRule.*monitoring\.rules to false/);
  expect(await sandbox.api.find("/api/v1/namespaces/kubearmor")).toBeUndefined();
});

test("a healthy install counts as coverage does, and raises no alert for pods that are older than itself", async () => {
  await sandbox.apply(OPERATOR_CRDS);
  await succeeds(stack.up());
  prometheus = await startPrometheus(sandbox, listeners, "release=watch");
  const [{ data }] = await sandbox.api.list("/api/v1/configmaps?labelSelector=release=watch,grafana_dashboard=1");
  const filledIn = data["kubearmor.json"].replaceAll("$cluster", ".*").replaceAll("$__rate_interval", "5m");
  panels = Object.fromEntries(JSON.parse(filledIn).panels.map(({ title, targets }) => [title, targets[0].expr]));

  const noApt = podPolicy({ process: { matchPaths: [{ path: "/usr/bin/apt" }] } }, "shop", "no-apt");
  await sandbox.deploy("shop", [deployment("web", { replicas: 2 }), noApt]);
  await waitFor("the policy to count", async () => (await panel("Workloads blocking"))[0] === 0.5);
  const levels = await prometheus.query('kubearmor_workloads{namespace="shop"}');
  expect(Object.fromEntries(levels.map(({ metric, value }) => [metric.level, Number(value[1])]))).toEqual(
    (await coverage({ kubeconfig: sandbox.kubeconfig })).summary.levels,
  );
  await expect.poll(firing, { timeout: 30_000 }).toEqual([]);
  for (const title of ["Injection off", "Pods that started unconfined", "Suspended policies", "Halted changes"]) {
    expect(await panel(title), title).toEqual([0]);
  }
});

test.runIf(FULL)("the next update has nothing to do, and the policy pack nothing against it", async () => {
  await succeeds(stack.up("--expect-no-changes", "--policy-pack", ENFORCE_PACK));
});

test("promtool accepts the rules, and the metrics of both programs", async () => {
  const checks = [await prometheus.shell("promtool check rules rules.json")];
  for (const { port } of listeners) {
    const METRICS = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    checks.push(await prometheus.shell('printf %s "$METRICS" | promtool check metrics', { METRICS }));
  }
  expect(checks).toMatchObject([{ code: 0 }, { code: 0, output: "" }, { code: 0, output: "" }]);
});

test("a suspension, a halted restart, a lost profile and a stranded node each raise their alert", async () => {
  sandbox.behave(({ metadata }) => metadata.labels?.app === "lost" && { losesProfile: true });
  const descriptions = await raises(["PolicySuspended", "ChangeHalted", "ProtectionLost", "NodeStranded"], async () => {
    await Promise.all([
      sandbox.deploy("shop", deployment("lost", ONE)),
      sandbox.deploy("jobs", deployment("fragile", ONE)),
    ]);
    await sandbox.nodes.add({ name: "bare", enforcer: "none", taints: [{ key: TAINT, effect: "NoSchedule" }] });
    const suspension = encode({ policy: "shop/no-curl", by: "admin", at: "noon", originals: [], reliesOn: [] });
    await sandbox.api.post("/api/v1/namespaces/kube-system/configmaps", suspension);
    sandbox.behave(({ metadata }) => metadata.labels?.app === "fragile" && { crashAfterMs: 0 });
    const restart = { name: "rotation", triggers: [1], namespaces: ["jobs"] };
    await runRestart({ ...restart, kubeconfig: sandbox.kubeconfig, preflight: false, soak: "1s", podTimeout: "2s" });
  });
  expect(descriptions.join("\n")).toMatch(/^shop\/no-curl .*\nThe restart rotation is halted.*\n1 pods in shop .*\n1 /);
});

test("coverage names the suspension too", async () => {
  expect(await coverage({ kubeconfig: sandbox.kubeconfig })).toMatchObject({
    suspensions: [{ policy: "shop/no-curl", by: "admin", at: "noon" }],
    notes: expect.arrayContaining([expect.stringContaining("shop/no-curl was suspended by admin")]),
  });
});

test("a policy that does not reach the kernel raises its alert", async ({ afterStep }) => {
  const { child } = sandbox.nodes.get("aa")!.sidecar!;
  afterStep(() => child.kill("SIGCONT"));
  await expect.poll(firing, { timeout: 30_000 }).not.toContain("KubeArmorPolicyNotInForce");
  const [description] = await raises(["PolicyNotInForce"], () => {
    child.kill("SIGSTOP");
    return sandbox.deploy("shop", podPolicy({ process: { matchPaths: [{ path: "/bin/nc" }] } }, "shop", "no-nc"));
  });
  expect(description).toContain("in shop fall short: awaited");
});

test("an expired certificate raises its alert, and so does the pod that then starts unconfined", async () => {
  const { context } = listenerOf("manager");
  await raises(["CertificateExpiring"], async () => {
    const expired = await selfSignedFor({ from: 0, to: Date.now() - 1000 }, "webhook");
    writeCertificate((await context.mount()).remap("/certificate"), expired);
  });
  // The API server would go on using the connection that it has.
  sandbox.webhook.setMode("down");
  const [description] = await raises(["PodsStartedUnconfined"], () => sandbox.deploy("shop", deployment("late", ONE)));
  expect(description).toContain("1 pods in shop");
});

test("each query of the dashboard returns data", async () => {
  const empty = [];
  for (const title of Object.keys(panels)) if ((await panel(title)).length === 0) empty.push(title);
  expect(empty).toEqual([]);
  expect([await panel("Suspended policies"), await panel("Halted changes")]).toEqual([[1], [1]]);
});

test("the loss of the controller and of an agent raise their alerts", async () => {
  await raises(["ControllerDown", "InjectionOff"], () => remove("kubearmor-controller"));
  expect(await raises(["AgentDown"], () => sandbox.agents.break("aa"))).toEqual([expect.stringContaining("at aa.")]);
});

test("what the monitor may not read is unknown and raises an alert, while the rest is still counted", async () => {
  const { rules } = await sandbox.api.get(ROLE);
  expect(new Set(rules.flatMap(({ verbs }) => verbs))).toEqual(new Set(["list"]));
  const others = rules.filter(({ apiGroups }) => !apiGroups.includes("security.kubearmor.com"));
  const [description] = await raises(["StateUnknown"], () => sandbox.api.patch(ROLE, { rules: others }));
  expect(description).toContain("on coverage");
  for (const title of ["Workloads blocking", "Injection off", "Pods that started unconfined", "Agents down"]) {
    expect(await panel(title), title).toEqual([]);
  }
  expect(await panel("Suspended policies")).toEqual([1]);
});

test("the loss of the monitor raises an alert, which is the last that had not fired", async () => {
  await raises(["MonitorDown"], () => remove("kubearmor-monitor"));
  expect(await panel("Suspended policies")).toEqual([]);
  expect([...fired].sort()).toEqual(prometheus.rules.map(({ alert }) => alert).sort());
});

test.runIf(FULL)("a destroy takes the monitor's rights away too", async () => {
  await succeeds(stack.destroy());
  expect(await sandbox.api.find(ROLE)).toBeUndefined();
});
