import { describe, expect, test } from "vitest";
import { audit } from "../../../sdk/audit/audit.ts";
import { readCluster } from "../../../sdk/audit/live.ts";
import { ApiError } from "../../../sdk/model/errors.ts";
import { subjectsOf } from "../../../sdk/rules/subject.ts";
import { base64, selfSignedFor } from "../../sandbox/certificate.ts";
import { aggregatedApi, convertedKind } from "./extensions.ts";
import { BY_URL, on, service, validating, verdictOf } from "./objects.ts";

const DAY = 86_400_000;
const NOW = Date.parse("2030-01-01T00:00:00Z");

async function live(objects: object[], { unread = [] as string[], strict = false } = {}) {
  const members = subjectsOf(objects).map((subject) => ({ subject }));
  const known = { criticalNamespaces: [], unserved: new Set<string>(), now: NOW };
  const scope = { members, live: { ...known, unread: new Map(unread.map((kind) => [kind, "Forbidden."])) } };
  return (await audit([scope], { strict })).findings;
}

const slice = (ready: boolean) => ({
  apiVersion: "discovery.k8s.io/v1",
  kind: "EndpointSlice",
  metadata: { name: "one", namespace: "hooks", labels: { "kubernetes.io/service-name": "backend" } },
  endpoints: [{ conditions: { ready } }],
});
const UP = [service(), slice(true)];
const CLIENT = { service: { namespace: "hooks", name: "backend" } };

const webhook = (clientConfig: object, more = {}) =>
  validating("gate", { clientConfig, rules: [on("CREATE", "ingresses", "networking.k8s.io")], ...more });
const probed = (api: object, status = "True", more = {}) => ({
  ...api,
  status: { conditions: [{ type: "Available", status, ...more }] },
});

const bundle = async (...spans: [from: number, to: number][]) => {
  const all = spans.map(([from, to]) => selfSignedFor({ from: NOW + from * DAY, to: NOW + to * DAY }, "backend"));
  return base64((await Promise.all(all)).map(({ cert }) => cert).join(""));
};

describe.for([
  ["an admission webhook", webhook, "such as CREATE ingresses, are being refused"],
  ["a conversion webhook", (client: object) => convertedKind("example.test", client), "for them as v2 fail"],
  ["an aggregated API", (client: object) => probed(aggregatedApi("metrics.k8s.io", client)), "autoscalers"],
] as const)("%s", ([, holder, harm]) => {
  test.for([
    ["does not exist", []],
    ["has no ready endpoint", [service(), slice(false)]],
    ["has no port 443", [service("backend", { ports: [{ port: 8443 }] }), slice(true)]],
  ] as const)("is blocked, with what it stops, when its Service %s", async ([fault, objects]) => {
    expect(await live([holder(CLIENT), ...objects])).toMatchObject([
      {
        rule: "backend-down",
        severity: "block",
        message: expect.stringMatching(`hooks/backend ${fault}, so .*${harm}`),
      },
    ]);
  });

  test("is blocked, with what it stops, when its caBundle has expired", async () => {
    const caBundle = await bundle([-800, -400], [-400, -1]);
    expect(await live([holder({ ...CLIENT, caBundle }), ...UP])).toMatchObject([
      {
        rule: "ca-bundle",
        severity: "block",
        message: expect.stringMatching(`expired at 2029-12-31T00:00:00Z, so .*${harm}`),
      },
    ]);
  });

  test("passes when it is up and trusted, and is not judged in a file", async () => {
    expect(await live([holder({ ...CLIENT, caBundle: await bundle([-1, 365]) }), ...UP])).toEqual([]);
    const members = subjectsOf(holder({ ...CLIENT, caBundle: base64("\n") })).map((subject) => ({ subject }));
    expect((await audit([{ members }])).findings).toEqual([]);
  });

  test("what cannot be read is unchecked, and hides no expired caBundle", async () => {
    expect(verdictOf(await live([holder(CLIENT)], { unread: ["Service"] }))).toBe("warn:unchecked");
    expect(verdictOf(await live([holder(CLIENT), service()], { unread: ["EndpointSlice"], strict: true }))).toBe(
      "block:unchecked",
    );
    const expired = holder({ ...CLIENT, caBundle: await bundle([-2, -1]) });
    expect(verdictOf(await live([expired], { unread: ["Service"] }))).toBe("block:ca-bundle warn:unchecked");
  });
});

