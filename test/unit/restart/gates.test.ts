import { once } from "node:events";
import http from "node:http";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { networkHttp } from "../../../sdk/cluster/http.ts";
import { gate as gateSchema } from "../../../sdk/model/gate.ts";
import { whyClosed } from "../../../sdk/engine/live/gate-check.ts";
import { selfSigned } from "../../sandbox/certificate.ts";
import { mockServer, mockTunnel, serverIdentity } from "../cluster/mock-server.ts";

const direct = { http: networkHttp({}) };
const SECRET = "hunter2";
const requests: http.IncomingMessage[] = [];
let answer: { status?: number; body?: unknown };
let origin: string;

const server = http.createServer((request, response) => {
  requests.push(request);
  response.writeHead(answer.status ?? 200, { location: "/login" }).end(JSON.stringify(answer.body ?? ""));
});
beforeAll(async () => {
  await once(server.listen(0, "127.0.0.1"), "listening");
  origin = `http://127.0.0.1:${server.address().port}`;
});
afterAll(() => void server.close());

describe("an http gate", () => {
  test.each([
    [204, undefined, true],
    [503, undefined, false],
    [302, undefined, false],
    [401, 401, true],
    [200, 204, false],
  ])("answering %i, with status %s, is open: %s", async (status, wanted, open) => {
    answer = { status };
    const cause = await whyClosed(direct, { http: { url: `${origin}/health`, status: wanted } });
    expect(cause).toBe(open ? undefined : `${origin} answered ${status}`);
  });

  test("sends its credentials, and tells none of them", async () => {
    answer = { status: 500 };
    const url = `${origin.replace("//", `//ops:${SECRET}@`)}/${SECRET}?token=${SECRET}`;
    const cause = await whyClosed(direct, { http: { url, headers: { "x-key": SECRET } } });
    expect(cause).toBe(`${origin} answered 500`);
    expect(requests.at(-1).headers).toMatchObject({ "x-key": SECRET, authorization: `Basic ${btoa(`ops:${SECRET}`)}` });
  });

  test("is closed when it cannot be read", async () => {
    const headers = { "x-key": `${SECRET}\nsecond line` };
    expect(await whyClosed(direct, { http: { url: origin, headers } })).toBe(
      `${origin} could not be read (UND_ERR_INVALID_ARG)`,
    );
  });
});

describe("a prometheus gate", () => {
  const vector = (...values) => ({ data: { result: values.map((value) => ({ metric: {}, value: [1, value] })) } });
  const query = 'rate(errors{job="a&b"}[5m]) + 1';

  test.each([
    [vector("0.1", "0.5"), undefined],
    [{ data: { result: [1, "0.2"] } }, undefined],
    [vector("0.1", "0.6"), "its query gave 0.6, which is above 0.5"],
    [vector("-1"), "its query gave -1, which is below 0"],
    [vector("+Inf"), "its query gave Infinity, which is above 0.5"],
    [vector("NaN"), "its query gave NaN, which is no number"],
    [vector(), 'its query gave no sample; if that means all is well, set whenEmpty: "open"'],
    [
      { ...vector("0.1"), warnings: ["store b is down"] },
      "its answer may be incomplete, as it has a warning: store b is down",
    ],
    [{ ...vector("0.1"), warnings: [], infos: ["not a counter"] }, undefined],
    [{ data: { result: [{ values: [[1, "0"]] }] } }, "its query gave neither an instant vector nor a scalar"],
  ])("judges %j", async (body, cause) => {
    answer = { body };
    expect(await whyClosed(direct, { prometheus: { url: `${origin}/prom/`, query, min: 0, max: 0.5 } })).toBe(cause);
    const { pathname, searchParams } = new URL(requests.at(-1).url, origin);
    expect([pathname, searchParams.get("query")]).toEqual(["/prom/api/v1/query", query]);
  });

  test.each([400, 422, 503])("quotes the cause of a %i, less what it was sent in secret", async (status) => {
    answer = { status, body: { status: "error", error: `1:5: parse error for ${SECRET}` } };
    const prometheus = { url: origin, query, max: 1, headers: { authorization: `Bearer ${SECRET}` } };
    expect(await whyClosed(direct, { prometheus })).toBe(`${origin} answered ${status}: 1:5: parse error for [secret]`);
  });

  test.each([
    [vector(), {}, undefined],
    [vector("1", "1"), {}, "its query gave 2 samples"],
    [vector("1"), { max: 1 }, undefined],
    [{ ...vector(), warnings: ["partial"] }, {}, "its answer may be incomplete, as it has a warning: partial"],
    ["<html>Sign in</html>", {}, "its query gave neither an instant vector nor a scalar"],
  ])("that is open when empty judges %j with bounds %j", async (body, bounds, cause) => {
    answer = { body };
    const gate = gateSchema.parse({ prometheus: { url: origin, query: "ALERTS", whenEmpty: "open", ...bounds } });
    expect(await whyClosed(direct, gate)).toBe(cause);
  });

  test("is closed by an answer past 8 MiB", async () => {
    answer = { body: "x".repeat(9 * 2 ** 20) };
    expect(await whyClosed(direct, { prometheus: { url: origin, query, max: 1 } })).toMatch(/EXCEEDED_MAX_SIZE/);
  });
});

