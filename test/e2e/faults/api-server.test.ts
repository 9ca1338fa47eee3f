import { writeFileSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { isReady, waitFor } from "../../sandbox/index.ts";
import type { Exchange, Fault } from "../../sandbox/proxy.ts";
import { FULL } from "../../support/long.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { deployment } from "../../support/workloads.ts";
import { kubeconfigOf, mockTunnel } from "../../unit/cluster/mock-server.ts";
import { isEviction, isLease, outcomes, type Scenario, seeded, useScenarios } from "./scenario.ts";

const scenario = useScenarios();
const status = (code: number, message: string) => ({ kind: "Status", status: "Failure", code, message });

/** Revokes the token at the first eviction. Only the one that it then leaves in `file` is valid. */
async function expiringToken(s: Scenario) {
  const file = path.join(temporaryDirectory("credentials"), "token");
  const next = (await s.sandbox.serviceAccount("default", s.namespace)).token;
  s.secrets.push(next);
  writeFileSync(file, s.user.token);
  let expired = false;
  s.proxy.inject((exchange) => {
    if (isEviction(exchange) && !expired) writeFileSync(file, next);
    expired ||= isEviction(exchange);
    if (expired && exchange.headers.authorization !== `Bearer ${next}`) exchange.headers.authorization = "Bearer old";
    return exchange.forward();
  });
  return file;
}

describe.concurrent("the run finishes, and keeps its promises, when", () => {
  test("every watch goes silent", async () => {
    const s = await scenario("silence");
    const silenced = s.before(isEviction, () => s.proxy.watches().map((watch) => watch.silence()).length);
    await s.expectFinished(await s.run());
    expect(await silenced).toBeGreaterThan(10);
  });

  const FAULTS: [name: string, share: number, fault: Fault][] = [
    ["429", 0.15, (exchange) => exchange.answer(429, "Too many requests, please try again later.")],
    ["429-retry-after", 0.05, (exchange) => exchange.answer(429, "Too many requests", { "retry-after": "1" })],
    ["500", 0.25, (exchange) => exchange.answer(500, status(500, "etcdserver: leader changed"))],
    ["503", 0.25, (exchange) => exchange.answer(503, "<html>Service Unavailable</html>")],
    ["lost-connection", 0.25, (exchange) => exchange.hangUp()],
  ];

  test.each(FAULTS)("requests meet %s at random, and the first eviction for sure", async (name, share, fault) => {
    const s = await scenario(`random-${name}`);
    const random = seeded();
    let evictions = 0;
    s.proxy.inject((exchange) =>
      random() < share || (isEviction(exchange) && evictions++ === 0) ? fault(exchange) : exchange.forward(),
    );
    await s.expectFinished(await s.run());
  });

  test("each write lands, but its first answer is lost", async () => {
    const s = await scenario("lost-answers");
    const resent = new Set<string>();
    s.proxy.inject(async (exchange) => {
      if (!exchange.isWrite || resent.delete(exchange.method + exchange.path)) return exchange.forward();
      resent.add(exchange.method + exchange.path);
      await exchange.deliver();
      exchange.hangUp();
    });
    await s.expectFinished(await s.run());
    expect(s.writes().filter(({ resource }) => resource === "pods/eviction")).toHaveLength(6);
  });

  test.each([
    ["end", (watch: Exchange) => watch.end()],
    ["break", (watch: Exchange) => watch.hangUp()],
    ["expire", (watch: Exchange) => watch.end({ type: "ERROR", object: status(410, "too old resource version") })],
  ])("all watches %s at each eviction", async (name, disturb) => {
    const s = await scenario(`watches-${name}`);
    let disturbed = 0;
    s.proxy.inject((exchange) => {
      if (isEviction(exchange)) disturbed += s.proxy.watches().map(disturb).length;
      return exchange.forward();
    });
    await s.expectFinished(await s.run());
    expect(disturbed).toBeGreaterThan(10);
  });

  test("a list's token expires", async () => {
    const s = await scenario("list-token", [deployment("web")]);
    const lists: (string | null)[] = [];
    const ghost = { ...s.originals[0], metadata: { ...s.originals[0].metadata, name: "ghost", uid: "ghost" } };
    s.proxy.inject((exchange) => {
      // A run also lists the agents, by their label.
      const isOfFleet = exchange.path === "/api/v1/pods" && !exchange.query.has("labelSelector");
      if (!isOfFleet || exchange.isWatch) return exchange.forward();
      const turn = lists.push(exchange.query.get("continue"));
      if (turn === 1) return exchange.answer(200, { metadata: { continue: "next" }, items: [ghost] });
      return turn === 2 ? exchange.answer(410, status(410, "continue token is too old")) : exchange.forward();
    });
    await s.expectFinished(await s.run());
    expect(lists).toEqual([null, "next", null]);
  });

  test("the token in a tokenFile expires, with the kubeconfig in two files", async () => {
    const s = await scenario("token-file");
    const folder = path.dirname(await expiringToken(s));
    const { users, ...rest } = JSON.parse(s.proxy.kubeconfig({ tokenFile: "token" }));
    const files = [rest, { users }].map((part, index) => {
      writeFileSync(path.join(folder, `config-${index}`), JSON.stringify(part));
      return path.join(folder, `config-${index}`);
    });
    await s.expectFinished(await s.run({ kubeconfig: files.join(path.delimiter) }));
  });

  test("a plugin's token expires", async () => {
    const s = await scenario("exec-plugin");
    const script = `printf '{"status":{"token":"%s"}}' "$(cat "$0")"`;
    const args = ["-c", script, await expiringToken(s)];
    const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "sh", args, interactiveMode: "Never" };
    await s.expectFinished(await s.run({ kubeconfig: s.proxy.kubeconfig({ exec }) }));
  });

  test("the rate limit is low, and the lease is renewed all the same", async () => {
    const s = await scenario("rate-limit", [deployment("web")]);
    const times: number[] = [];
    const isLimited = (exchange: Exchange) => !isLease(exchange) && !exchange.path.endsWith("/portforward");
    s.proxy.inject((exchange) => (isLimited(exchange) && times.push(performance.now()), exchange.forward()));
    const started = performance.now();
    await s.expectFinished(await s.run({ requestsPerSecond: 8 }));
    times.forEach((time, index) => expect(index).toBeLessThanOrEqual(2 + ((time - started) / 1000) * 8));
    expect(s.writes().filter(({ resource, verb }) => resource === "leases" && verb === "patch")).not.toEqual([]);
  });
});

