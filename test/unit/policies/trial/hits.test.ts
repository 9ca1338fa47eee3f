import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { MINUTE, SECOND } from "../../../../sdk/model/duration.ts";
import { baselineArgs, BASELINE_NAMES, baselinePolicy } from "../../../../sdk/policies/baseline.ts";
import { policyObject } from "../../../simulation/index.ts";
import { allowing, APT, NO_APT, POSTURE_BLOCK, scene, WEB } from "./scene.ts";

const HARMED = {
  outcome: "failed",
  detail: expect.stringMatching(/would be harmed.*apps\/Deployment\/web .*\/usr\/bin\/apt/s),
};

async function afterOneHit() {
  const world = scene();
  world.at(1, () => world.feeds.report(world.pod(), { run: APT }));
  expect(await world.up()).toMatchObject(HARMED);
  return world;
}

test("a hit stands in a quiet minute, after an edit that does not permit it, and with the trial skipped", async () => {
  const { up, leftovers, record } = await afterOneHit();
  expect(await up()).toMatchObject({ ...HARMED, minutes: 0 });
  expect(await up(policyObject([APT, "/bin/nc"]))).toMatchObject(HARMED);
  expect(await up(NO_APT, { trial: "0s" })).toMatchObject(HARMED);
  expect(await up(NO_APT, { accept: [{ workload: WEB, resource: "/bin/nc" }] })).toMatchObject(HARMED);
  expect(leftovers()).toEqual([]);
  expect(record()).toContain(APT);
  expect(record()).not.toContain("hunter2");
});

test("a hit that is accepted costs no second trial, and stands again if the entry goes", async () => {
  const { up } = await afterOneHit();
  const { outcome, minutes, said } = await up(NO_APT, {
    accept: [{ workload: WEB, program: "/entrypoint.sh", resource: APT }],
  });
  expect([outcome, said]).toEqual(["through", expect.stringContaining("apart from 1 event that it accepts")]);
  expect(minutes).toBe(0);
  expect(await up()).toMatchObject(HARMED);
});

test("what an entry covered, and had no room in the record, is listened for again once the entry goes", async () => {
  const { up, at, feeds, pod } = scene(undefined, { kernel: true });
  const policy = { ...NO_APT, spec: { process: { matchDirectories: [{ dir: "/tmp/" }] } } };
  const run = (name: string) => feeds.report(pod(), { run: `/tmp/${name}` });
  at(0.5, () => Array.from({ length: 500 }, (_, index) => run(`build-${index}`)));
  at(1, () => run("other"));
  const accepting = (resource: string) => ({ trial: "2m", accept: [{ workload: WEB, resource }] });
  expect(await up(policy, accepting("/tmp/*"))).toMatchObject({ outcome: "through" });
  expect(await up(policy, accepting("/tmp/build-*"))).toMatchObject({ minutes: 2 });
});

test("a hit falls once the policy permits it, or no longer selects the workload", async () => {
  const { up } = await afterOneHit();
  expect(await up(policyObject(["/bin/nc"]))).toMatchObject({ outcome: "through", minutes: 10 });
  const selector = { matchExpressions: [{ key: "label", operator: "NotIn", values: ["app=web"] }] };
  expect((await up(policyObject([APT], { selector }))).outcome).not.toBe("failed");
  expect(await up()).toMatchObject(HARMED);
});

test("a hit outlasts its workload, which may come back", async () => {
  const world = scene([{ name: "web" }, { name: "api" }]);
  world.at(1, () => world.feeds.report(world.pod(), { run: APT }));
  world.at(2, () => world.simulation.store.delete(world.simulation.get("Deployment", "apps/web")));
  await world.up();
  expect(await world.up()).toMatchObject(HARMED);
});

test("a hit outlasts a kill a second later", async () => {
  const { up, at, simulation, feeds, pod } = scene();
  const client = simulation.connect();
  at(1.5, () => feeds.report(pod(), { run: APT }));
  at(1.5 + SECOND / MINUTE, () => client.kill());
  expect(await up(NO_APT, {}, { client })).toMatchObject({ outcome: "killed" });
  expect(await up()).toMatchObject({ ...HARMED, minutes: 0 });
});

test("a long trial fails soon after its hit, and keeps its time", async () => {
  const { up, at, feeds, pod } = scene();
  at(5, () => feeds.report(pod(), { run: APT }));
  expect(await up(NO_APT, { trial: "20m" })).toMatchObject({ ...HARMED, minutes: 15 });
  expect(await up(NO_APT, { trial: "20m", accept: [{ workload: WEB, resource: APT }] })).toMatchObject({ minutes: 5 });
});

test.each([3 * SECOND, 60 * MINUTE])(
  "an alert from a pod that is listed %i ms later is a hit of its workload",
  async (lag) => {
    let isLagging = false;
    const watchLagMs = (kind: string) => (isLagging && ["Pod", "ReplicaSet"].includes(kind) ? lag : 2);
    const { up, at, simulation } = scene(undefined, { watchLagMs });
    at(1, () => {
      isLagging = true;
      simulation.add({ name: "late", replicas: 1, tries: { program: APT }, fate: { startMs: 100 } });
    });
    expect((await up()).detail).toMatch(/would be harmed.*apps\/\w+\/late\S* +\/entrypoint.sh +\/usr\/bin\/apt/s);
  },
);