describe("a gate over TLS", () => {
  test("trusts a private authority only once it is given", async () => {
    const url = `https://127.0.0.1:${(await mockServer()).port}`;
    expect(await whyClosed(direct, { http: { url } })).toMatch(/SELF_SIGNED_CERT; give the gate its authority in ca/);
    expect(await whyClosed(direct, { http: { url, ca: serverIdentity.cert } })).toBeUndefined();
    expect(gateSchema.safeParse({ http: { url, ca: "ca.pem" } }).error.message).toContain("not a path");
  });

  test("goes through HTTPS_PROXY", async () => {
    const identity = await selfSigned("metrics.test");
    const proxy = await mockTunnel((await mockServer(undefined, identity)).port);
    const proxied = { http: networkHttp({ HTTPS_PROXY: proxy.address }) };
    expect(await whyClosed(proxied, { http: { url: "https://metrics.test", ca: identity.cert } })).toBeUndefined();
    expect(proxy.asked).toMatchObject([{ target: "metrics.test:443" }]);
  });
});

describe("a resource gate", () => {
  const object = {
    metadata: { annotations: { "example.com/go": "true" } },
    status: {
      ready: 3,
      conditions: [
        { type: "Synced", status: "False" },
        { type: "Ready", status: "True" },
      ],
    },
  };
  const cluster = {
    resolve: async (_, kind) => (kind === "Unknown" ? undefined : { kind }),
    get: async (_, { name }) => (name === "db" ? object : undefined),
  };

  test.each([
    [{ field: "status.ready", equals: 3 }, undefined],
    [{ field: "status.conditions[type=Ready].status", equals: "True" }, undefined],
    [{ field: "metadata.annotations[example.com/go]", equals: true }, undefined],
    [{ field: "status.conditions[0].status", equals: "True" }, "status.conditions[0].status of Cluster db is False"],
    [{ field: "status.constructor", equals: "x" }, "Cluster db has no value at status.constructor"],
    [{ field: "status.ready", equals: 1, kind: "Secret" }, "status.ready of Secret db has another value"],
    [{ field: "a", equals: 1, name: "gone" }, "there is no Cluster gone"],
    [{ field: "a", equals: 1, kind: "Unknown" }, "the cluster does not serve Unknown in x/v1"],
  ])("judges %j", async (gate, cause) => {
    expect(
      await whyClosed({ cluster }, { resource: { apiVersion: "x/v1", kind: "Cluster", name: "db", ...gate } }),
    ).toBe(cause);
  });
});