test.concurrent("a token that cannot be renewed stops it, and the next run goes on", async () => {
  const s = await scenario("static-token");
  await expiringToken(s);
  expect(await s.run()).toMatchObject({ reason: "cluster-error", detail: expect.stringContaining("have expired") });
  await s.sandbox.api.delete(s.leasePath);
  await s.expectFinished(await s.run({ kubeconfig: s.proxy.kubeconfig({ token: s.secrets[1] }) }));
});

test.concurrent(
  "an eviction that is being retried is dropped, once its pod has become the last Ready one",
  async () => {
    const s = await scenario("stale-eviction", [deployment("web")]);
    let sibling: any;
    s.proxy.inject(async (exchange) => {
      if (!isEviction(exchange) || sibling) return exchange.forward();
      sibling = s.originals.find(({ metadata }) => !exchange.path.includes(metadata.name));
      s.sandbox.kubelets.change(sibling, { neverReady: true });
      await waitFor("the sibling to fail", () => s.pods("web").filter(isReady).length === 1);
      exchange.answer(503, "Service Unavailable");
    });
    expect(outcomes(await s.run({ podTimeout: "4s", preflight: false }))).toEqual({ web: "skipped: unhealthy" });
    expect((await s.expectPromisesKept()).touched).toEqual([]);
  },
);

test("the run finishes through a proxy-url", async () => {
  const s = await scenario("proxy-url", [deployment("web")]);
  const { server, ca } = s.sandbox.endpoint;
  const tunnel = await mockTunnel(Number(new URL(server).port));
  s.secrets.push("proxy-password");
  const cluster = {
    server,
    "certificate-authority-data": btoa(ca),
    "proxy-url": `http://me:proxy-password@${tunnel.address}`,
  };
  await s.expectFinished(await s.run({ kubeconfig: kubeconfigOf(cluster, { token: s.user.token }) }));
  expect(tunnel.asked.length).toBeGreaterThan(10);
});

test("the run outlasts a restart of the API server", { timeout: 600_000 }, async () => {
  const s = await scenario("restart");
  const { controlPlane } = s.sandbox;
  // Straight to the server, so that connections are refused as they would be.
  const running = s.run({ kubeconfig: s.user.kubeconfig, soak: "2s", podTimeout: "5m" });
  await s.untilSaid("to soak");
  await controlPlane.killApiServer();
  if (FULL) await sleep(110_000);
  await controlPlane.startApiServer();
  await s.expectFinished(await running);
});
