// Fire drills for what an audit finds in a running cluster. Each shows the harm on the real API server, audits it under
// the role that the manual gives, makes the edit that the finding advises, and sees the harm and the finding end.

import { once } from "node:events";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { policyDefinition } from "../../../components/objects/crds.ts";
import { DEFAULT_VERSION } from "../../../components/settings/version.ts";
import { audit } from "../../../sdk/audit/audit.ts";
import { readCluster } from "../../../sdk/audit/live.ts";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { policyKinds } from "../../../sdk/model/installation.ts";
import { base64, type Certificate, selfSigned, selfSignedFor } from "../../sandbox/certificate.ts";
import { type Identity, type Sandbox, startSandbox, waitFor } from "../../sandbox/index.ts";
import { rolesFor } from "../../support/manual.ts";
import { command } from "../../unit/rules/command.ts";
import { aggregatedApi, convertedKind } from "../../unit/rules/extensions.ts";
import { namespace, on, service, validating } from "../../unit/rules/objects.ts";
import { ACCEPTED, POLICY, REFUSED } from "../../unit/rules/policy-files.ts";

const [{ rules }] = rolesFor("audit");

const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const GONE = { service: { namespace: "hooks", name: "gone" } };

let sandbox: Sandbox;
let auditor: Identity;
beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 0 });
  auditor = await sandbox.user("auditor", rules);
});
afterAll(() => sandbox?.stop());

async function findingsOn(name: string) {
  const { findings } = await audit([await withCluster({ kubeconfig: auditor.kubeconfig }, readCluster)]);
  // An unread kind is named by itself, and would show that the manual's role falls short.
  expect(findings.filter(({ object }) => !object.includes("/"))).toEqual([]);
  return findings.filter(({ object, rule }) => object.endsWith(`/${name}`) && rule !== "unchecked");
}

const blocked = (rule: string, message: RegExp) => [
  { rule, severity: "block", message: expect.stringMatching(message) },
];

const answers = (code: number, method: string, path: string, body?: object) =>
  waitFor(`a ${code} from ${path}`, async () => {
    const answer = await sandbox.api.request(method, path, body);
    return answer.code === code && answer;
  });

