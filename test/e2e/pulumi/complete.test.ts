// The row "complete" of "When `pulumi up` restarts pods", through the real CLI.
import { once } from "node:events";
import { copyFileSync, readFileSync } from "node:fs";
import http from "node:http";
import path from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { podPath, startSandbox, waitFor } from "../../sandbox/index.ts";
import { FULL } from "../../support/long.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { createStack } from "../../support/pulumi.ts";
import { story } from "../../support/story.ts";
import { deployment } from "../../support/workloads.ts";
import { failing, outcomes, restartingNothing, restartProgram, succeeding, watched } from "./support.ts";

const RECORDS = "/api/v1/configmaps?labelSelector=pulumi-kubearmor/run-record";
const SECRETS = ["header-credential", "path-credential", "query-credential", "trigger-credential"];

let sandbox, stack, gate;
let injected: string | undefined = "v1";
let printed = "";
const gateRequests: string[] = [];
const policy: any = { until: { label: "proxy", value: "v1" }, namespaces: ["shop"], soak: "0s", preflight: false };

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 2 });
  await sandbox.deploy("shop", [deployment("web"), deployment("cart")]);
  await sandbox.deploy("blog", [deployment("posts")]);
  await sandbox.addWebhook({ mutate: (pod) => void (pod.metadata.labels.proxy = injected) });
  gate = http.createServer((request, response) => {
    // It refuses once, so that a closed gate gets to be described.
    response.statusCode = gateRequests.push(`${request.url} ${request.headers.authorization}`) === 1 ? 503 : 200;
    response.end();
  });
  await once(gate.listen(0, "127.0.0.1"), "listening");
  policy.kubeconfig = readFileSync(sandbox.kubeconfig, "utf8");
  stack = await createStack({ onOutput: (text) => (printed += text) });
  change({});
});
afterAll(async () => {
  gate?.close();
  await sandbox?.stop();
});

function change(fields) {
  const url = `http://127.0.0.1:${gate.address().port}/path-credential?key=query-credential`;
  const secrets = `triggers: [pulumi.secret("trigger-credential")],
    gates: [{ http: { url: pulumi.secret("${url}"), headers: { Authorization: "header-credential" } } }]`;
  stack.setProgram(restartProgram(Object.assign(policy, fields), secrets));
}

const up = (...flags) => watched(sandbox, ["shop", "blog"], () => succeeding(stack.up(...flags)));

const test = story();

test("a wrong or misspelt argument fails the preview, naming the field", async () => {
  stack.setProgram(restartProgram({ ...policy, soak: 30, statefulsets: "restart" }));
  const output = await failing(stack.preview());
  expect(output).toMatch(/soak: expected a duration[^]*statefulsets: no such field/);
  expect(output).not.toMatch(/^\s+at /m);
  change({});
});

test("the first `up` runs, and no credential reaches the log, the outputs, the state or the record", async () => {
  await succeeding(stack.preview("--diff"));
  expect((await up("--diff")).touched.sort()).toEqual(["shop/cart", "shop/web"]);

  expect(gateRequests).toContain("/path-credential?key=query-credential header-credential");
  const { report } = await stack.outputs();
  expect(outcomes(report)).toEqual({ web: "restarted", cart: "restarted" });
  const records = await sandbox.api.list(RECORDS);
  expect(JSON.stringify(records)).toContain("test/test/fleet");
  const events = await sandbox.api.list("/api/v1/events");
  const visible = { printed, state: await stack.state(), records, events };
  for (const [where, what] of Object.entries(visible)) {
    expect([where, [...SECRETS, sandbox.endpoint.token].filter((it) => JSON.stringify(what).includes(it))]).toEqual([
      where,
      [],
    ]);
  }
});

