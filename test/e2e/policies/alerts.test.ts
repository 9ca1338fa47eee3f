import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { type Alert, type Missed, runRestart, watchAlerts, type WatchAlertsOptions } from "../../../sdk/index.ts";
import type { AgentFeeds } from "../../sandbox/agent-feeds.ts";
import { isReady, waitFor } from "../../sandbox/index.ts";
import { ISOLATED, MAIN, runCommand } from "../../support/command.ts";
import { startProcess } from "../../support/processes.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { podPolicy } from "../../unit/policies/fixtures.ts";
import { on, type Scene, startScene } from "./scene.ts";

let scene: Scene;
let web: any, api: any;
const CURL = { run: "/usr/bin/curl", args: "--user admin:hunter2" };

beforeAll(async () => {
  scene = await startScene();
  await scene.sandbox.deploy("shop", [
    deployment("web", { replicas: 1, ...on("aa") }),
    deployment("api", { replicas: 1, ...on("bpf") }),
    podPolicy({ process: { matchPaths: [{ path: CURL.run }] }, action: "Audit" }, "shop", "curl"),
    podPolicy({ process: { matchPaths: [{ path: "/usr/bin/apt" }] } }, "shop", "no-apt"),
  ]);
  [web, api] = ["web", "api"].map((name) => scene.sandbox.pods("shop", name)[0]);
});
afterAll(() => scene?.stop());
beforeEach(async () => {
  await waitFor("the last test's clients to go", () => ["aa", "bpf"].every((host) => scene.feeds.clients(host) === 0));
});

const subscribed = (feeds: AgentFeeds, ...hosts: string[]) =>
  waitFor("a client of each feed", () => hosts.every((host) => feeds.clients(host) === 1));

function listen(options: Partial<WatchAlertsOptions> = {}) {
  const stop = new AbortController();
  const heard = { alerts: [] as Alert[], missed: [] as Missed[] };
  const done = watchAlerts({
    kubeconfig: scene.sandbox.kubeconfig,
    signal: stop.signal,
    onAlert: (alert) => heard.alerts.push(alert),
    onMissed: (missed) => heard.missed.push(missed),
    ...options,
  });
  onTestFinished(() => (stop.abort(), done));
  return heard;
}

test("the library streams the alerts of every agent that pass its filters", async () => {
  const { alerts } = listen({ namespaces: ["sh*"], policies: ["no-*"] });
  await subscribed(scene.feeds, "aa", "bpf");
  for (const pod of [web, api]) await scene.monitor.act(pod, CURL, { run: "/usr/bin/apt", args: "update" });
  await waitFor("two alerts", () => alerts.length === 2);
  expect(alerts.map(({ workload }) => workload).sort()).toEqual(["shop/Deployment/api", "shop/Deployment/web"]);
  expect(alerts.find(({ node }) => node === "aa")).toEqual({
    ...{ time: expect.any(String), node: "aa", namespace: "shop", pod: web.metadata.name, container: "app" },
    ...{ workload: "shop/Deployment/web", policy: "no-apt", action: "Block", operation: "Process", program: "/main" },
    ...{ target: "/usr/bin/apt", resource: "/usr/bin/apt update", data: "syscall=SYS_EXECVE" },
    result: "Permission denied",
  });
});

test("it reconnects, and tells of the time that it missed and of alerts that an agent dropped", async () => {
  const { alerts, missed } = listen();
  await subscribed(scene.feeds, "aa", "bpf");
  const mend = scene.feeds.cut("aa");
  await waitFor("the loss", () => missed.length === 1 && scene.feeds.clients("aa") === 0);
  mend();
  await subscribed(scene.feeds, "aa");
  scene.monitor.throttle(web);
  await scene.monitor.act(web, CURL);
  await waitFor("the alert", () => alerts.length === 1);
  expect(missed.map(({ source, reason }) => `${source} ${reason}`)).toEqual([
    "node aa unreachable",
    "node aa reconnected",
    "node aa throttled",
  ]);
});

test("the command prints a line with no arguments, or a whole alert as one line of JSON", async () => {
  for (const json of [false, true]) {
    let output = "";
    const args = [
      "alerts",
      "--kubeconfig",
      scene.sandbox.kubeconfig,
      "--workload",
      "shop/web",
      ...(json ? ["--json"] : []),
    ];
    const running = startProcess(process.execPath, [MAIN, ...args], {
      env: ISOLATED,
      onOutput: (text) => (output += text),
    });
    await subscribed(scene.feeds, "aa", "bpf");
    for (const pod of [api, web]) await scene.monitor.act(pod, CURL);
    await waitFor("the alert", () => output.includes("curl"));
    running.child.kill("SIGINT");
    const { code, stdout } = await running.exited;
    expect(code).toBe(0);
    if (json) expect(JSON.parse(stdout)).toMatchObject({ resource: "/usr/bin/curl --user admin:hunter2" });
    else
      expect(stdout).toMatch(
        /^\S+ {2}Audit {2}curl {2}shop\/Deployment\/web \(\S+\) {2}Process \/usr\/bin\/curl {2}by \/main {2}Passed\n$/,
      );
    await waitFor("the clients to go", () => scene.feeds.clients("aa") + scene.feeds.clients("bpf") === 0);
  }
});