/** A webhook on loopback that admits and converts whatever it is sent. */
async function serve(certificate: Certificate) {
  const server = https.createServer(certificate, async (incoming, outgoing) => {
    const { apiVersion, kind, request } = (await json(incoming)) as any;
    const convertedObjects = request.objects?.map((object: object) => ({
      ...object,
      apiVersion: request.desiredAPIVersion,
    }));
    const response = { uid: request.uid, allowed: true, convertedObjects, result: { status: "Success" } };
    outgoing.setHeader("content-type", "application/json").end(JSON.stringify({ apiVersion, kind, response }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `https://127.0.0.1:${(server.address() as AddressInfo).port}/`, caBundle: base64(certificate.cert) };
}

const expired = (host = "127.0.0.1") =>
  selfSignedFor({ from: Date.parse("2020-01-01"), to: Date.parse("2021-01-01") }, host);

test("ca-bundle: a webhook that is up refuses every request once its authority has expired", async () => {
  const gate = validating("stale", {
    clientConfig: await serve(await expired()),
    rules: [on("CREATE", "limitranges")],
  });
  const create = (code: number) =>
    answers(code, "POST", "/api/v1/namespaces/default/limitranges?dryRun=All", { metadata: { name: "a" } });
  await sandbox.apply(gate);
  expect((await create(500)).body.message).toContain("certificate has expired");
  expect(await findingsOn("stale")).toMatchObject(
    blocked("ca-bundle", /expired at 2021-01-01T.*CREATE limitranges, are being refused/),
  );

  const renewed = await serve(await selfSigned("127.0.0.1"));
  const caBundle = base64((await expired()).cert + Buffer.from(renewed.caBundle, "base64").toString());
  await sandbox.api.patch("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/stale", {
    webhooks: [{ ...gate.webhooks[0], clientConfig: { ...renewed, caBundle } }],
  });
  await create(201);
  expect(await findingsOn("stale")).toEqual([]);
});

test("backend-down: a webhook whose Service lacks its port refuses every request", async () => {
  const clientConfig = { service: { namespace: "hooks", name: "moved" } };
  const gate = validating("moved", { clientConfig, rules: [on("CREATE", "podtemplates")] });
  const template = { metadata: { name: "a" }, template: { spec: { containers: [{ name: "a", image: "a" }] } } };
  const create = (code: number) =>
    answers(code, "POST", "/api/v1/namespaces/default/podtemplates?dryRun=All", template);
  await sandbox.apply([namespace("hooks"), service("moved", { ports: [{ port: 8443 }] }), gate]);
  await waitFor("the port to be missed", async () => (await create(500)).body.message.includes("no service port 443"));
  expect(await findingsOn("moved")).toMatchObject(blocked("backend-down", /hooks\/moved has no port 443/));

  await sandbox.api.delete("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/moved");
  await create(201);
});

describe("a conversion webhook", () => {
  /** Defines Widgets, and sees that they can be written in the version that is stored, and in no other. */
  async function define(group: string, clientConfig: object) {
    const create = (version: string, code: number) =>
      answers(code, "POST", `/apis/${group}/${version}/namespaces/default/widgets`, {
        apiVersion: `${group}/${version}`,
        kind: "Widget",
        metadata: { generateName: "w" },
      });
    await sandbox.api.post(CRDS, convertedKind(group, clientConfig));
    await create("v1", 201);
    const refusal = (await create("v2", 500)).body.message;
    const edit = (conversion: object) => sandbox.api.patch(`${CRDS}/widgets.${group}`, { spec: { conversion } });
    return { refusal, edit, works: () => create("v2", 201) };
  }

  test("backend-down: without its Service, the other version fails", async () => {
    const { refusal, edit, works } = await define("gone.test", GONE);
    expect(refusal).toContain('service "gone" not found');
    expect(await findingsOn("widgets.gone.test")).toMatchObject(
      blocked("backend-down", /hooks\/gone does not exist.* as v2 fail.*strategy: None/),
    );

    await edit({ strategy: "None", webhook: null });
    await works();
    expect(await findingsOn("widgets.gone.test")).toEqual([]);
  });

  test("ca-bundle: with an expired authority, the other version fails", async () => {
    const { refusal, edit, works } = await define("stale.test", await serve(await expired()));
    expect(refusal).toContain("certificate has expired");
    expect(await findingsOn("widgets.stale.test")).toMatchObject(blocked("ca-bundle", /expired at .* as v2 fail/));

    await edit({ webhook: { clientConfig: await serve(await selfSigned("127.0.0.1")) } });
    await works();
    expect(await findingsOn("widgets.stale.test")).toEqual([]);
  });
});

describe("policy-invalid", () => {
  const POLICIES = "/apis/security.kubearmor.com/v1/namespaces/default/kubearmorpolicies";
  const tryFile = (text: string) =>
    sandbox.api.request("POST", `${POLICIES}?dryRun=All&fieldValidation=Strict`, Buffer.from(text), {
      "content-type": "application/yaml",
    });

  beforeAll(async () => {
    for (const kind of policyKinds) await sandbox.api.post(CRDS, policyDefinition(kind, DEFAULT_VERSION));
    await waitFor("policies to be served", async () => (await tryFile(POLICY)).code === 201);
  });
  afterEach(() => sandbox.api.delete(POLICIES));

  test("a strict API server refuses each file that is blocked, and accepts each that passes", async () => {
    const verdicts = [];
    for (const [title, from, to] of [...REFUSED, ...ACCEPTED]) {
      const { code } = await tryFile(POLICY.replace(from, to));
      verdicts.push([title, [400, 422].includes(code) ? "refused" : code]);
    }
    expect(verdicts).toEqual([
      ...REFUSED.map(([title]) => [title, "refused"]),
      ...ACCEPTED.map(([title]) => [title, 201]),
    ]);
  });

  test("a lenient one stores a weaker policy than was written, and the live audit finds it", async () => {
    /** As `kubectl apply --validate=false` sends it. */
    const applied = (text: string) => {
      const annotations = { "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify(parse(text)) };
      return { ...parse(text), metadata: { ...parse(text).metadata, annotations } };
    };
    const { spec } = await sandbox.api.post(POLICIES, applied(POLICY.replace("recursive", "recursve")));
    expect(spec.process.matchDirectories).toEqual([{ dir: "/opt/" }]);
    expect(await findingsOn("no-apt")).toMatchObject(blocked("policy-invalid", /recursve: .* the API server dropped/));

    await sandbox.api.patch(`${POLICIES}/no-apt`, applied(POLICY));
    expect(await findingsOn("no-apt")).toEqual([]);
  });

  test("the command finds a policy that blocks everything, which the API server stores without a word", async () => {
    await sandbox.api.post(POLICIES, parse(POLICY.replace("no-apt", "all").replace("/opt/", "/")));
    const { code, stdout } = await command(["audit", "--kubeconfig", auditor.kubeconfig]);
    expect(stdout).toMatch(
      /^block +policy-blocks-everything +KubeArmorPolicy\/default\/all\n[^]* KubeArmor objects?, /,
    );
    expect(code).toBe(1);
  });
});

test("backend-down: an aggregated API whose Service is gone holds up the deletion of any namespace", async () => {
  await sandbox.api.post("/api/v1/namespaces", namespace("leaving"));
  await sandbox.api.post("/apis/apiregistration.k8s.io/v1/apiservices", aggregatedApi("aggregated.test", GONE));
  await answers(503, "GET", "/apis/aggregated.test/v1");
  await waitFor("discovery to list it", async () =>
    JSON.stringify(await sandbox.api.get("/apis")).includes("aggregated.test"),
  );
  await sandbox.api.delete("/api/v1/namespaces/leaving");
  await waitFor("the deletion to stall", async () => {
    const { status } = await sandbox.api.get("/api/v1/namespaces/leaving");
    return status.conditions?.some(({ reason }: any) => reason === "DiscoveryFailed");
  });
  expect(await findingsOn("v1.aggregated.test")).toMatchObject(
    blocked("backend-down", /hooks\/gone does not exist.*no namespace can finish.*delete this APIService/),
  );

  await sandbox.api.delete("/apis/apiregistration.k8s.io/v1/apiservices/v1.aggregated.test");
  await answers(404, "GET", "/api/v1/namespaces/leaving");
});

test("ca-bundle: an aggregated API whose authority has expired fails, although its backend is up", async () => {
  const [host, path] = ["metrics.hooks.svc", "/apis/apiregistration.k8s.io/v1/apiservices/v1.metrics.test"];
  const [stale, renewed] = [await expired(host), await selfSigned(host)];
  const server = https.createServer(stale, ({ url }, outgoing) => {
    const resources = { apiVersion: "v1", kind: "APIResourceList", groupVersion: "metrics.test/v1", resources: [] };
    outgoing.writeHead(url!.startsWith("/apis/metrics.test/v1") ? 200 : 404, { "content-type": "application/json" });
    outgoing.end(JSON.stringify(resources));
  });
  const endpoints = {
    apiVersion: "discovery.k8s.io/v1",
    kind: "EndpointSlice",
    metadata: { name: "metrics", namespace: "hooks", labels: { "kubernetes.io/service-name": "metrics" } },
    addressType: "IPv4",
    ports: [{ name: "", port: 443 }],
    endpoints: [{ addresses: ["192.0.2.1"] }],
  };
  await sandbox.apply([namespace("hooks"), service("metrics", {}), endpoints]);
  const { clusterIP } = (await sandbox.api.get("/api/v1/namespaces/hooks/services/metrics")).spec;
  sandbox.routes.push((address) =>
    address === clusterIP ? (socket) => void server.emit("connection", socket) : undefined,
  );
  const client = { service: { namespace: "hooks", name: "metrics" }, caBundle: base64(stale.cert) };
  await sandbox.apply(aggregatedApi("metrics.test", client));
  await waitFor("its certificate to be refused", async () => {
    // Newer servers find it in their probe, and older ones only in a request.
    const said = [await answers(503, "GET", "/apis/metrics.test/v1"), await sandbox.api.get(path)];
    return JSON.stringify(said).includes("certificate has expired");
  });
  const findings = (await findingsOn("v1.metrics.test")).filter(({ rule }) => rule === "ca-bundle");
  expect(findings).toMatchObject(blocked("ca-bundle", /every request to metrics.test\/v1 fails/));

  server.setSecureContext(renewed);
  await sandbox.api.patch(path, { spec: { caBundle: base64(renewed.cert) } });
  await answers(200, "GET", "/apis/metrics.test/v1");
  expect(await findingsOn("v1.metrics.test")).toEqual([]);
});
