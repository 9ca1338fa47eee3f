import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import path from "node:path";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { Agent, Controller } from "../../../components/index.ts";
import { COMPONENTS } from "../../../components/plugin/components.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { POLICY_FILE, underMocks } from "./mocked.ts";

const selector = { matchExpressions: [{ key: "label", operator: "In", values: ["app=web"] }] };
const agent = (opts) => new Agent("agent", {}, opts);

/** Each asks for what would read a cluster in a real update. */
const PROGRAMS: [string, (opts: object) => object][] = [
  ["KubeArmor", () => ({ agent: { tlsSecret: "ca" } })],
  ["KubeArmor", () => ({ restart: {} })],
  ["Agent", () => ({})],
  ["Controller", (opts) => ({ agent: agent(opts) })],
  ["Webhook", (opts) => ({ controller: new Controller("controller", { agent: agent(opts) }, opts) })],
  [
    "InjectionWebhook",
    () => ({ service: { namespace: "mesh", name: "injector" }, path: "/", carries: { label: "a" } }),
  ],
  ["StagedRestart", () => ({ triggers: [1] })],
  ["SecurityPolicy", () => ({ metadata: { namespace: "shop" }, spec: { selector } })],
  ["HardeningBaseline", () => ({ action: "Block" })],
  ["PolicySet", () => ({ files: [POLICY_FILE], namespaces: ["shop"] })],
];

let connections = 0;
const server = createServer((socket) => {
  connections += 1;
  socket.destroy();
});
const kubeconfig = path.join(temporaryDirectory("mocks"), "kubeconfig");

beforeAll(async () => {
  await once(server.listen(0, "127.0.0.1"), "listening");
  const clusters = [{ name: "a", cluster: { server: `https://127.0.0.1:${(server.address() as any).port}` } }];
  const contexts = [{ name: "a", context: { cluster: "a", user: "a" } }];
  const users = [{ name: "a", user: { token: "token" } }];
  writeFileSync(kubeconfig, JSON.stringify({ clusters, contexts, users, "current-context": "a" }));
  vi.stubEnv("KUBECONFIG", kubeconfig);
});
afterAll(() => void server.close());

test("every component is tried", () => {
  expect(new Set(PROGRAMS.map(([name]) => name))).toEqual(new Set(Object.keys(COMPONENTS)));
});

describe.each(PROGRAMS)("under mocks that only echo, %s", (name, args) => {
  test("gives outputs of the declared shapes, and opens no connection", async () => {
    const { outputs } = await underMocks(name, () => args({}));
    for (const [key, schema] of Object.entries(COMPONENTS[name]!.outputs)) schema.parse(outputs[key]);
    expect(connections).toBe(0);
  });

  test("previews with a provider of its own, and opens no connection", async () => {
    let opts;
    const withProvider = () => args((opts = { provider: new k8s.Provider("cluster", { kubeconfig }) }));
    const { resources } = await underMocks(name, withProvider, true, () => opts);
    expect([...resources.keys()]).toContain(`kubearmor:index:${name} it`);
    expect(connections).toBe(0);
  });
});

test("a list of waves that resolves to nothing holds the restart, as a missing report does", async () => {
  const afterOf = async (after) => {
    const { resources } = await underMocks("StagedRestart", () => ({ triggers: [1], after }));
    return [...resources.values()].find((inputs) => inputs.policy).policy.after;
  };
  const missing = await afterOf([pulumi.output(undefined)]);
  expect(missing).toHaveLength(1);
  expect(await afterOf(pulumi.output(undefined))).toEqual(missing);
  expect(await afterOf(undefined)).toBeUndefined();
});