test("an alert reaches a syslog server whole, with its cluster, tags and severity, by the manual's pipeline", async () => {
  let received = "";
  const server = createServer((socket) => socket.on("data", (data) => (received += data)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const manual = readFileSync(new URL("../../../docs/monitoring.md", import.meta.url), "utf8");
  const pipeline = /^npx pulumi-kubearmor (alerts .*\|\s+logger .*)$/m
    .exec(manual)![1]!
    .replace(/--server \S+ --port \d+/, `--server 127.0.0.1 --port ${(server.address() as AddressInfo).port}`);
  const env = { ...ISOLATED, PATH: process.env.PATH, KUBECONFIG: scene.sandbox.kubeconfig };
  const running = startProcess("sh", ["-c", `"$0" "$1" ${pipeline}`, process.execPath, MAIN], { env });
  onTestFinished(async () => void (await running.kill()));
  await subscribed(scene.feeds, "aa", "bpf");

  const resource = `/usr/bin/curl ${"long ".repeat(1000)}`;
  const rating = { ClusterName: "production", Tags: "MITRE,T1105", Severity: "7" };
  scene.feeds.send("Alert", { HostName: "aa", Operation: "Process", Resource: resource, ...rating });
  await waitFor("the alert", () => received.endsWith("}"));
  expect(JSON.parse(received.slice(received.indexOf("{")))).toMatchObject({
    ...{ cluster: "production", tags: ["MITRE", "T1105"], severity: 7, node: "aa", resource },
  });
});

test("a user who may not forward ports is told so", async () => {
  const { kubeconfig } = await scene.sandbox.user("reader", [
    { apiGroups: [""], resources: ["pods"], verbs: ["list", "watch"] },
  ]);
  const { code, stderr } = await runCommand("alerts", "--kubeconfig", kubeconfig);
  expect([code, stderr]).toEqual([
    2,
    expect.stringMatching(/error: No alerts can be heard.*pods\/portforward in kubearmor/),
  ]);
});

test("a restart that fails quotes what its new pod was denied, and stores none of it", async () => {
  const { sandbox, feeds, monitor } = scene;
  await sandbox.deploy("shop", [deployment("job", on("bpf"))]);
  const old = sandbox.pods("shop", "job").map(({ metadata }) => metadata.uid);
  const messages: (string | undefined)[] = [];
  const run = runRestart({
    ...{ kubeconfig: sandbox.kubeconfig, triggers: [1], selector: { matchLabels: { app: "job" } } },
    ...{ soak: "1h", bake: "0s", preflight: false, onProgress: ({ message }) => messages.push(message) },
  });
  const pod = await waitFor("a new pod", () =>
    sandbox.pods("shop", "job").find((each) => !old.includes(each.metadata.uid) && isReady(each)),
  );
  await waitFor("the run to listen", () => feeds.clients("bpf") + feeds.clients("bpf", "Log") === 2);
  monitor.denyMount(pod);
  await monitor.act(pod, { run: "/usr/bin/apt", args: "--token hunter2" });
  // Only what has arrived is quoted, and nothing shows when the run has heard.
  await sleep(1000);
  await sandbox.kubelets.change(pod, { crashAfterMs: 500, crashes: 1 });

  const report = await run;
  const quotation = messages.find((message) => message?.includes("was denied"));
  expect(quotation).toMatch(/File \/mnt by \/bin\/mount \(no policy: the base profile/);
  expect(quotation).toMatch(/Process \/usr\/bin\/apt by \/main \(policy no-apt\), 1 time/);
  expect(messages.join()).not.toContain("hunter2");
  const records = await sandbox.api.list("/api/v1/namespaces/kube-system/configmaps");
  expect([report.state, JSON.stringify([report, records]).includes("/usr/bin/apt")]).toEqual(["halted", false]);
});

test("a relay is used in place of the agents, unless it dials them otherwise than they listen", async () => {
  const relay = (args: string[]) =>
    barePod("relay", { labels: { "kubearmor-app": "kubearmor-relay" }, container: { args } });
  const sources = async () => {
    const { promise, resolve } = Promise.withResolvers<string[]>();
    listen({ onListening: resolve });
    return promise;
  };
  await scene.sandbox.deploy("upgraded", [relay(["--gRPCPort=32767", "--tlsEnabled=true"])]);
  expect(await sources()).toEqual(["node aa", "node bpf"]);

  await scene.sandbox.api.delete("/api/v1/namespaces/upgraded/pods/relay?gracePeriodSeconds=0");
  await scene.sandbox.deploy("kubearmor", [relay(["--gRPCPort=32767"])]);
  onTestFinished(() => scene.sandbox.api.delete("/api/v1/namespaces/kubearmor/pods/relay?gracePeriodSeconds=0"));
  expect(await sources()).toEqual(["the relay"]);
});
