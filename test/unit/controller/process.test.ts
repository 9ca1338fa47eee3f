/** The built bundle, run as its pod runs it. */
import { execFileSync } from "node:child_process";
import https from "node:https";
import tls from "node:tls";
import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { controllerBundle } from "../../../sdk/kubearmor/controller/bundle.ts";
import { LARGEST_REVIEW } from "../../../sdk/kubearmor/controller/webhook-server.ts";
import { selfSigned } from "../../sandbox/certificate.ts";
import { aBinding, anAgent, aNode, aPod, aReview, mockApi } from "../../support/controller.ts";
import { spawnController, startController, writeCertificate } from "../../support/controller.ts";
import { waitFor } from "../../support/wait.ts";
import { aLocalProfile } from "../../support/profile-name.ts";

const ANNOTATED = {
  op: "add",
  path: "/metadata/annotations",
  value: { "container.apparmor.security.beta.kubernetes.io/app": aLocalProfile("shop_web_app") },
};

async function oneNode() {
  const api = await mockApi({ nodes: [aNode("a", "apparmor")], pods: [anAgent("a")] });
  onTestFinished(api.stop);
  return api;
}

async function started(...args: string[]) {
  const api = await oneNode();
  const controller = await startController(api, args);
  onTestFinished(async () => void (await controller.kill()));
  await controller.ready();
  return { api, ...controller };
}

describe("the bundle", () => {
  test("fits the annotation of a client-side apply, and so a ConfigMap, with the licences of what it holds", () => {
    expect(Buffer.byteLength(JSON.stringify(controllerBundle()))).toBeLessThan(200 * 1024);
    expect(controllerBundle()).toMatch(/\/\*! zod [\d.]+\s+MIT License/);
  });

  test("is the same each time that it is built, so that no update rolls the controller for nothing", () => {
    const first = controllerBundle();
    execFileSync(process.execPath, ["scripts/bundle-controller.js"]);
    expect(controllerBundle() === first).toBe(true);
    expect(first).not.toContain(process.cwd());
  });
});

test("is alive but not Ready, and changes nothing, until it knows the nodes", async () => {
  const api = await oneNode();
  const release = Promise.withResolvers();
  api.held = release.promise;
  const controller = await startController(api);
  onTestFinished(async () => void (await controller.kill()));
  expect((await controller.health("/healthz")).status).toBe(200);
  expect((await controller.health("/readyz")).status).toBe(503);
  expect(await controller.review(aPod())).toEqual({ uid: "the-uid", allowed: true, patch: [] });

  release.resolve(undefined);
  await controller.ready();
  expect((await controller.review(aPod())).patch).toContainEqual(ANNOTATED);
});

test("asks the API server nothing when a pod is created, on either path, and follows the nodes", async () => {
  const { api, review } = await started();
  api.requests.length = 0;
  for (const path of ["/inject?timeout=5s", "/mutate-pods?timeout=5s"]) {
    expect((await review(aPod(), { path })).patch).toContainEqual(ANNOTATED);
  }
  api.emit("nodes", "ADDED", aNode("b", "bpf"));
  await waitFor("the mixed cluster to get nothing", async () => (await review(aPod())).patch.length === 0);
  api.emit("nodes", "DELETED", aNode("b", "bpf"));
  await waitFor("injection to be back", async () => (await review(aPod())).patch.length > 0);
  expect(api.requests).toEqual([]);
});

test("annotates a Binding, and lets it go unchanged when its pod cannot be read in time", async () => {
  const { api, review } = await started();
  api.named.set("web-1", aPod()).set("web-2", new Promise(() => {}));
  expect((await review(aBinding("web-1", "a"))).patch).toEqual([ANNOTATED]);
  expect(await review(aBinding("web-2", "a"))).toMatchObject({ allowed: true, patch: [] });
});

