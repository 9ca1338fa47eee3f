// Pods that are Ready at once and answer later. The witness counts an outage when none that answers is left.
import { describe, expect, test } from "vitest";
import { ApiError } from "../../../sdk/model/errors.ts";
import { forgetRun } from "../../../sdk/restart/forget.ts";
import { warmUpOf } from "../../../sdk/restart/plan/warm-up.ts";
import { isInjected, Simulation, type WorkloadSpec } from "../../simulation/index.ts";
import { Scene } from "./plan/scene.ts";
import { after, ALL_KINDS, expectRolledBack, gateOf, nthPods, outcomes, secondsIn } from "./fleets.ts";

const LISTEN_MS = 30_000;
const POLICY = { ...ALL_KINDS, soak: "8s" };
const SURGE = { prefer: "surge" } as const;

const slowToListen = (shape: Partial<WorkloadSpec>, settings = {}) =>
  new Simulation(settings).add({ name: "web", fate: { listenMs: LISTEN_MS }, ...shape }).expose("web");

const METHODS: [string, Partial<WorkloadSpec>, object][] = [
  ["two evicted replicas", { replicas: 2 }, {}],
  ["eight evicted replicas", { replicas: 8, spec: { strategy: { rollingUpdate: { maxUnavailable: "100%" } } } }, {}],
  ["a StatefulSet", { kind: "StatefulSet", replicas: 3 }, {}],
  ["a DaemonSet", { kind: "DaemonSet" }, {}],
  ["one surged replica", { replicas: 1 }, {}],
  ["three surged replicas", { replicas: 3, spec: { minReadySeconds: 5 } }, SURGE],
];

/** The fewest pods that answered, at any removal. It suits a fleet of one workload, of which no new pod goes. */
function fewestAnswering({ witness: { removals, arrivals } }: Simulation) {
  const answering = (time) => arrivals.filter(({ at }) => at + LISTEN_MS <= time).length;
  return Math.min(...removals.map(({ at }, index) => removals.length - index - 1 + answering(at)));
}

describe.each(METHODS)("of %s", (_, shape, policy) => {
  test("one answers throughout", async () => {
    const sim = slowToListen(shape);
    const { spec } = sim.install().get(shape.kind ?? "Deployment", "apps/web");
    expect(outcomes(await sim.run({ ...POLICY, ...policy }))).toEqual({ web: "restarted" });
    expect(sim.witness.outages).toEqual([]);
    expect(sim.get(shape.kind ?? "Deployment", "apps/web").spec).toEqual({ ...spec, template: expect.anything() });
  });

  test("none answers for a time without the warm-up", async () => {
    const sim = slowToListen(shape);
    await sim.run({ ...POLICY, ...policy, warmUp: "0s" });
    expect(sim.witness.outages).not.toEqual([]);
  });

  test("one answers throughout, whichever write the run is killed at", async () => {
    for (let write = 1, killed = true; killed; write++) {
      const sim = slowToListen(shape);
      const client = Object.assign(sim.connect(), { killAtWrite: write });
      killed = (await sim.run({ ...POLICY, ...policy, preflight: false }, { client })) === undefined;
      expect(await sim.run({ ...POLICY, ...policy, preflight: false })).toMatchObject({ state: "complete" });
      expect(sim.witness.outages, `killed at write ${write}`).toEqual([]);
      expect(sim.pods("apps/web").every(isInjected)).toBe(true);
      expect(sim.get(shape.kind ?? "Deployment", "apps/web").spec.minReadySeconds).toBe(
        shape.spec?.["minReadySeconds"],
      );
    }
  });
});

describe("a surge of three", () => {
  test("keeps three answering, even if its run dies and none follows", async () => {
    const sim = slowToListen({ replicas: 3 });
    const client = sim.connect();
    after(sim, 55, () => client.kill());
    await sim.run({ ...POLICY, ...SURGE }, { client });
    expect(sim.witness.removals.filter(({ workload }) => workload === "apps/web")).toHaveLength(1);
    sim.clock.advance(3_600_000);
    expect(sim.pods("apps/web").map(isInjected)).toEqual([true, true, true]);
    expect(fewestAnswering(sim)).toBe(3);
  });

  test("keeps three answering when a gate closes and opens in between", async () => {
    const sim = slowToListen({ replicas: 3 });
    await sim.run({ ...POLICY, ...SURGE, gates: gateOf(sim, [55, 65]) });
    expect(fewestAnswering(sim)).toBe(3);
  });

  test("is not taken back by destroy once old pods have gone", async () => {
    const sim = slowToListen({ replicas: 3 });
    const client = sim.connect();
    after(sim, 55, () => client.kill());
    await sim.run({ ...POLICY, ...SURGE }, { client });
    sim.clock.advance(20_000);
    await sim.clock.until(forgetRun(sim.connect(), "default", "kube-system"));
    sim.clock.advance(3_600_000);
    expect(sim.witness.removals.filter(({ wasNew }) => wasNew)).toEqual([]);
    expect(sim.get("Deployment", "apps/web").spec.minReadySeconds).toBeUndefined();
  });
});

