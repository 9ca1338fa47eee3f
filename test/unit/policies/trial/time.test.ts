import { expect, test } from "vitest";
import { HOUR, SECOND } from "../../../../sdk/model/duration.ts";
import { policyObject } from "../../../simulation/index.ts";
import { allowing, APT, NO_APT, POSTURE_BLOCK, scene, WEB } from "./scene.ts";

test.each([false, true])("a clean trial takes its time, and leaves nothing (kernel's feed: %s)", async (kernel) => {
  const { up, leftovers } = scene(undefined, { kernel });
  const { outcome, minutes, said } = await up();
  expect([outcome, minutes, leftovers()]).toEqual(["through", 10, []]);
  expect(said).toContain("The trial hears 1 workload on 2 nodes, and listens for 10m.\nThe trial is clean.");
});

test("a long trial is made of short updates, and the time between them does not count", async () => {
  const { up, simulation, leftovers } = scene();
  const ends: string[] = [];
  for (let update = 0; update < 4; update++) {
    const { outcome, detail, minutes } = await up(NO_APT, { trial: "1h", maxDuration: "17m" });
    ends.push(`${outcome} after ${minutes}m, ${/heard (\d+m)/.exec(detail)?.[1] ?? "done"}`);
    expect(leftovers()).toEqual([]);
    simulation.clock.advance(24 * HOUR);
  }
  expect(ends).toEqual([
    "max-duration after 17m, 16m",
    "max-duration after 17m, 33m",
    "max-duration after 17m, 50m",
    "through after 9m, done",
  ]);
});

test("a trial pauses as its window closes, and goes on in the next", async () => {
  const { up, simulation } = scene();
  const settings = { trial: "20m", windows: [{ hours: "12:00-12:15" }] };
  expect(await up(NO_APT, settings)).toMatchObject({ outcome: "window", minutes: 15 });
  simulation.clock.advance(23.75 * HOUR);
  expect(await up(NO_APT, settings)).toMatchObject({ outcome: "through", minutes: 5 });
});

test("a kill loses at most a minute of what was heard", async () => {
  const { up, at, simulation, leftovers } = scene();
  const client = simulation.connect();
  at(7.5, () => client.kill());
  expect(await up(NO_APT, {}, { client })).toMatchObject({ outcome: "killed" });
  expect(await up()).toMatchObject({ outcome: "through", minutes: 3 });
  expect(leftovers()).toEqual([]);
});

test("only a workload that an edit keeps from more begins its time again", async () => {
  const { up } = scene([{ name: "web" }, { name: "api", namespace: "pay" }]);
  const inApps = policyObject([APT], { namespace: "apps" });
  const settings = { trial: "30m", maxDuration: "20m" };
  await up(inApps, settings);
  const { detail } = await up([inApps, policyObject([APT], { namespace: "pay" })], settings);
  expect(detail).toMatch(/heard 19m\d+s of 30m/);
  expect(await up([policyObject([APT, "/bin/nc"], { namespace: "apps" })], { trial: "30m" })).toMatchObject({
    minutes: 30,
  });
});

type Scene = ReturnType<typeof scene>;
const LOSSES: Record<string, (scene: Scene, node: string) => () => void> = {
  "is out of reach": ({ feeds }, node) => feeds.cut(node),
  "is not Ready": ({ simulation }, node) => simulation.silenceAgents(node),
  "reports nothing": ({ feeds }, node) => {
    feeds.isSilent = (each) => each === node;
    return () => (feeds.isSilent = () => false);
  },
};

test.each(Object.keys(LOSSES))("an agent that %s for a while costs that time, and is named meanwhile", async (loss) => {
  const world = scene();
  const { nodeName } = world.pod().spec;
  world.at(2, () => world.at(4, LOSSES[loss](world, nodeName)));
  const { outcome, minutes, said } = await world.up();
  expect([outcome, minutes]).toEqual(["through", 14]);
  expect(said).toMatch(new RegExp(`Time counts only while it hears. ${WEB}: .*node ${nodeName}`));
});

test.each(Object.keys(LOSSES))("an agent that %s for good pauses the update, and the next goes on", async (loss) => {
  const world = scene();
  const { nodeName } = world.pod().spec;
  let cure = () => {};
  world.at(4, () => (cure = LOSSES[loss](world, nodeName)));
  const { outcome, detail, minutes } = await world.up();
  expect([outcome, minutes]).toEqual(["unheard", 14]);
  expect(detail).toMatch(new RegExp(`heard 3m\\d+s of 10m.\nIt waits for these:\n  ${WEB}: .*node ${nodeName}`));
  expect(detail).toContain(`{ workload: "${WEB}" }`);
  cure();
  expect(await world.up()).toMatchObject({ outcome: "through", minutes: 6 });
});

