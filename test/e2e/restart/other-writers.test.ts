import { expect, test } from "vitest";
import { isConfined, isReady, waitFor } from "../../sandbox/index.ts";
import { deployment } from "../../support/workloads.ts";
import { entry, NO_HARM, outcomes, useScenes } from "./scene.ts";

const scene = useScenes();
const STAMP = "pulumi-kubearmor/restart";
const stampOf = (object) => object.spec.template.metadata.annotations?.[STAMP];

const applyAs = ({ api }, manager, namespace, object, force = false) =>
  api.patch(
    `/apis/apps/v1/namespaces/${namespace}/deployments/${object.metadata.name}?fieldManager=${manager}&force=${force}`,
    object,
    "apply",
  );

test("a stamp that another writer strips is reported as reverted, with no contest", async () => {
  const r14 = await scene("r14", [deployment("web", { replicas: 1 })]);
  const { spec } = await r14.get("deployments", "web");
  const running = r14.run({ soak: "1m" });
  await waitFor("the stamp", async () => stampOf(await r14.get("deployments", "web")));
  await r14.sandbox.api.patch(r14.path("deployments", "web"), {
    spec: { template: { metadata: { annotations: null } } },
  });

  expect(outcomes(await running)).toEqual({ web: "skipped reverted" });
  await r14.sandbox.settled("r14");
  expect(await r14.verdict()).toMatchObject({ outages: [], touched: [] });
  expect((await r14.get("deployments", "web")).spec).toEqual(spec);
});

test("the stamp belongs to no kubectl manager, so stripping theirs restarts nothing", async () => {
  const r15 = await scene("r15", [deployment("web", { replicas: 1 })]);
  await r15.run();
  const { managedFields } = (await r15.get("deployments", "web")).metadata;
  const owners = managedFields.filter(({ fieldsV1 }) => JSON.stringify(fieldsV1).includes(STAMP));
  expect(owners.map(({ manager }) => manager)).toEqual(["pulumi-kubearmor"]);

  // Flux takes over the fields of kubectl's managers, and its next apply then drops them.
  const taken = managedFields.filter(({ manager }) => !manager.startsWith("kubectl"));
  await r15.sandbox.api.patch(r15.path("deployments", "web"), { metadata: { managedFields: taken } });
  const applied = await applyAs(r15.sandbox, "kustomize-controller", "r15", deployment("web", { replicas: 1 }), true);
  expect(stampOf(applied)).toBeDefined();
  await r15.sandbox.settled("r15");
  await r15.expectConfinedWithoutHarm();
});

test("a Deployment halfway through a rollout is skipped", async () => {
  const strategy = { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } };
  const r18 = await scene("r18", [deployment("web", { spec: { strategy } })]);
  r18.behave(() => ({ neverReady: true }));
  await r18.sandbox.apply(deployment("web", { spec: { strategy }, container: { image: "app:2" } }), "r18");
  await waitFor("the rollout's pod", () => r18.pods().length === 3);
  expect(outcomes(await r18.run())).toEqual({ web: "skipped mid-rollout" });
  expect(r18.writes()).toEqual([]);
});

test("a Deployment at zero, and one scaled to zero midway, finish at once", async () => {
  const r19 = await scene("r19", [deployment("parked", { replicas: 0 }), deployment("web")]);
  const running = r19.run({ soak: "10m" });
  await waitFor("a successor", () => r19.pods().some(isConfined));
  await r19.sandbox.api.patch(r19.path("deployments", "web"), { spec: { replicas: 0 } });
  expect(await running).toMatchObject({ state: "complete", counts: { current: 2, failed: 0 } });
  expect((await r19.get("deployments", "web")).spec.replicas).toBe(0);
  expect(r19.writes()).toEqual(["create pods/eviction"]);
});

test("after a surge the spec differs by the stamp alone, and its owner's next apply meets no conflict", async () => {
  const manifest = (minReadySeconds, progressDeadlineSeconds, maxSurge, maxUnavailable) =>
    deployment("web", {
      replicas: 4,
      spec: { minReadySeconds, progressDeadlineSeconds, strategy: { rollingUpdate: { maxSurge, maxUnavailable } } },
    });
  const owned = await scene("owned", [deployment("other", { replicas: 0 })], async (sandbox) => {
    await applyAs(sandbox, "owner", "owned", manifest(1, 60, "50%", 2));
    await sandbox.settled("owned");
  });
  const before = await owned.get("deployments", "web");
  expect(outcomes(await owned.run({ prefer: "surge" })).web).toBe("restarted surge");
  expect(await owned.verdict()).toMatchObject({ ...NO_HARM, minReady: { "owned/web": 4 } });

  const after = await owned.get("deployments", "web");
  before.spec.template.metadata.annotations = { [STAMP]: stampOf(after) };
  expect(after.spec).toEqual(before.spec);
  const fieldsOf = ({ metadata }) => metadata.managedFields.find(({ manager }) => manager === "owner").fieldsV1;
  expect(fieldsOf(after)).toEqual(fieldsOf(before));
  expect((await applyAs(owned.sandbox, "owner", "owned", manifest(2, 90, 3, 1))).spec.minReadySeconds).toBe(2);
});

test("where GitOps would end the hold the plan says so, and a hold that is ended is not contested", async () => {
  const manifest = deployment("web", { replicas: 1, spec: { minReadySeconds: 1 } });
  const reapply = (sandbox) => applyAs(sandbox, "argocd-controller", "gitops", manifest, true);
  const gitops = await scene("gitops", [deployment("other", { replicas: 0 })], async (sandbox) => {
    await reapply(sandbox);
    await sandbox.settled("gitops");
  });
  expect(entry(await gitops.plan(), "web")).toMatchObject({
    reason: "needs-downtime",
    detail: expect.stringMatching(/argocd-controller .* the old pod cannot be held/),
  });

  const policy = { allowDowntime: ["gitops/web"], soak: "4s", bake: "800ms" };
  expect(entry(await gitops.plan(policy), "web")).toMatchObject({
    method: "surge",
    notes: [expect.stringContaining("cannot be held")],
  });
  const running = gitops.run(policy);
  await waitFor("the soak", () => gitops.pods().some((pod) => isConfined(pod) && isReady(pod)));
  await reapply(gitops.sandbox);
  expect(entry(await running, "web").outcome).toBe("restarted");
  await gitops.expectConfinedWithoutHarm();
  manifest.spec.minReadySeconds = 2;
  expect((await applyAs(gitops.sandbox, "argocd-controller", "gitops", manifest)).spec.minReadySeconds).toBe(2);
});
