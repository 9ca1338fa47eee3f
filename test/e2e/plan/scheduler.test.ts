// What the plan foretells of the real scheduler and controllers. Where a workload is skipped, the test goes on to take
// the step by hand, which shows that the harm was real.
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { waitFor, type Sandbox } from "../../sandbox/index.ts";
import { budget, claim, daemonSet, deployment, statefulSet } from "../../support/workloads.ts";
import { entry, NO_HARM, outcomes, useScenes } from "../restart/scene.ts";

const scene = useScenes();
const QUICK = { bake: "0s" };
const UNTOUCHED = { ...NO_HARM, touched: [] };
const NODE = "/api/v1/nodes/node-1";
const onNode1 = {
  nodeSelectorTerms: [{ matchFields: [{ key: "metadata.name", operator: "In", values: ["node-1"] }] }],
};

let sandbox: Sandbox;
beforeAll(async () => {
  ({ sandbox } = await scene("spare", [deployment("idle", { replicas: 0 })]));
  await sandbox.apply({
    apiVersion: "scheduling.k8s.io/v1",
    kind: "PriorityClass",
    metadata: { name: "urgent" },
    value: 1000,
  });
});

const evict = ({ metadata: { namespace, name } }) =>
  sandbox.api.post(`/api/v1/namespaces/${namespace}/pods/${name}/eviction`, {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { namespace, name },
  });

/** Gives node-1 this many places of a resource of the test's own, and returns the options of a pod that takes one. */
async function places(name: string, count: number) {
  const resource = `example.com/${name}`;
  const amount = { [resource]: `${count}` };
  await sandbox.api.patch(`${NODE}/status`, { status: { capacity: amount, allocatable: amount } });
  return { container: { resources: { limits: { [resource]: "1" } } } };
}

async function closeNode(spec: object) {
  await sandbox.api.patch(NODE, { spec });
  onTestFinished(async () => void (await sandbox.api.patch(NODE, { spec: { taints: null, unschedulable: null } })));
}

describe("on a full node", () => {
  test.each([
    ["surge", 1],
    ["eviction", 2],
  ])("a workload with a priority is skipped, as its %s would preempt a bystander", async (method, replicas) => {
    const takesOne = await places(method, replicas + 1);
    const { run, verdict, pods, path } = await scene(method, [
      deployment("web", { ...takesOne, replicas, pod: { priorityClassName: "urgent" } }),
      deployment("bystander", { ...takesOne, replicas: 1 }),
      budget("bystander", { minAvailable: 1 }),
    ]);
    const report = await run({ ...QUICK, exclude: [`${method}/bystander`] });
    expect(entry(report, "web")).toMatchObject({ reason: "no-room", detail: expect.stringContaining("preempt") });
    expect(await verdict()).toMatchObject(UNTOUCHED);

    const [{ metadata: bystander }] = pods("bystander");
    const stamp = { spec: { template: { metadata: { annotations: { by: "hand" } } } } };
    sandbox.kubelets.change(pods("web")[0], { stopMs: 20_000 });
    await (replicas === 1 ? sandbox.api.patch(path("deployments", "web"), stamp) : evict(pods("web")[0]));
    await waitFor("the preemption", () => !pods("bystander").some(({ metadata }) => metadata.uid === bystander.uid));
  });

  test("three surges take turns at the one spare place, and preempt nobody", async () => {
    const takesOne = await places("queue", 5);
    const urgent = { ...takesOne, replicas: 1, pod: { priorityClassName: "urgent" } };
    const { run, verdict, behave } = await scene("queue", [
      ...["a", "b", "c"].map((name) => deployment(name, urgent)),
      deployment("bystander", { ...takesOne, replicas: 1 }),
    ]);
    behave(() => ({ startMs: 200 }));
    const report = await run({ ...QUICK, stages: [{ name: "all" }], exclude: ["queue/bystander"] });
    expect(report.counts).toMatchObject({ restarted: 3, skipped: 1 });
    const { touched, ...rest } = await verdict();
    expect(rest).toMatchObject(NO_HARM);
    expect(touched.sort()).toEqual(["queue/a", "queue/b", "queue/c"]);
  });

  test("what needs no spare room is restarted, and the bystander is left alone", async () => {
    const takesOne = await places("turns", 5);
    const { run, verdict } = await scene("turns", [
      deployment("web", takesOne),
      statefulSet("db", { ...takesOne, pod: { priorityClassName: "urgent" } }),
      deployment("bystander", { ...takesOne, replicas: 1 }),
    ]);
    expect(outcomes(await run(QUICK))).toEqual({
      web: "restarted evict",
      db: "restarted evict",
      bystander: "skipped no-room",
    });
    expect(await verdict()).toMatchObject({ ...NO_HARM, touched: ["turns/web", "turns/db"] });
  });
});

