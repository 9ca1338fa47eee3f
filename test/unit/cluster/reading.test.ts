import { gzipSync } from "node:zlib";
import { describe, expect, test, vi } from "vitest";
import { RESOURCES } from "../../../sdk/model/cluster.ts";
import { type Answer, mockCluster, ok, status } from "./mock-server.ts";

const { Pod } = RESOURCES;
const pod = (uid: string, resourceVersion = "1") => ({ metadata: { uid, name: uid, resourceVersion } });
const list = (uids: string[], metadata: object) => ({ kind: "PodList", metadata, items: uids.map((uid) => pod(uid)) });
const page = (uids: string[], metadata: object) => ok(list(uids, metadata));
const line = (type: string, object: object) => `${JSON.stringify({ type, object })}\n`;
const stream =
  (...lines: string[]): Answer =>
  (response) =>
    response.end(lines.join(""));
const stayOpen: Answer = (response) => response.flushHeaders();
const eventually = (check: () => void) => vi.waitFor(check, { timeout: 30_000 });

describe("a list", () => {
  test("reads each page once, compressed or not, wherever its token stands", async () => {
    const { cluster, seen } = await mockCluster([
      page(["a"], { continue: "t1" }),
      ok({ items: [{ metadata: { continue: "decoy", uid: "b" } }], metadata: { continue: "t2" } }),
      (response) =>
        response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(JSON.stringify(list(["c"], {})))),
    ]);
    expect(await cluster.list<any>(Pod, {}, (item) => item.metadata.uid)).toEqual(["a", "b", "c"]);
    expect(seen.map(({ query }) => query.continue)).toEqual([undefined, "t1", "t2"]);
  });

  test("starts over when its token expires, and forgets the first try", async () => {
    const { cluster } = await mockCluster([page(["gone"], { continue: "t" }), status(410, "old"), page(["a"], {})]);
    expect(await cluster.list(Pod)).toEqual([pod("a")]);
  });

  test("does not start over for ever", async () => {
    const { cluster } = await mockCluster([
      (response, seen) => (seen.query.continue ? status(410, "too old") : page([], { continue: "t" }))(response, seen),
    ]);
    await expect(cluster.list(Pod)).rejects.toThrow("Cannot list pods: too old (HTTP 410)");
  });
});

describe("a watch", () => {
  async function watching(...answers: Answer[]) {
    const mock = await mockCluster([page(["a", "b"], { resourceVersion: "10" }), ...answers]);
    const events: string[] = [];
    const stop = await mock.cluster.watch(
      Pod,
      {},
      {
        set({ metadata }) {
          if (metadata.uid === "poison") throw new Error("the handler broke");
          events.push(`set ${metadata.uid}`);
        },
        delete: (uid) => events.push(`delete ${uid}`),
        fail: (error) => events.push(`fail ${error.message}`),
      },
    );
    expect(events.splice(0, 2)).toEqual(["set a", "set b"]);
    return { ...mock, events, stop, versions: () => mock.seen.slice(1).map(({ query }) => query.resourceVersion) };
  }

  test("goes on from the last whole event or bookmark", async () => {
    const { events, versions } = await watching(
      stream(line("ADDED", pod("c", "11")), line("BOOKMARK", { metadata: { resourceVersion: "15" } })),
      (response) => response.write(`${line("DELETED", pod("a", "16"))}{"type":"ADD`, () => response.socket!.end()),
      stream(line("ERROR", { code: 500, message: "etcd is away" })),
      stayOpen,
    );
    await eventually(() => expect(versions()).toEqual(["10", "15", "16", "16"]));
    expect(events).toEqual(["set c", "delete a"]);
  });

  test("reads a character that is split between two chunks", async () => {
    const bytes = Buffer.from(line("ADDED", pod("é", "11")));
    const cut = bytes.indexOf("é") + 1;
    const { events } = await watching((response) =>
      response.write(bytes.subarray(0, cut), () => setTimeout(() => response.write(bytes.subarray(cut)), 50)),
    );
    await eventually(() => expect(events).toEqual(["set é"]));
  });

  test.each([
    ["an event", stream(line("ERROR", { code: 410, message: "too old resource version" }))],
    ["a status", status(410, "too old resource version")],
  ])("lists again when %s says it has expired, and reports what went meanwhile", async (_name, expired) => {
    const { events, versions } = await watching(
      expired,
      page(["b", "brief"], { continue: "t" }),
      status(410, "too old"),
      page(["b", "c"], { resourceVersion: "90" }),
      stayOpen,
    );
    await eventually(() => expect(versions().at(-1)).toBe("90"));
    expect(events).toEqual(["set b", "set brief", "set b", "set c", "delete a", "delete brief"]);
  });

  test.each([
    ["it is forbidden later on", status(403, "no watching"), "Cannot watch pods: no watching (HTTP 403)."],
    ["every stream ends at once", stream(), "Cannot watch pods: each watch ends at once."],
    ["its handler throws", stream(line("ADDED", pod("poison"))), "the handler broke"],
  ])("fails when %s", async (_name, answer, message) => {
    const { events, seen } = await watching(stream(), answer);
    await eventually(() => expect(events).toEqual([`fail ${message}`]));
    expect(seen.length).toBeLessThan(120);
  });

  test("does not start if it is forbidden", async () => {
    await expect(watching(status(403, "no watching"))).rejects.toThrow("Cannot watch pods: no watching");
  });

  test("hangs up when stopped, and does not call that a failure", async () => {
    const hungUp = Promise.withResolvers();
    const { events, stop } = await watching((response) =>
      response.on("close", hungUp.resolve).write(line("ADDED", pod("c", "11"))),
    );
    await eventually(() => expect(events).toEqual(["set c"]));
    stop();
    await hungUp.promise;
    expect(events).toEqual(["set c"]);
  });
});