test("drift is acted on only after a refresh, and only if `onDrift` says so", async () => {
  injected = undefined;
  await sandbox.api.delete(podPath(sandbox.pods("shop", "web")[0]));
  await waitFor("a pod to slip past", () => sandbox.pods("shop", "web").some((pod) => !pod.metadata.labels.proxy));
  await sandbox.settled("shop");
  injected = "v1";

  // With drift waiting, any run at all would show: so this also tests new credentials and a new pace.
  const kubeconfig = path.join(temporaryDirectory("credentials"), "kubeconfig");
  copyFileSync((await sandbox.user("rotated")).kubeconfig, kubeconfig);
  change({ kubeconfig, delay: "10ms", concurrency: { workloads: 1 }, onDrift: "restart" });
  expect(await restartingNothing(sandbox, "shop", () => stack.up())).toMatch(/1 updated/);
  expect(outcomes((await stack.outputs()).report)).toEqual({ web: "restarted", cart: "restarted" });

  change({ onDrift: "warn" });
  const warned = await restartingNothing(sandbox, "shop", () => stack.up("--refresh"));
  expect(warned).toMatch(/warning: Drift: 1 workload.*\n.*shop\/Deployment\/web/);

  expect(await failing(stack.refresh("--expect-no-changes"))).toContain("Drift: 1 workload");

  change({ onDrift: "restart" });
  const { touched, verdict, output } = await up("--refresh");
  expect(touched).toEqual(["shop/web"]);
  // The refresh still has the old arguments, so what it says must hold for a program that has just set `onDrift`.
  expect(output).toContain('An update restarts them if its program has onDrift: "restart"');
  expect(output).not.toMatch(/set onDrift/i);
  expect(verdict.pods.filter((pod) => pod.deletedAt)).toHaveLength(1);
  await succeeding(stack.refresh("--expect-no-changes"));
  const state = JSON.stringify(await stack.state());
  expect(SECRETS.filter((secret) => (state + printed).includes(secret))).toEqual([]);
});

test("a wider scope, or another `until`, starts a run", async () => {
  change({ namespaces: ["shop", "blog"] });
  expect((await up()).touched).toEqual(["blog/posts"]);

  injected = "v2";
  change({ until: { label: "proxy", value: "v2" } });
  expect((await up()).touched.sort()).toEqual(["blog/posts", "shop/cart", "shop/web"]);
});

test("a kubeconfig that comes to mean another cluster is refused, and nothing there is touched", async () => {
  const other = await startSandbox({ nodes: 1 });
  try {
    await other.deploy("shop", [deployment("web")]);
    copyFileSync(other.kubeconfig, policy.kubeconfig);
    const { output, touched } = await watched(other, "shop", () => failing(stack.up()));

    expect(output).toMatch(/leads to another cluster[^]*pulumi up --replace 'urn:pulumi:test::test::.*::fleet'/);
    expect(touched).toEqual([]);
    expect(await other.api.list(RECORDS)).toEqual([]);
  } finally {
    copyFileSync(sandbox.kubeconfig, policy.kubeconfig);
    await other.stop();
  }
});

test("a renamed stack keeps its run, and `destroy` removes the record and restarts nothing", async () => {
  await succeeding(stack.run("stack", "rename", "renamed"));
  stack.env.PULUMI_STACK = "renamed";
  const preview = await succeeding(stack.preview("--expect-no-changes"));
  expect(preview).toContain("Nothing will be restarted: the last run is complete.");

  await restartingNothing(sandbox, "shop", () => stack.destroy());
  expect(await sandbox.api.list(RECORDS)).toEqual([]);
});

test.runIf(FULL)("the `--replace` that a refusal suggests starts afresh on the other cluster", async () => {
  const kubeconfig = path.join(temporaryDirectory("moving"), "kubeconfig");
  copyFileSync(sandbox.kubeconfig, kubeconfig);
  const program = restartProgram({ triggers: [1], namespaces: ["moved"], soak: "0s", preflight: false });
  const moving = await createStack({ kubeconfig, stack: "moving", program });
  await succeeding(moving.up());
  const other = await startSandbox({ nodes: 1 });
  try {
    await other.deploy("moved", [deployment("web")]);
    copyFileSync(other.kubeconfig, kubeconfig);
    const urn = /--replace '(.*)'/.exec(await failing(moving.preview()))![1]!;

    const { output, touched } = await watched(other, "moved", () => succeeding(moving.up("--replace", urn)));

    expect(output).toContain("was left behind");
    expect(touched).toEqual(["moved/web"]);
    expect(await other.api.list(RECORDS)).toHaveLength(1);
  } finally {
    await other.stop();
  }
});
