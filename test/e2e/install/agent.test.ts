import { generateKeyPairSync } from "node:crypto";
import { afterAll, beforeAll, expect } from "vitest";
import { watchAlerts, type Alert, type WatchAlertsOptions } from "../../../sdk/index.ts";
import { AgentFeeds } from "../../sandbox/agent-feeds.ts";
import { AgentMonitor } from "../../sandbox/agent-monitor.ts";
import { podPath } from "../../sandbox/api.ts";
import { startSandbox, waitFor, type Sandbox } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { createStack, type Stack } from "../../support/pulumi.ts";
import { story, type StepContext } from "../../support/story.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { NO_APT, podPolicy } from "../../unit/policies/fixtures.ts";
import { on } from "../policies/scene.ts";
import { AGENTS, fails, QUICK, succeeds } from "./support.ts";

const program = (args: object, more = "") => `
  import { Agent, SecurityPolicy } from "pulumi-kubearmor";
  const agent = new Agent("armor", ${JSON.stringify({ maxUnavailable: 3, rollout: QUICK, verify: "off", ...args })});
  export const { enforcers } = agent;
  ${more}
`;

const TRIED = { ...podPolicy(NO_APT, "shop", "no-apt"), rollout: { trial: "200ms", bake: "0s" } };
const LISTENER = [
  { apiGroups: [""], resources: ["pods"], verbs: ["list", "watch"] },
  { apiGroups: [""], resources: ["pods/portforward"], verbs: ["get", "create"] },
];

let sandbox: Sandbox;
let stack: Stack;
let feeds: AgentFeeds;
let monitor: AgentMonitor;

beforeAll(async () => {
  sandbox = await startSandbox({
    nodes: [{ name: "real" }, { name: "kind", tunables: false }, { name: "bpf", enforcer: "bpf" }],
  });
  feeds = await new AgentFeeds(sandbox).start();
  monitor = new AgentMonitor(sandbox, feeds);
  await sandbox.deploy("shop", [deployment("web", { replicas: 1, ...on("bpf") })]);
  stack = await createStack({ kubeconfig: sandbox.kubeconfig, program: program({ logTls: false }) });
});
afterAll(async () => {
  await feeds?.stop();
  await sandbox?.stop();
});

const test = story();

/** Listens until the step ends. The returned function has the shop run apt until that is heard. */
function listen({ afterStep }: StepContext, options: Partial<WatchAlertsOptions> = {}) {
  const [alerts, stop] = [[] as Alert[], new AbortController()];
  const onAlert = (alert: Alert) => alerts.push(alert);
  const done = watchAlerts({ kubeconfig: sandbox.kubeconfig, signal: stop.signal, onAlert, ...options });
  afterStep(() => (stop.abort(), done));
  return async () => {
    alerts.length = 0;
    const denial = await waitFor("a denial", async () => {
      await monitor.act(sandbox.pods("shop", "web")[0], { run: "/usr/bin/apt" });
      return alerts.find(({ target }) => target === "/usr/bin/apt");
    });
    expect(denial).toMatchObject({ action: "Block", node: "bpf" });
  };
}

test("a node that could load no profile is not labelled apparmor, and a warning says why", async () => {
  expect(await succeeds(stack.up())).toMatch(/No pod is confined on kind\. .*lacks tunables\/global/);
  expect((await stack.outputs()).enforcers).toEqual({ real: "apparmor", kind: "none", bpf: "bpf" });
});