test("an alert from a pod that is never listed is a hit, if the policy can have selected it", async () => {
  const { up, at, feeds, pod } = scene();
  at(9.95, () => feeds.report({ ...pod(), metadata: { ...pod().metadata, name: "gone" } }, { run: APT }));
  const { detail } = await up(policyObject([APT], { namespace: "apps", selector: { matchLabels: { app: "web" } } }));
  expect(detail).toMatch(/would be harmed.*apps\/Pod\/gone/s);
});

test.each([false, true])(
  "the baseline stops with the name of each workload that reads its token (kernel's feed: %s)",
  async (kernel) => {
    const readers = ["gatekeeper-system/gatekeeper", "ingress-nginx/controller", "argocd/server"];
    const workloads = readers.map((key) => ({ namespace: key.split("/")[0], name: key.split("/")[1] }));
    const { up, at, feeds, pod, leftovers } = scene([{ name: "web" }, ...workloads], { kernel });
    const token = "/run/secrets/kubernetes.io/serviceaccount/..2026_06_01_06_00_00.42/token";
    readers.forEach((key, index) => at(1 + 3 * index, () => feeds.report(pod(key), { open: token })));
    const baseline = baselineArgs.parse({ action: "Block" });
    const { detail } = await up(BASELINE_NAMES.map((name) => baselinePolicy(baseline, name)));
    expect(detail).toContain("3 workloads would be harmed");
    for (const key of readers) expect(detail).toContain(`{ workload: "${key.replace("/", "/Deployment/")}"`);
    expect([detail.includes(WEB), leftovers()]).toEqual([false, []]);
  },
);

test.each([false, true])("a script is a hit by its own path (kernel's feed: %s)", async (kernel) => {
  const { up, at, feeds, pod } = scene(undefined, { kernel });
  at(1, () => feeds.report(pod(), { run: "/bin/sh", script: "/usr/bin/yum" }));
  const policy = policyObject(["/usr/bin/yum"]);
  expect((await up(policy)).detail).toContain('resource: "/usr/bin/yum" }');
  expect((await up(policy, { accept: [{ workload: WEB, resource: "/usr/bin/yum" }] })).outcome).toBe("through");
});

test("what both feeds tell is one hit, whose entry covers both", async () => {
  const { up, at, feeds, pod } = scene(undefined, { kernel: true });
  at(1, () => feeds.report(pod(), { run: APT }));
  const entry = { workload: WEB, program: "/entrypoint.sh", resource: APT };
  expect((await up()).detail.match(/\{.*\}/g)).toEqual([
    `{ workload: "${WEB}", program: "/entrypoint.sh", resource: "${APT}" }`,
  ]);
  expect((await up(NO_APT, { accept: [entry] })).outcome).toBe("through");
});

test("a socket is kept without its address", async () => {
  const { up, at, feeds, pod, record } = scene(undefined, { kernel: true });
  const policy = { ...NO_APT, spec: { network: { matchProtocols: [{ protocol: "tcp" }] } } };
  at(1, () => feeds.report(pod(), { socket: "tcp" }));
  await up(policy);
  expect(record()).not.toContain("10.0.0.9");
  expect((await up(policy)).detail).toContain('resource: "tcp" }');
});

test("neither a trial's memory nor its record grows with the number of alerts", async () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const { up, at, simulation, feeds, pod, record } = scene([{ name: "web" }, { name: "api" }]);
  simulation.namespace("apps", POSTURE_BLOCK);
  const [web, api] = [pod(), pod("apps/api")];
  let handlers: any;
  const openFeeds = (given: any) => feeds.opener(simulation.clock)((handlers = given));
  const alert = {
    time: "",
    node: web.spec.nodeName,
    namespace: "apps",
    container: "app",
    operation: "Process",
    program: "/bin/sh",
    data: "",
    result: "Passed",
  };
  const heaps: number[] = [];
  // Each is of another program, and every fourth of a pod that is never listed.
  const flood = (count: number) => {
    for (let index = 0; index < count; index++) {
      const target = `/tmp/${heaps.length}-${index}`;
      handlers.onAlert({ ...alert, pod: index % 4 ? web.metadata.name : "unlisted", target, resource: `${target} -x` });
    }
    collect();
    heaps.push(process.memoryUsage().heapUsed);
  };
  at(1, () => flood(20_000));
  at(2, () => flood(100_000));
  at(3, () => feeds.report(api, { run: APT }));
  const { detail } = await up(allowing("/main"), { trial: "4m" }, { openFeeds });
  expect(heaps[1] - heaps[0]).toBeLessThan(2 ** 20);
  expect(record().length).toBeLessThan(300_000);
  expect(detail).toMatch(/apps\/Deployment\/api +\/entrypoint.sh.*and [\d,]+ more/s);
});

test("a hit stands although no workload is left to try", async () => {
  const { up, simulation } = await afterOneHit();
  simulation.store.delete(simulation.get("Deployment", "apps/web"));
  simulation.clock.advance(5 * MINUTE);
  expect(await up()).toMatchObject(HARMED);
});
