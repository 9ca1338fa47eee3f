import { expect, test } from "vitest";
import { isConfined, waitFor } from "../../sandbox/index.ts";
import { barePod, budget, claim, daemonSet, deployment, replicaSet, statefulSet } from "../../support/workloads.ts";
import { customOwner, entry, NO_HARM, outcomes, useScenes } from "./scene.ts";

const scene = useScenes();
const ONE_STAGE = { stages: [{ name: "all" }] };

test("30 Deployments are restarted in stages within the limit, and a second run does nothing", async () => {
  const fleet = Array.from({ length: 30 }, (_, index) => [
    deployment(`app-${index}`, { replicas: 1 + (index % 3) }),
    index % 4 === 1 ? [budget(`app-${index}`, { minAvailable: 1 })] : [],
  ]);
  const r1 = await scene("r1", fleet);
  const policy = { preflight: true, concurrency: { workloads: 6, pods: 6 } };

  const plan = await r1.plan(policy);
  expect(plan.workloads.map(({ stage }) => stage)).toEqual(["canary", ...Array(29).fill("stateless")]);
  expect(r1.writes()).toEqual([]);

  expect(await r1.run(policy)).toMatchObject({ state: "complete", counts: { restarted: 30 } });
  const { peak, touched } = await r1.verdict();
  expect(peak.workloads).toBeGreaterThan(1);
  expect(peak.workloads).toBeLessThanOrEqual(6);
  expect(touched[0]).toBe(`r1/${plan.workloads[0].name}`);
  await r1.expectConfinedWithoutHarm();

  const writes = r1.writes();
  expect(writes.filter((write) => write === "create events")).toHaveLength(30);
  expect(await r1.run(policy)).toMatchObject({ state: "complete", idle: true, counts: { current: 30 } });
  expect(r1.writes()).toEqual(writes);
});

test("each pod of a StatefulSet, a lone ReplicaSet and a DaemonSet is evicted exactly once", async () => {
  const r2 = await scene("r2", [statefulSet("db", { replicas: 3 }), replicaSet("lone"), daemonSet("logs")]);
  expect(outcomes(await r2.run())).toEqual({ db: "restarted evict", lone: "restarted evict", logs: "restarted evict" });
  await r2.expectConfinedWithoutHarm();
  expect(r2.writes().filter((write) => write !== "create events")).toEqual(Array(8).fill("create pods/eviction"));
});

test("two one-pod StatefulSets under one budget go one after the other", async () => {
  const one = (name) => statefulSet(name, { replicas: 1, labels: { tier: "db" } });
  const r4 = await scene("r4", [one("a"), one("b"), budget("db", { minAvailable: 1 }, { tier: "db" })]);
  r4.behave(() => ({ startMs: 500 }));
  expect(await r4.run({ ...ONE_STAGE, allowDowntime: ["r4/*"] })).toMatchObject({ counts: { restarted: 2 } });
  const { budgets, brokenBudgets } = await r4.verdict();
  expect(brokenBudgets).toEqual([]);
  expect(budgets["r4/db"].map(({ ready }) => ready)).toEqual([2, 1, 2, 1, 2]);
});

test("a one-pod Deployment surges; a one-pod Rollout waits for consent, and is then evicted", async () => {
  const r5 = await scene("r5", [deployment("web", { replicas: 1 })], async (sandbox) => {
    const owner = await customOwner(sandbox, "argoproj.io/Rollout", { namespace: "r5", name: "canary" });
    await sandbox.deploy("r5", replicaSet("canary-5d4f8", { replicas: 1, metadata: { ownerReferences: [owner] } }));
  });
  expect(outcomes(await r5.run())).toEqual({ web: "restarted surge", canary: "skipped needs-downtime" });
  expect(await r5.verdict()).toMatchObject({ ...NO_HARM, touched: ["r5/web"] });

  expect(outcomes(await r5.run({ allowDowntime: ["r5/rollout/canary"] })).canary).toBe("restarted evict");
  expect(r5.writes()).not.toContain("patch replicasets");
  expect(r5.pods().every(isConfined)).toBe(true);
});