test("a tlsSecret whose key the agent cannot read is refused before any agent rolls", async () => {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const key = privateKey.export({ type: "pkcs8", format: "pem" }).toString();
  const stringData = { "tls.crt": "", "tls.key": key };
  await sandbox.apply({ apiVersion: "v1", kind: "Secret", metadata: { name: "ca" }, stringData }, "kubearmor");
  const { metadata } = await sandbox.api.get(AGENTS);

  stack.setProgram(program({ tlsSecret: "ca", readyTimeout: "1s" }));
  const output = await fails(stack.up());
  expect(output).toMatch(/tlsSecret: the Secret kubearmor\/ca .*PKCS#1.*No agent was changed/);
  expect(output).not.toContain(key.split("\n")[1]);
  expect((await sandbox.api.get(AGENTS)).metadata).toMatchObject({
    uid: metadata.uid,
    generation: metadata.generation,
  });
});

test("by default the feeds have TLS, and a trial in the same update hears an agent whose certificate has expired", async (context) => {
  // The agents already run without TLS, and a listener follows them through the change.
  const fromBefore = listen(context);
  feeds.startedAt.set("bpf", new Date("2020-01-01"));
  const policy = `new SecurityPolicy("no-apt", ${JSON.stringify(TRIED)}, { dependsOn: agent });`;
  stack.setProgram(program({ relay: { enabled: true } }, policy));
  const output = await succeeds(stack.up());
  expect(output).toContain("The trial is clean.");
  expect(output).toContain("This update closes the log feeds");
  expect(output + JSON.stringify(await stack.state())).not.toContain("PRIVATE KEY");
  await fromBefore();
});

for (const [source, direct, host] of [
  ["each agent", true, "bpf"],
  ["the relay", false, "relay"],
] as const) {
  test(`${source} is heard with the client's certificate, which is all that a listener must read`, async (context) => {
    const denied = await sandbox.user(`stranger-${host}`, LISTENER);
    const options = { direct, signal: new AbortController().signal, onAlert() {} };
    await expect(watchAlerts({ ...options, kubeconfig: denied.kubeconfig })).rejects.toThrow(
      "it asks for a client certificate; grant this user get on the Secret kubearmor/kubearmor-log-certificates",
    );

    const { kubeconfig } = await sandbox.user(`listener-${host}`, [
      ...LISTENER,
      { apiGroups: [""], resources: ["secrets"], resourceNames: ["kubearmor-log-certificates"], verbs: ["get"] },
    ]);
    await listen(context, { kubeconfig, direct })();
    expect(feeds.clients(host)).toBeGreaterThan(0);
  });
}

test("on a full node the agent preempts nothing, and takes the first room before a workload that came earlier", async () => {
  const priority = { apiVersion: "scheduling.k8s.io/v1", kind: "PriorityClass", value: 1_000_000 };
  await sandbox.apply({ ...priority, metadata: { name: "urgent" }, preemptionPolicy: "Never" });
  await sandbox.apply(
    [
      barePod("running", { pod: { nodeName: "full" } }),
      barePod("waiting", { pod: { ...on("full").pod, priorityClassName: "urgent" } }),
    ],
    "crowd",
  );
  await sandbox.nodes.add({ name: "full", maxPods: 1 });
  const { metadata } = await waitFor("the scheduler to pass the agent by", () =>
    sandbox
      .pods("kubearmor", "kubearmor")
      .find(({ status }) => status.conditions?.some(({ reason }: any) => reason === "Unschedulable")),
  );
  const agent = () => sandbox.api.get(podPath({ metadata }));
  const inCrowd = (name: string) => podPath({ metadata: { namespace: "crowd", name } });
  expect((await agent()).status.conditions[0].message).toMatch(/Too many pods.*preemptionPolicy=Never/);
  expect((await sandbox.api.get(inCrowd("running"))).metadata.deletionTimestamp).toBeUndefined();

  await sandbox.controlPlane.withoutScheduler(() => sandbox.api.delete(`${inCrowd("running")}?gracePeriodSeconds=0`));
  const onNode = () => sandbox.api.list("/api/v1/pods?fieldSelector=spec.nodeName=full");
  const [first] = await waitFor("a pod on the node", async () => {
    const pods = await onNode();
    return pods.length > 0 && pods;
  });
  expect(first.metadata.uid).toBe(metadata.uid);
  await sandbox.api.delete(inCrowd("waiting"));
});

test.runIf(FULL)("a class that the program names takes the place of ours", async () => {
  stack.setProgram(program({ priorityClassName: "urgent", readyTimeout: "1m" }));
  await succeeds(stack.up());
  expect(sandbox.pods("kubearmor", "kubearmor").map(({ spec }) => spec.priority)).toEqual(Array(4).fill(1_000_000));
  expect(await sandbox.api.find("/apis/scheduling.k8s.io/v1/priorityclasses/kubearmor-agent")).toBeUndefined();
});
