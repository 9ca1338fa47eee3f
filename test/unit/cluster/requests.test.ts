import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { Pacer } from "../../../sdk/cluster/pacer.ts";
import { type Cluster, RESOURCES } from "../../../sdk/model/cluster.ts";
import { selfSigned } from "../../sandbox/certificate.ts";
import {
  connectFrom,
  failureOf,
  hangUp,
  kubeconfigOf,
  mockCluster,
  mockServer,
  ok,
  plain,
  status,
  testClock,
} from "./mock-server.ts";

const { Pod, Lease } = RESOURCES;
const web = { namespace: "shop", name: "web", uid: "u1" };
const read = (cluster: Cluster) => cluster.get(Pod, web);
const eventually = (check: () => void) => vi.waitFor(check, { timeout: 30_000 });

describe("a request", () => {
  test("reuses its connection", async () => {
    const { cluster, sockets } = await mockCluster([ok(), status(404, "not found"), ok()]);
    for (let count = 0; count < 20; count++) await read(cluster);
    expect(sockets.length).toBeLessThanOrEqual(2);
  });

  test("for a log is repeated like any other, and its answer stays text", async () => {
    const json = plain(200, '{"level":"fatal"}\n', { "content-type": "application/json" });
    const { cluster, seen } = await mockCluster([hangUp, json, status(403, "pods/log is forbidden")]);
    const read = () => cluster.readLog(web, { container: "app", lines: 5, previous: true });
    expect(await read()).toBe('{"level":"fatal"}\n');
    expect(seen[1]).toMatchObject({
      path: "/api/v1/namespaces/shop/pods/web/log",
      query: { container: "app", tailLines: "5", previous: "true" },
    });
    await expect(read()).rejects.toThrow("Cannot read the log of Pod web in shop: pods/log is forbidden (HTTP 403).");
  });

  test("for a log of very long lines keeps its end", async () => {
    const { cluster, seen } = await mockCluster([plain(200, `${"x".repeat(100_000)}\npanic\n`)]);
    const log = await cluster.readLog(web, { container: "app", lines: 2, previous: false });
    expect([log.length, log.slice(-8), seen[0].query.limitBytes]).toEqual([65_536, "x\npanic\n", undefined]);
  });

  test("keeps users' text out of the path and the query", async () => {
    const { cluster, seen } = await mockCluster([ok({ metadata: {}, items: [] })]);
    await cluster.get(Pod, { namespace: "a b", name: "x?watch=1#" });
    await cluster.list(Pod, { labelSelector: "a in (b),c=d&limit=1" });
    expect(seen[0]).toMatchObject({ path: "/api/v1/namespaces/a%20b/pods/x%3Fwatch%3D1%23" });
    expect(seen[1]!.query).toEqual({ labelSelector: "a in (b),c=d&limit=1", limit: "250" });
    for (const name of ["", "..", "a/b"]) {
      await expect(cluster.delete(Pod, { namespace: "shop", name })).rejects.toThrow("cannot be the name");
    }
    expect(seen).toHaveLength(2);
  });

  test("does not take a login page, or any JSON, for an empty cluster", async () => {
    const { cluster } = await mockCluster([plain(200, "<html>"), ok({ hello: 1 })]);
    await expect(cluster.list(Pod)).rejects.toThrow("is not JSON");
    await expect(cluster.list(Pod)).rejects.toThrow("not a list");
  });

  test("ends when the client closes, whether sent, queued or waiting to retry", async () => {
    const server = await mockServer([status(503, "down"), () => {}]);
    const connection = { kubeconfig: kubeconfigOf(server.entry), requestsPerSecond: 6 };
    const cluster = await connectFrom(connection, { clock: testClock(0) });
    const calls = [1, 2, 3].map(() => failureOf(read(cluster)));
    await eventually(() => expect(server.seen).toHaveLength(2));
    await cluster.close();
    for (const error of await Promise.all([...calls, failureOf(read(cluster))])) {
      expect(error.message).toBe("Cannot read Pod web in shop: the connection was closed.");
    }
  });
});