test.for<[string, [number, number][], string]>([
  [
    "keeps an expired authority beside its successor",
    [
      [-400, -1],
      [-2, 365],
    ],
    "",
  ],
  ["is not valid yet", [[1, 365]], "block:ca-bundle"],
  [
    "is between two authorities",
    [
      [-400, -1],
      [1, 365],
    ],
    "block:ca-bundle",
  ],
  ["has ten days left of a year", [[-355, 10]], "warn:ca-bundle"],
  [
    "has ten days left, and a successor",
    [
      [-355, 10],
      [0, 365],
    ],
    "",
  ],
  ["has one day left of two", [[-1, 1]], ""],
])("a caBundle that %s", async ([, spans, verdict]) => {
  expect(verdictOf(await live([webhook({ ...CLIENT, caBundle: await bundle(...spans) }), ...UP]))).toBe(verdict);
});

test("a placeholder for a caBundle blocks, and one that was asked for and never came warns", async () => {
  const damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
  for (const text of ["\n", damaged]) {
    expect(await live([webhook({ ...CLIENT, caBundle: base64(text) }), ...UP])).toMatchObject([
      { severity: "block", message: expect.stringContaining("holds no certificate") },
    ]);
  }
  const metadata = { name: "gate", annotations: { "cert-manager.io/inject-ca-from": "hooks/serving" } };
  expect(verdictOf(await live([{ ...webhook(CLIENT), metadata }, ...UP]))).toBe("warn:ca-bundle");
});

test("a backend that no request depends on only warns", async () => {
  const client = { ...CLIENT, caBundle: await bundle([-2, -1]) };
  const single = convertedKind("example.test", client);
  single.spec.versions.pop();
  for (const holder of [webhook(client, { failurePolicy: "Ignore" }), single]) {
    expect(verdictOf(await live([holder]))).toBe("warn:backend-down warn:ca-bundle");
  }
  const onceOlder = { ...single, status: { storedVersions: ["v1beta1", "v1"] } };
  expect(verdictOf(await live([onceOlder]))).toBe("block:backend-down block:ca-bundle");
});

test("an aggregated API that fails the API server's probe is blocked, although its pods are ready", async () => {
  const api = probed(aggregatedApi("example.test", CLIENT), "False", { reason: "FailedDiscoveryCheck" });
  expect(await live([api, ...UP])).toMatchObject([
    {
      severity: "block",
      message: expect.stringMatching(/FailedDiscoveryCheck.*no namespace can finish being deleted/),
    },
  ]);
});

test("a backend that an audit cannot see is unchecked", async () => {
  const alias = service("backend", { type: "ExternalName", externalName: "backend.test" });
  for (const objects of [
    [convertedKind("example.test", BY_URL)],
    [webhook(BY_URL)],
    [webhook(CLIENT), alias],
    [aggregatedApi("example.test", CLIENT), ...UP],
    [probed(aggregatedApi("example.test", CLIENT), "Unknown"), ...UP],
  ]) {
    expect(await live(objects)).toMatchObject([{ rule: "unchecked", severity: "note" }]);
  }
});

test("a kind that the server fails to list is unchecked, and the audit goes on", async () => {
  const cluster: any = {
    resolve: async () => undefined,
    serverTime: () => Promise.reject(new ApiError(0, "A proxy removes the Date header.")),
    async list({ kind }: { kind: string }) {
      if (kind === "APIService") throw new ApiError(503, "It is unavailable.");
      return kind === "ValidatingWebhookConfiguration" ? [webhook(CLIENT)] : [];
    },
  };
  expect((await audit([await readCluster(cluster)])).findings).toMatchObject([
    { rule: "backend-down", severity: "block" },
    { rule: "unchecked", object: "APIService", message: expect.stringContaining("It is unavailable.") },
  ]);
});
