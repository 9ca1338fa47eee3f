import { afterAll, beforeAll, expect, test } from "vitest";
import { connect } from "../../../sdk/cluster/index.ts";
import { type Cluster, RESOURCES } from "../../../sdk/model/cluster.ts";
import { type Sandbox, startSandbox, waitFor } from "../../sandbox/index.ts";
import { startProxy } from "../../sandbox/proxy.ts";
import { budget, deployment } from "../../support/workloads.ts";

const { ConfigMap, Deployment } = RESOURCES;
let sandbox: Sandbox;
let cluster: Cluster;

beforeAll(async () => {
  sandbox = await startSandbox({ nodes: 1 });
  cluster = await connect({ kubeconfig: sandbox.kubeconfig });
});
afterAll(async () => {
  await cluster?.close();
  await sandbox?.stop();
});

test.concurrent("creates, patches and deletes under its own name, with preconditions", async () => {
  const ref = { namespace: "default", name: "notes" };
  await cluster.create(ConfigMap, { metadata: ref }, { dryRun: true });
  expect(await cluster.get(ConfigMap, ref)).toBeUndefined();

  const { metadata } = await cluster.create(ConfigMap, { metadata: ref, data: { a: "1" } });
  await expect(cluster.create(ConfigMap, { metadata: ref })).rejects.toMatchObject({ code: 409 });
  await cluster.patch(ConfigMap, ref, { data: { b: "2" } });
  await cluster.patch(ConfigMap, ref, [{ op: "remove", path: "/data/a" }], { type: "json" });
  const applied = await cluster.patch<any>(ConfigMap, ref, { metadata: ref, data: { b: "é" } }, { type: "apply" });
  expect(applied.data).toEqual({ b: "é" });
  expect(new Set(applied.metadata.managedFields.map(({ manager }) => manager))).toEqual(new Set(["pulumi-kubearmor"]));

  await expect(cluster.delete(ConfigMap, ref, { uid: "another" })).rejects.toMatchObject({ code: 409 });
  await cluster.delete(ConfigMap, ref, { uid: metadata.uid });
  await cluster.delete(ConfigMap, ref);
  expect(await cluster.get(ConfigMap, ref)).toBeUndefined();
});

test.concurrent("tells apart the ways in which an eviction is refused", async () => {
  const [tight, doubled, free] = ["tight", "doubled", "free"].map((name) => deployment(name, { replicas: 1 }));
  const budgets = [budget("tight", { minAvailable: 1 }), budget("doubled", { minAvailable: 0 })];
  await sandbox.deploy("evictions", [tight, doubled, free, budgets]);
  await sandbox.apply(budget("again", { minAvailable: 0 }, { app: "doubled" }), "evictions");
  const podOf = (name: string) => sandbox.pods("evictions", name)[0].metadata;

  await expect(cluster.evict(podOf("tight"))).rejects.toMatchObject({ code: 429, causes: ["DisruptionBudget"] });
  await expect(cluster.evict(podOf("doubled"))).rejects.toThrow(/evictions: This pod has more than one/);
  const victim = podOf("free");
  await expect(cluster.evict({ ...victim, uid: "another" })).rejects.toMatchObject({ code: 409 });
  await cluster.evict(victim);
  await waitFor("a successor", () => sandbox.pods("evictions", "free").some((pod) => pod.metadata.uid !== victim.uid));
});

test.concurrent("asks the server for kinds, the time and its health", async () => {
  expect(await cluster.resolve("apps/v1", "Deployment")).toEqual(Deployment);
  expect(await cluster.resolve("autoscaling/v1", "Scale")).toBeUndefined();
  expect(await cluster.resolve("absent.test/v1", "Thing")).toBeUndefined();
  const before = Date.now() - 1000;
  expect(await cluster.serverTime()).toSatisfy((time) => time > before && time <= Date.now());
  await cluster.checkReady();
});

test.concurrent(
  "reads a list of several compressed pages whole, although a token expires",
  async ({ onTestFinished }) => {
    const names = Array.from({ length: 270 }, (_, index) => `page-${1000 + index}`);
    const filler = { data: { text: "x".repeat(600) } };
    const labels = { paged: "yes" };
    await Promise.all(
      names.map((name) =>
        sandbox.api.post("/api/v1/namespaces/default/configmaps", { metadata: { name, labels }, ...filler }),
      ),
    );
    const proxy = await startProxy(sandbox.endpoint);
    const proxied = await connect({ kubeconfig: proxy.kubeconfig({ token: sandbox.endpoint.token }) });
    onTestFinished(() => proxied.close().then(proxy.stop));
    const continued: boolean[] = [];
    proxy.inject((exchange) =>
      continued.push(exchange.query.has("continue")) === 2 ? exchange.answer(410, "expired") : exchange.forward(),
    );
    const items = await proxied.list(ConfigMap, { labelSelector: "paged=yes" });
    expect(items.map(({ metadata }) => metadata.name)).toEqual(names);
    expect(continued).toEqual([false, true, false, true]);
  },
);