describe("retrying", () => {
  test.each([
    ["429", plain(429, "Too many requests")],
    ["500", status(500, "etcdserver: leader changed")],
    ["502", plain(502, "<html>Bad Gateway</html>")],
    ["504", status(504, "Timeout")],
    ["a lost connection", hangUp],
    ["an answer that breaks off", (response) => response.write("{", () => response.destroy())],
  ])("outlasts two minutes of %s", async (_name, fault) => {
    const clock = testClock();
    const faulty = (response, seen) => (clock.now() < 120_000 ? fault : ok({ back: true }))(response, seen);
    const { cluster, seen } = await mockCluster([ok(), faulty], undefined, clock);
    await read(cluster);
    expect(await read(cluster)).toEqual({ back: true });
    expect(seen.length).toBeLessThan(100);
  });

  test("gives up on a server that stays away, and says for how long it tried", async () => {
    const { cluster, stop, port } = await mockCluster([ok()]);
    await read(cluster);
    stop();
    const { code, message } = await failureOf(read(cluster));
    expect(code).toBe(0);
    expect(message).toMatch(/after trying for 2m3\ds: /);
    expect(message).toContain(`https://127.0.0.1:${port} is unreachable: the connection was refused`);
  });

  test("takes a 403 for final, except from a server that has just come back", async () => {
    const forbidden = status(403, 'pods "web" is forbidden: User "ci" cannot get resource "pods"');
    const { cluster, seen } = await mockCluster([ok(), forbidden, hangUp, forbidden, ok({ back: true })]);
    await read(cluster);
    expect(await failureOf(read(cluster))).toMatchObject({ code: 403 });
    expect(seen).toHaveLength(2);
    expect(await read(cluster)).toEqual({ back: true });
  });

  test.each([
    ["has not read its roles", status(403, 'pods "web" is forbidden: User "ci" cannot get resource "pods"')],
    ["knows no tokens yet", status(401, "Unauthorized")],
    ["cannot call a webhook yet", status(500, 'Internal error occurred: failed calling webhook "a.b"')],
  ])("is still patient, after two minutes of outage, with a server that %s", async (_name, refusal) => {
    const clock = testClock();
    const onceBack = [refusal, ok({ back: true })];
    const returning = (response, seen) => (clock.now() < 120_000 ? hangUp : onceBack.shift()!)(response, seen);
    const { cluster } = await mockCluster([ok(), returning], undefined, clock);
    await read(cluster);
    expect(await read(cluster)).toEqual({ back: true });
  });

  test("asks before it sends a write again, and drops it if told to", async () => {
    const { cluster, seen } = await mockCluster([status(503, "away")]);
    const reconfirm = vi.fn().mockResolvedValueOnce(undefined).mockRejectedValue(new Error("too late"));
    await expect(cluster.evict(web, { reconfirm })).rejects.toThrow("too late");
    expect(seen).toHaveLength(2);
  });

  test("soon gives up on a webhook that cannot be called", async () => {
    const broken = status(500, 'Internal error occurred: failed calling webhook "a.b": connection refused');
    const { cluster, clock } = await mockCluster([ok(), broken]);
    await read(cluster);
    await expect(cluster.create(Pod, { metadata: web })).rejects.toThrow('failed calling webhook "a.b"');
    expect(clock.now()).toBeLessThan(7000);
  });

  test.each([
    [429, "Cannot evict pod as it would violate the pod's disruption budget.", ["DisruptionBudget"]],
    [500, "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.", []],
    [429, 'admission webhook "zones.example.com" denied the request: another zone is down', []],
    [409, "Precondition failed: UID in precondition: u1, UID in object meta: u2", []],
    [404, 'pods "web" not found', []],
  ])("passes an eviction's %i on at once: %s", async (code, message, causes) => {
    const { cluster, seen } = await mockCluster([
      status(code, message, { causes: causes.map((reason) => ({ reason })) }),
    ]);
    expect(await failureOf(cluster.evict(web))).toMatchObject({ code, causes });
    expect(seen.map(({ body }) => body.deleteOptions)).toEqual([{ preconditions: { uid: "u1" } }]);
  });
});

describe("first contact fails without waiting", () => {
  test("at an address where nothing listens", async () => {
    const { cluster, stop, clock } = await mockCluster([]);
    stop();
    await expect(read(cluster)).rejects.toThrow("the connection was refused. Check the address");
    expect(clock.now()).toBe(0);
  });

  test("on a certificate from another authority, or for another name", async () => {
    const ours = await mockServer();
    const other = await mockServer([ok()], await selfSigned("other.test"));
    for (const entry of [{ ...ours.entry, server: other.entry.server }, other.entry]) {
      const clock = testClock();
      const cluster = await connectFrom({ kubeconfig: kubeconfigOf(entry) }, { clock });
      await expect(read(cluster)).rejects.toThrow(/TLS with the API server at .* failed: (self-signed|Hostname\/IP)/);
      expect(clock.now()).toBe(0);
    }
    expect(other.seen).toEqual([]);
  });

  test("on wrong credentials, which it does not repeat even if the server does", async () => {
    const { cluster, seen } = await mockCluster([plain(401, "rejected: Bearer the-token")]);
    await expect(read(cluster)).rejects.toThrow("rejected: Bearer [secret] (HTTP 401). The credentials are wrong");
    expect(seen).toHaveLength(1);
  });
});

describe("the rate limit", () => {
  test("holds every request for a Retry-After, but not the lease", async () => {
    const clock = testClock(0);
    const timers = vi.spyOn(clock, "after");
    const { cluster, seen } = await mockCluster([plain(429, "", { "retry-after": "7" }), ok()], undefined, clock);
    const refused = read(cluster);
    await eventually(() => expect(timers).toHaveBeenCalled());
    const other = cluster.get(Pod, { ...web, name: "other" });
    clock.advance(6900);
    await cluster.patch(Lease, { namespace: "kube-system", name: "lease" }, {});
    expect(seen.map(({ path }) => path.split("/").at(-1))).toEqual(["web", "lease"]);
    clock.advance(300);
    await Promise.all([refused, other]);
  });

  async function releaseTimes(rate: number, count: number, prepare = (pacer: Pacer): unknown => pacer) {
    const clock = testClock();
    const pacer = new Pacer(clock, rate);
    prepare(pacer);
    return Promise.all(Array.from({ length: count }, () => pacer.turn().then(clock.now)));
  }

  test("lets requests go in order, at the rate, after a quarter second's burst", async () => {
    const law = fc.asyncProperty(
      fc.integer({ min: 1, max: 300 }),
      fc.integer({ min: 1, max: 200 }),
      async (rate, n) => {
        const times = await releaseTimes(rate, n);
        times.forEach((time, index) => expect(time).toBeCloseTo(Math.max(0, (index * 1000) / rate - 250), 1));
      },
    );
    await fc.assert(law, { seed: 7, numRuns: 30 });
  });

  test("halves once for a burst of refusals, and recovers", async () => {
    const times = await releaseTimes(100, 600, (pacer) => [1, 2, 3].forEach(() => pacer.slowDown(1000)));
    expect(times[0]).toBeCloseTo(1000);
    expect(times[1]! - times[0]!).toBeCloseTo(20, 1);
    expect(times[599]! - times[598]!).toBeCloseTo(10, 1);
  });
});
