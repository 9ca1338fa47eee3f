import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { startSandbox, waitFor } from "../../sandbox/index.ts";
import { startPool } from "../../sandbox/pool.ts";
import { barePod, deployment } from "../../support/workloads.ts";
import { on, validating } from "../../unit/rules/objects.ts";
import { customOwner } from "../restart/scene.ts";

// In a pool of its own, the next sandbox is sure to get the API server of the last.
let pool: Awaited<ReturnType<typeof startPool>>;
beforeAll(async () => {
  pool = await startPool();
  vi.stubEnv("SANDBOX_POOL", pool.socket);
});
afterAll(async () => {
  vi.unstubAllEnvs();
  await pool?.stop();
});

async function borrow() {
  const sandbox = await startSandbox({ nodes: 1, audit: true });
  onTestFinished(() => sandbox.stop());
  return sandbox;
}

test("an API server is lent again with nothing left of its last borrower, until one kills it", async () => {
  const first = await borrow();
  const owner = await customOwner(first, "example.test/Widget", { namespace: "shop", name: "widget" });
  const held = barePod("held", { metadata: { finalizers: ["example.test/hold"], ownerReferences: [owner] } });
  await first.deploy("shop", [held, deployment("web")]);
  await (await first.user("visitor")).api.get("/version");
  await first.api.patch("/api/v1/namespaces/default", { metadata: { labels: { team: "red" } } });
  await first.api.delete("/apis/rbac.authorization.k8s.io/v1/clusterroles/view");
  await first.apply(validating("closed", { rules: [on("CREATE", "pods")] }));
  const tryPod = () => first.api.request("POST", "/api/v1/namespaces/shop/pods?dryRun=All", barePod("any"));
  await waitFor("pods to be refused", async () => (await tryPod()).code === 500);
  expect(first.auditLog()).not.toEqual([]);
  await first.stop();

  const second = await borrow();
  expect(second.endpoint.server).toBe(first.endpoint.server);
  expect([await second.api.find("/api/v1/namespaces/shop"), second.pods()]).toEqual([undefined, []]);
  expect(await second.api.find("/apis/example.test/v1/widgets")).toBeUndefined();
  expect((await second.api.get("/api/v1/namespaces/default")).metadata.labels).not.toHaveProperty("team");
  expect(await second.api.find("/apis/rbac.authorization.k8s.io/v1/clusterroles/view")).toBeDefined();
  expect(second.auditLog()).toEqual([]);
  await second.deploy("shop", deployment("web"));
  expect(second.pods("shop")).toHaveLength(2);

  await second.controlPlane.killApiServer();
  await expect(second.api.get("/version")).rejects.toThrow();
  await second.stop();
  expect((await borrow()).endpoint.token).not.toBe(first.endpoint.token);
});