test("refuses what is no review, admits a review that it cannot read, and serves on", async () => {
  const { send, review, port, certificate, health, output } = await started();
  const statusOf = async (...args: Parameters<typeof send>) => (await send(...args)).status;
  for (const body of ["", "{", "null", "[]", '{"request":null}', '{"request":{"uid":1}}', Buffer.from([255, 0])]) {
    expect(await statusOf(body)).toBe(400);
  }
  expect(await statusOf("", { method: "GET" })).toBe(405);
  expect(await statusOf("{}", { path: "/elsewhere" })).toBe(404);
  expect(await statusOf(JSON.stringify(aReview(aPod({ padding: "x".repeat(LARGEST_REVIEW) }))))).toBe(413);
  expect(await review({ spec: { containers: "hunter2" } })).toEqual({ uid: "the-uid", allowed: true, patch: [] });

  const socket = tls.connect({ host: "127.0.0.1", port, ca: certificate.cert });
  socket.resume().end("POST /inject HTTP/1.1\r\nhost: a\r\ncontent-length: 100\r\n\r\n{");
  await once(socket, "close");

  const large = aPod({ containers: [{ name: "app", env: [{ name: "A", value: "é".repeat(2 ** 20) }] }] });
  expect((await review(large)).patch).toContainEqual(ANNOTATED);
  expect(output()).not.toContain("hunter2");
  expect(await (await health("/metrics")).text()).toContain('refused_requests_total{code="400"} 7\n');
});

test("counts decisions by outcome, with their latency, and the nodes by state", async () => {
  const { review, health } = await started();
  await Promise.all([review(aPod()), review(aPod()), review(aPod({ os: { name: "windows" } }))]);
  await review(aBinding("web-1", "unknown"));
  const lines = (await (await health("/metrics")).text()).split("\n");
  expect(lines).toEqual(
    expect.arrayContaining([
      'kubearmor_controller_decisions_total{kind="Pod",outcome="injected"} 2',
      'kubearmor_controller_decisions_total{kind="Pod",outcome="left-alone"} 1',
      'kubearmor_controller_decisions_total{kind="Binding",outcome="no-apparmor"} 1',
      "# TYPE kubearmor_controller_review_duration_seconds histogram",
      'kubearmor_controller_review_duration_seconds_bucket{le="+Inf",kind="Pod"} 3',
      'kubearmor_controller_review_duration_seconds_count{kind="Pod"} 3',
      'kubearmor_controller_nodes{state="loads"} 1',
      "kubearmor_controller_ready 1",
    ]),
  );
  for (const line of lines) expect(line).toMatch(/^(# (HELP|TYPE) \w+ .+|\w+(\{.+\})? [\d.e-]+|)$/);
});

test("serves a renewed certificate, and keeps the old one while the files do not match", async () => {
  const { folder, certificate, review, output } = await started();
  const renewed = await selfSigned("127.0.0.1");
  writeCertificate(folder, { cert: renewed.cert, key: certificate.key });
  await waitFor("the complaint", () => output().includes("keeping the old certificate"));
  expect((await review(aPod(), { agent: false })).allowed).toBe(true);

  writeCertificate(folder, renewed);
  await waitFor("the renewal", () => output().includes("serving a renewed certificate"));
  expect((await review(aPod(), { agent: false, ca: renewed.cert })).allowed).toBe(true);
  expect(output()).not.toContain("PRIVATE KEY");
});

describe("on SIGTERM", () => {
  test("turns unready, and goes on injecting while it sends callers elsewhere", async () => {
    const { child, health, send } = await started("--drain-seconds=300");
    const agent = new https.Agent({ keepAlive: true });
    const call = () => send(JSON.stringify(aReview(aPod())), { agent });
    expect((await call()).headers.connection).toBe("keep-alive");
    child.kill("SIGTERM");
    await waitFor("it to turn unready", async () => (await health("/readyz")).status === 503);
    const { headers, body } = await call();
    expect([headers.connection, JSON.parse(body).response.patchType]).toEqual(["close", "JSONPatch"]);
  });

  test("answers what is in flight, and then exits with 0", async () => {
    const { api, child, review, output, exited } = await started("--drain-seconds=0");
    const pod = Promise.withResolvers();
    api.named.set("web-1", pod.promise);
    const answer = review(aBinding("web-1", "a"));
    await waitFor("the read", () => api.requests.some((request) => request.endsWith("web-1")));
    child.kill("SIGTERM");
    await waitFor("the drain", () => output().includes("draining"));
    pod.resolve(aPod());
    expect((await answer).allowed).toBe(true);
    expect((await exited).code).toBe(0);
  });
});

test.each([
  ["--mixed-nodes=sometimes", "--mixed-nodes must be skip or steer."],
  ["--port=http", "--port must be a whole number from 0 to 65535."],
  ["--certificate-dir=missing", "--certificate-dir must hold a matching tls.crt and tls.key"],
  ["--annotateExisting", "Unknown option '--annotateExisting'"],
])("exits with 1 on %s, and names the flag", async (flag, message) => {
  const { code, output } = await (await spawnController(await oneNode(), [flag])).exited;
  expect([code, JSON.parse(output).message]).toEqual([1, expect.stringContaining(message)]);
});