test("a budget that never opens is surged past, one pod at a time", async () => {
  const r6 = await scene("r6", [
    [deployment("one", { replicas: 1 }), budget("one", { minAvailable: 1 })],
    [deployment("four", { replicas: 4 }), budget("four", { maxUnavailable: 0 })],
  ]);
  expect(outcomes(await r6.run(ONE_STAGE))).toEqual({ one: "restarted surge", four: "restarted surge" });
  await r6.expectConfinedWithoutHarm();
  expect(r6.writes()).not.toContain("create pods/eviction");
});

test("a ReadWriteOnce claim needs consent, and is then evicted, never surged", async () => {
  const r7 = await scene("r7", [claim("blog-data"), deployment("blog", { replicas: 1, claim: "blog-data" })]);
  expect(entry(await r7.plan(), "blog")).toMatchObject({
    reason: "needs-downtime",
    detail: expect.stringMatching(/claim blog-data is ReadWriteOnce.*"r7\/blog" to allowDowntime/),
  });
  expect(outcomes(await r7.run({ allowDowntime: ["r7/blog"] }))).toEqual({ blog: "restarted evict" });
  expect(r7.writes()).not.toContain("patch deployments");
});

test("a full quota is named, and no stamp is left", async () => {
  const quota = { apiVersion: "v1", kind: "ResourceQuota", metadata: { name: "tight" }, spec: { hard: { pods: "1" } } };
  const r8 = await scene("r8", [deployment("web", { replicas: 1 })], async (sandbox) => {
    await sandbox.apply(quota, "r8");
    const path = "/api/v1/namespaces/r8/resourcequotas/tight";
    await waitFor("the quota's count", async () => (await sandbox.api.get(path)).status.used?.pods === "1");
  });
  expect(entry(await r8.plan(), "web")).toMatchObject({
    reason: "needs-downtime",
    detail: expect.stringContaining("ResourceQuota tight"),
  });
  expect(outcomes(await r8.run({ preflight: true }))).toEqual({ web: "skipped needs-downtime" });
  expect(r8.writes()).toEqual([]);
  // The dry run's quota error is a false alarm for an eviction.
  expect(outcomes(await r8.run({ preflight: true, allowDowntime: ["r8/web"] }))).toEqual({ web: "restarted evict" });
});

test("two budgets over one pod are both named, and the other workloads proceed", async () => {
  const twice = ["first", "second"].map((name) => budget(name, { maxUnavailable: 1 }, { app: "web" }));
  // The budgets come last: when a pod changes, their controller counts it for only one of them.
  const r9 = await scene("r9", [deployment("web", { replicas: 3 }), deployment("api")], (it) => it.apply(twice, "r9"));
  expect(entry(await r9.plan(), "web").detail).toContain("first and second");
  expect(outcomes(await r9.run())).toEqual({ web: "skipped overlapping-budgets", api: "restarted evict" });
  expect((await r9.verdict()).touched).toEqual(["r9/api"]);
  expect(r9.writes().filter((write) => write.includes("pods"))).toHaveLength(2);
});

test("an OnDelete StatefulSet is evicted pod by pod, unless an operator owns it", async () => {
  const spec = { updateStrategy: { type: "OnDelete" } };
  const r13 = await scene("r13", [statefulSet("plain", { replicas: 3, spec })], async (sandbox) => {
    const type = "elasticsearch.k8s.elastic.co/Elasticsearch";
    const owner = await customOwner(sandbox, type, { namespace: "r13", name: "search" });
    await sandbox.deploy("r13", statefulSet("owned", { replicas: 3, spec, metadata: { ownerReferences: [owner] } }));
  });
  const report = await r13.run();
  expect(outcomes(report)).toEqual({ plain: "restarted evict", owned: "skipped operator-owned" });
  expect(entry(report, "owned").detail).toContain("elasticsearch search eck.k8s.elastic.co/restart-trigger");
  expect(await r13.verdict()).toMatchObject({ ...NO_HARM, touched: ["r13/plain"], minReady: { "r13/plain": 2 } });
  expect(r13.pods("plain").every(isConfined)).toBe(true);
});