test("an agent that is down holds a pod up even while its kernel is heard", async () => {
  const { up, simulation, pod } = scene(undefined, { kernel: true });
  simulation.silenceAgents(pod().spec.nodeName);
  expect(await up()).toMatchObject({ outcome: "unheard", detail: expect.stringContaining("heard 0s of 10m") });
  expect(await up(NO_APT, { accept: [WEB] })).toMatchObject({ outcome: "through", minutes: 0 });
});

test("agents that are replaced one after another cost the time of one", async () => {
  const { up, at, simulation } = scene([{ name: "web", kind: "DaemonSet" }]);
  for (const node of [1, 2, 3]) at(2 * node, () => at(1, simulation.silenceAgents(`node-${node}`)));
  expect(await up()).toMatchObject({ outcome: "through", minutes: 11 });
});

test("a node that is down holds nothing up while the workload is heard on others", async () => {
  const { up, simulation } = scene([{ name: "web", kind: "DaemonSet" }]);
  simulation.install().loseNode("node-2", "unreachable");
  expect(await up()).toMatchObject({ outcome: "through", minutes: 10 });
});

test("each burst that the agent throttles costs its half minute", async () => {
  const { up, at, feeds, pod } = scene();
  for (const minute of [1, 2, 3, 4])
    at(minute, () => Array.from({ length: 20 }, () => feeds.report(pod(), { run: APT })));
  const { outcome, minutes } = await up(NO_APT, { accept: [{ workload: WEB, resource: APT }] });
  expect(outcome).toBe("through");
  expect(minutes).toBeOneOf([12, 13]);
});

test("a pod that is always throttled ends the update, and only the kernel's feed can hear it", async () => {
  const noisy = [{ name: "web", replicas: 1, runs: { program: APT, everyMs: SECOND / 20 } }];
  const settings = { trial: "1m", podTimeout: "1m", accept: [{ workload: WEB, resource: APT }] };
  const { outcome, detail } = await scene(noisy).up(NO_APT, settings);
  expect([outcome, detail]).toEqual(["unheard", expect.stringContaining("raised too many alerts")]);
  expect(await scene(noisy, { kernel: true }).up(NO_APT, settings)).toMatchObject({ outcome: "through", minutes: 1 });
});

test("time does not count while an Audit copy is deleted, or the visibility turned off, and both are put back", async () => {
  const { up, at, simulation, feeds, pod } = scene();
  const { store } = simulation;
  const policy = { ...NO_APT, spec: { file: { matchPaths: [{ path: "/etc/secret" }] } } };
  at(1, () => store.all("KubeArmorClusterPolicy").forEach((copy) => store.delete(copy)));
  at(2, () => simulation.namespace("apps", { annotations: { "kubearmor-visibility": "process" } }));
  at(3, () => feeds.report(pod(), { open: "/etc/secret" }));
  expect((await up(policy)).detail).toMatch(/would be harmed.*\/etc\/secret/s);
});

test("a probe that reaches its deadline is replaced", async () => {
  const { up } = scene([{ name: "web", replicas: 1 }]);
  const { outcome, said } = await up(NO_APT, { trial: "80m" });
  expect([outcome, said]).toEqual(["through", expect.stringMatching(/heard 1h15m of 80m.*The trial is clean/s)]);
});

test("where the kernel's feed never answers, the agent's takes its place", async () => {
  const { up, at, feeds, pod, simulation } = scene(undefined, { kernel: true });
  const openFeeds = async (handlers: any) => {
    const opened = await feeds.opener(simulation.clock)(handlers);
    const listen = async (source: string, names: any[]) =>
      names.includes("kernel") ? "refused" : opened.listen(source, names);
    return { ...opened, listen };
  };
  at(3, () => feeds.report(pod(), { run: APT }));
  const { outcome, minutes, said } = await up(NO_APT, { trial: "2m" }, { openFeeds });
  expect([outcome, minutes, said]).toEqual(["failed", 4, expect.stringContaining("Cannot hear the kernel of node")]);
});

test("time does not count while the kernel's feed loses events", async () => {
  const { up, at, feeds, pod, simulation } = scene(undefined, { kernel: true });
  let handlers: any;
  const openFeeds = (given: any) => feeds.opener(simulation.clock)((handlers = given));
  const lost = { source: `node ${pod().spec.nodeName}`, feed: "kernel", reason: "lost", detail: "" };
  for (let second = 30; second < 90; second++) at(second / 60, () => handlers.onMissed(lost));
  expect(await up(NO_APT, { trial: "2m" }, { openFeeds })).toMatchObject({ outcome: "through", minutes: 3 });
});

test("a posture that turns to block in the trial begins the time of an Allow list's workload", async () => {
  const { up, at, simulation } = scene([{ name: "web" }, { name: "api", namespace: "pay" }]);
  const policies = [allowing("/main"), policyObject([APT], { namespace: "pay" })];
  at(2, () => simulation.namespace("apps", POSTURE_BLOCK));
  const ended = await up(policies, { trial: "3m", accept: [{ workload: WEB, resource: "start" }] });
  expect(ended).toMatchObject({ minutes: 5, said: expect.stringContaining("The trial is clean.") });
});