describe("a pod that could not come back is kept", () => {
  test("a DaemonSet's, on a node that was tainted later", async () => {
    const { run, verdict, pods, get } = await scene("tainted", [daemonSet("logs")]);
    await closeNode({ taints: [{ key: "gpu", effect: "NoSchedule" }] });
    const { reason, detail } = entry(await run(QUICK), "logs");
    expect([reason, detail]).toEqual(["nowhere-to-go", expect.stringContaining("node node-1 has the taint gpu")]);
    expect(await verdict()).toMatchObject(UNTOUCHED);

    await evict(pods("logs").find(({ spec }) => spec.nodeName === "node-1"));
    const wanted = async () => (await get("daemonsets", "logs")).status.desiredNumberScheduled;
    await waitFor(
      "the controller to give the node up",
      async () => pods("logs").length === 2 && (await wanted()) === 2,
    );
  });

  test("one that matchFields, or its volume, ties to a cordoned node", async () => {
    const volume = {
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name: "local" },
      spec: {
        capacity: { storage: "1Gi" },
        accessModes: ["ReadWriteOnce"],
        local: { path: "/mnt/disk" },
        nodeAffinity: {
          required: {
            nodeSelectorTerms: [
              { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: ["node-1"] }] },
            ],
          },
        },
      },
    };
    await sandbox.apply(volume);
    const { run, verdict, pods } = await scene("cordoned", [
      deployment("pinned", {
        pod: { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: onNode1 } } },
      }),
      { ...claim("disk"), spec: { ...claim("disk").spec, volumeName: "local" } },
      deployment("local", { claim: "disk" }),
    ]);
    await closeNode({ unschedulable: true });
    const report = await run(QUICK);
    expect(outcomes(report)).toEqual({ pinned: "skipped nowhere-to-go", local: "skipped nowhere-to-go" });
    expect(entry(report, "local").detail).toContain("its volume local ties it");
    expect(await verdict()).toMatchObject(UNTOUCHED);

    for (const name of ["pinned", "local"]) {
      await evict(pods(name)[0]);
      await waitFor(`${name}'s successor to be stuck`, () =>
        pods(name).some(({ status }) => status.conditions?.some(({ reason }) => reason === "Unschedulable")),
      );
    }
  });

  test("a StatefulSet's, whose claims were deleted and are held by it alone", async () => {
    const { spec } = claim("data");
    const { run, verdict, pods } = await scene("claims", [
      statefulSet("db", { spec: { volumeClaimTemplates: [{ metadata: { name: "data" }, spec }] } }),
    ]);
    const claims = "/api/v1/namespaces/claims/persistentvolumeclaims";
    const { metadata } = await sandbox.api.get(`${claims}/data-db-1`);
    await sandbox.api.delete(claims);
    expect(outcomes(await run(QUICK))).toEqual({ db: "skipped claim-deleted" });
    expect(await verdict()).toMatchObject(UNTOUCHED);

    await evict(pods("db").find((pod) => pod.metadata.name === "db-1"));
    await waitFor(
      "the claim to go",
      async () => (await sandbox.api.find(`${claims}/data-db-1`))?.metadata.uid !== metadata.uid,
    );
  });
});

test("a stamp that a webhook would add to is never made", async () => {
  const { run, verdict, get } = await scene("rewritten", [deployment("solo", { replicas: 1 }), deployment("pair")]);
  const webhook = await sandbox.addWebhook({
    namespaces: ["rewritten"],
    webhook: {
      rules: [{ apiGroups: ["apps"], apiVersions: ["v1"], resources: ["deployments"], operations: ["UPDATE"] }],
    },
    mutate: (object) => void (object.spec.template.metadata.labels.release = "next"),
  });
  onTestFinished(() => webhook.remove());
  const report = await run({ ...QUICK, prefer: "surge" });
  expect(outcomes(report)).toEqual({ solo: "skipped needs-downtime", pair: "restarted evict" });
  expect(entry(report, "solo").detail).toContain("a webhook makes to its template (metadata.labels.release)");
  expect(await verdict()).toMatchObject({ ...NO_HARM, touched: ["rewritten/pair"] });
  expect((await get("deployments", "solo")).metadata.generation).toBe(1);
});

test("a change that a webhook adds to the real stamp alone is taken back with it, and the old pod stays", async () => {
  const { run, verdict, get, pods } = await scene("reverted", [deployment("solo", { replicas: 1 })]);
  const [{ spec }, [old]] = [await get("deployments", "solo"), pods()];
  const webhook = await sandbox.addWebhook({
    namespaces: ["reverted"],
    webhook: {
      rules: [{ apiGroups: ["apps"], apiVersions: ["v1"], resources: ["deployments"], operations: ["UPDATE"] }],
    },
    mutate({ spec: { template } }, { dryRun }) {
      if (dryRun || !template.metadata.annotations) return;
      template.metadata.labels.release = "next";
      template.spec.containers[0].env = [{ name: "RELEASE", value: "next" }];
    },
  });
  onTestFinished(() => webhook.remove());
  expect(outcomes(await run(QUICK))).toEqual({ solo: "skipped pending-change" });
  await sandbox.settled("reverted");
  expect((await get("deployments", "solo")).spec).toEqual(spec);
  expect(pods().map(({ metadata }) => metadata.uid)).toEqual([old.metadata.uid]);
  expect(await verdict()).toMatchObject({ outages: [], touched: [] });
});