test("a partitioned StatefulSet is restarted on the revisions that it has; a pending change is not shipped", async () => {
  const sets = await scene(
    "revisions",
    [
      statefulSet("split", { replicas: 3, spec: { updateStrategy: { rollingUpdate: { partition: 2 } } } }),
      statefulSet("pending", { spec: { updateStrategy: { type: "OnDelete" } } }),
    ],
    async (sandbox) => {
      const patch = { spec: { template: { spec: { containers: [{ name: "app", image: "app:2" }] } } } };
      for (const name of ["split", "pending"]) {
        await sandbox.api.patch(`/apis/apps/v1/namespaces/revisions/statefulsets/${name}`, patch);
      }
      await waitFor("split-2", () => sandbox.pods("revisions").some((pod) => pod.spec.containers[0].image === "app:2"));
      await sandbox.settled("revisions");
    },
  );
  expect(outcomes(await sets.run())).toEqual({ split: "restarted evict", pending: "skipped pending-change" });
  await sets.verdict();
  const images = sets.pods("split").map((pod) => `${pod.metadata.name} ${pod.spec.containers[0].image}`);
  expect(images.sort()).toEqual(["split-0 app:1", "split-1 app:1", "split-2 app:2"]);
});

test("Rook's OSDs go one at a time while the operator swaps their budget, and Ceph's health holds each step", async () => {
  const labels = { role: "osd" };
  const shared = budget("rook-ceph-osd", { maxUnavailable: 1 }, labels);
  const rook = await scene("rook", [shared], async (sandbox) => {
    const status = { ceph: { health: "HEALTH_OK" } };
    const owner = await customOwner(
      sandbox,
      "ceph.rook.io/CephCluster",
      { namespace: "rook", name: "ceph" },
      { status },
    );
    const options = {
      replicas: 1,
      labels,
      metadata: { ownerReferences: [owner] },
      spec: { strategy: { type: "Recreate" } },
    };
    await sandbox.deploy(
      "rook",
      ["osd-0", "osd-1", "osd-2"].map((name) => deployment(name, options)),
    );
  });
  const { api } = rook.sandbox;
  const setHealth = (health) =>
    api.patch("/apis/ceph.rook.io/v1/namespaces/rook/cephclusters/ceph", { status: { ceph: { health } } });
  const budgets = "/apis/policy/v1/namespaces/rook/poddisruptionbudgets";
  const fresh = () => rook.pods().filter(isConfined);
  const healthyAt: number[] = [];
  // An OSD is Ready only once the operator has reacted. Ceph is clean later still, which Ready does not show.
  rook.behave(() => ({ neverReady: true }));
  async function operator() {
    for (const down of [1, 2, 3]) {
      await waitFor("an OSD to be replaced", () => fresh().length >= down);
      const osd = fresh().find(
        (pod) => !pod.status.conditions?.some((it) => it.type === "Ready" && it.status === "True"),
      );
      const other = rook.pods().find((pod) => pod.metadata.labels.app !== osd.metadata.labels.app);
      await setHealth("HEALTH_WARN");
      await api.post(budgets, budget("other-zone", { maxUnavailable: 0 }, { app: other.metadata.labels.app }));
      await api.delete(`${budgets}/rook-ceph-osd`);
      await waitFor("its kubelet", () => fresh().every((pod) => pod.status.phase === "Running"));
      rook.sandbox.kubelets.change(osd, {});
      await new Promise((resolve) => setTimeout(resolve, 1000));
      await api.post(budgets, shared);
      await api.delete(`${budgets}/other-zone`);
      healthyAt.push(Date.now());
      await setHealth("HEALTH_OK");
    }
  }
  const resource = { apiVersion: "ceph.rook.io/v1", kind: "CephCluster", namespace: "rook", name: "ceph" };
  const [report] = await Promise.all([
    rook.run({
      ...ONE_STAGE,
      allowOperatorOwned: ["rook/cephcluster/ceph"],
      allowDowntime: ["rook/osd-*"],
      gates: [{ resource: { ...resource, field: "status.ceph.health", equals: "HEALTH_OK" } }],
    }),
    operator(),
  ]);
  expect(Object.values(outcomes(report))).toEqual(Array(3).fill("restarted evict"));
  const { pods, peak, brokenBudgets } = await rook.verdict();
  expect({ atOnce: peak.workloads, brokenBudgets }).toEqual({ atOnce: 1, brokenBudgets: [] });
  const [, second, third] = pods.flatMap(({ deletedAt }) => deletedAt ?? []).sort();
  expect(second).toBeGreaterThan(healthyAt[0]);
  expect(third).toBeGreaterThan(healthyAt[1]);
  expect(rook.writes()).not.toContain("patch deployments");
});