test.each(METHODS)("a warm-up longer than podTimeout fails nothing: %s", async (_, shape, policy) => {
  const report = await slowToListen(shape).run({ ...POLICY, ...policy, warmUp: "20m", podTimeout: "1m" });
  expect(outcomes(report)).toEqual({ web: "restarted" });
});

test("pods that started just before the run are not counted on either", async () => {
  const sim = new Simulation().install();
  sim.webhook.up = false;
  sim.add({ name: "web", fate: { listenMs: LISTEN_MS } }).expose("web");
  sim.clock.advance(3000);
  sim.webhook.up = true;
  expect(outcomes(await sim.run({ ...POLICY, preflight: false }))).toEqual({ web: "restarted" });
  expect(sim.witness.outages).toEqual([]);
});

test.each(["kubearmor", "sidecar"])("a rollback of %s gives its clean pods the warm-up too", async (injector) => {
  const injected = nthPods((nth) => nth === 3, { crashAfterMs: 50_000 });
  const sim = slowToListen({ replicas: 3, injected }, { injector });
  expect(outcomes(await sim.run({ ...POLICY, bake: "5m" }))).toEqual({ web: "failed: crashed" });
  expect(sim.witness.removals.filter(({ wasNew, wasServing }) => wasNew && wasServing).length).toBeGreaterThan(0);
  expect(sim.witness.outages).toEqual([]);
  if (injector === "sidecar") expectRolledBack(sim, "web");
});

test("the plan tells of the warm-up, and its estimate allows for it", async () => {
  const sim = slowToListen({ replicas: 3 });
  const policy = { ...POLICY, preflight: false };
  const { report } = await sim.plan(policy);
  expect(report.workloads[0].notes).toEqual([expect.stringMatching(/no readiness probe.*warmUp/)]);
  await sim.run(policy);
  expect(Math.abs(secondsIn(sim.clock.now()) - report.estimatedSeconds)).toBeLessThan(5);
});

test("where Services may not be read, a pod without a probe is taken to be behind one, and the report says so", async () => {
  const sim = slowToListen({});
  sim.intercept = ({ kind }) => {
    if (kind === "Service") throw new ApiError(403, "forbidden");
  };
  expect((await sim.run(POLICY)).notes).toEqual([expect.stringContaining("list and watch services")]);
  expect(sim.witness.outages).toEqual([]);
});

const probed = { readinessProbe: {} };
const http = { ports: [{ name: "http", containerPort: 8080 }] };
const metrics = { ports: [{ containerPort: 9090 }] };

test.each([
  ["no probe", [{}], {}, true],
  ["a probe", [probed], {}, false],
  ["a probe on the sidecar alone", [http, { ...metrics, ...probed }], {}, true],
  ["a probe on the sidecar alone, and a port that nobody declares", [{}, { ...metrics, ...probed }], {}, true],
  ["a probe on the container that serves", [{ ...http, ...probed }, {}], {}, false],
  ["the same, by the port's name", [{ ...http, ...probed }, {}], { ports: [{ port: 80, targetPort: "http" }] }, false],
  ["no probe, behind a Service that names one pod", [{}], { selector: { role: "primary" } }, true],
  ["no probe, beside another's Service", [{}], { selector: { app: "other" } }, false],
  ["no probe, beside a Service that selects nothing", [{}], { selector: undefined }, false],
])("a pod with %s", (_, containers, service, warms) => {
  const scene = new Scene({ a: "9" })
    .add("web", ["a"], { spec: { containers }, metadata: { labels: { app: "web", role: "primary" } } })
    .object("Service", "service", { spec: { selector: { app: "web" }, ports: [{ port: 8080 }], ...service } });
  expect(warmUpOf(scene.situation(), scene.workload("web"), 1000)).toBe(warms ? 4000 : 0);
});