test("owners have a say, and what nothing would recreate is left", async () => {
  const recreate = { replicas: 1, spec: { strategy: { type: "Recreate" } } };
  const namespace = {
    apiVersion: "v1",
    kind: "Namespace",
    metadata: { name: "owners", annotations: { "pulumi-kubearmor/allow-downtime": "true" } },
  };
  const owners = await scene("owners", [
    namespace,
    deployment("skipped", { metadata: { annotations: { "pulumi-kubearmor/skip": "true" } } }),
    deployment("autoscaler", { annotations: { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" } }),
    deployment("karpenter", { annotations: { "karpenter.sh/do-not-disrupt": "true" } }),
    deployment("consents", recreate),
    deployment("declines", { ...recreate, metadata: { annotations: { "pulumi-kubearmor/allow-downtime": "false" } } }),
    barePod("bare"),
  ]);
  expect(outcomes(await owners.run())).toEqual({
    skipped: "skipped owner-skip",
    autoscaler: "skipped do-not-disrupt",
    karpenter: "skipped do-not-disrupt",
    consents: "restarted recreate",
    declines: "skipped needs-downtime",
    bare: "skipped bare-pod",
  });
  expect((await owners.verdict()).touched).toEqual(["owners/consents"]);
});

test("a template that admission now refuses, or would not inject, is found before any pod is lost", async () => {
  const admission = await scene("admission", [deployment("refused"), deployment("shy"), deployment("fine")]);
  await admission.sandbox.addWebhook({
    namespaces: ["admission"],
    mutate(pod) {
      if (pod.metadata.labels.app === "refused") throw new Error("images must be signed");
      if (pod.metadata.labels.app !== "shy") pod.metadata.labels.mesh = "v2";
    },
  });
  const policy = { until: { label: "mesh", value: "v2" }, injector: undefined, preflight: true };
  const skips = { refused: "skipped admission-refused", shy: "skipped would-not-inject" };
  const plan = await admission.plan(policy);
  expect(outcomes(plan)).toEqual({ ...skips, fine: "planned evict" });
  expect(entry(plan, "refused").detail).toContain("images must be signed");
  expect(outcomes(await admission.run(policy))).toEqual({ ...skips, fine: "restarted evict" });
  expect((await admission.verdict()).touched).toEqual(["admission/fine"]);
});

test("with triggers alone, each change restarts the pods that are older than it, once", async () => {
  const triggered = await scene("triggers", [deployment("web"), deployment("one", { replicas: 1 })]);
  const run = (trigger) => triggered.run({ ...ONE_STAGE, until: undefined, injector: undefined, triggers: [trigger] });
  expect((await run("ca-2025")).counts.restarted).toBe(2);
  expect(await run("ca-2025")).toMatchObject({ idle: true, counts: { current: 2 } });
  expect(await triggered.verdict()).toMatchObject(NO_HARM);
  expect((await run("ca-2026")).counts.restarted).toBe(2);
  expect((await triggered.verdict()).pods).toHaveLength(9);
});
