/** What a run makes of a cluster that others change, and of each way in which a pod can fail. */

import { describe, expect, test } from "vitest";
import { probePod } from "../../../sdk/restart/injectors/admission-path.ts";
import { ApiError } from "../../../sdk/model/errors.ts";
import { LEASE, STAMP_ANNOTATION } from "../../../sdk/model/names.ts";
import { injectorFor } from "../../../sdk/kubearmor/injection/injector-for.ts";
import { forecast } from "../../../sdk/restart/forecast.ts";
import { isServing } from "../../simulation/index.ts";
import { after, fleetOf, ONE_BY_ONE, outcomes, touched } from "./fleets.ts";

/** The first workload's first pod soaks from about 2 s to 32 s. */
const POLICY = { ...ONE_BY_ONE, preflight: false, statefulSets: "restart" } as const;
const editFirst = (sim, spec) => sim.edit("Deployment", "apps/w01", { spec });

describe("a workload is skipped in mid-run, and the next one goes on", () => {
  test.each([
    ["blocked", 2, (sim) => sim.addBudget({ name: "w01", maxUnavailable: 0 })],
    ["reverted", 1, (sim) => editFirst(sim, { template: { metadata: { annotations: { [STAMP_ANNOTATION]: null } } } })],
    ["redeployed", 2, (sim) => editFirst(sim, { template: { metadata: { labels: { release: "2" } } } })],
    ["deleted", 2, (sim) => sim.store.delete(sim.get("Deployment", "apps/w01"))],
    [
      "refused",
      2,
      (sim) => {
        sim.intercept = ({ verb, ref }) => {
          if (verb === "evict" && ref.name.startsWith("w01")) throw new ApiError(403, "pods/eviction is forbidden");
        };
      },
    ],
  ])("as %s", async (reason, replicas, interfere) => {
    const sim = fleetOf(2, () => ({ replicas }));
    after(sim, 10, () => interfere(sim));
    const report = await sim.run(POLICY);
    expect(report.state).toBe("complete");
    expect(outcomes(report)).toEqual({ w01: `skipped: ${reason}`, w02: "restarted" });
    expect([...sim.witness.outages, ...sim.witness.breaches]).toEqual([]);
  });
});

test.each([0, 20, 5000])(
  "a scale-down from 2 to 1 as the soak ends is no outage, with watches %i ms late",
  async (lag) => {
    for (const seconds of [31, 32.01, 32.03, 32.05, 36, 37.02]) {
      const sim = fleetOf(1, undefined, { watchLagMs: () => lag });
      let scaled = false;
      // Once the next pod has been evicted, a scale-down that leaves a starting pod is not the run's doing.
      after(sim, seconds, () => (scaled = sim.witness.removals.length < 2) && editFirst(sim, { replicas: 1 }));
      await sim.run(POLICY);
      expect(sim.witness.outages, `at ${seconds} s`).toEqual([]);
      expect(sim.pods("apps/w01").filter(isServing)).toHaveLength(scaled ? 1 : 2);
    }
  },
);

test.each([
  [4, 1, 300],
  [4, 1, 5000],
  [8, 2, 300],
  [8, 2, 5000],
])(
  "a scale-down from %i to %i at any point after the soak is no outage, with watches %i ms late",
  async (from, to, lag) => {
    for (let seconds = 32.05; seconds < 32 + 4 * (2 + lag / 1000); seconds += 0.25) {
      const sim = fleetOf(1, () => ({ replicas: from }), { watchLagMs: () => lag });
      after(sim, seconds, () => editFirst(sim, { replicas: to }));
      await sim.run(POLICY);
      expect(sim.witness.outages, `at ${seconds} s`).toEqual([]);
    }
  },
);

test.each([
  ["crashed", "CrashLoopBackOff", { injected: { crashAfterMs: 29_000 } }],
  ["cannot-start", "profile not found", { injected: { error: "CreateContainerError" } }],
  ["not-ready", "10m", { injected: { neverReady: true } }],
  ["unschedulable", "no node has room", { injected: { unschedulable: true } }],
  ["stuck-terminating", "w01-1", { kind: "StatefulSet", fate: { stopMs: 86_400_000 } }],
])("a workload fails as %s, which halts the run", async (reason, evidence, shape) => {
  const sim = fleetOf(2, () => shape);
  const report = await sim.run(POLICY);
  expect(report).toMatchObject({
    state: "halted",
    reason: "workload-failed",
    detail: expect.stringContaining(evidence),
  });
  expect(outcomes(report)).toEqual({ w01: `failed: ${reason}`, w02: "planned" });
  expect(sim.witness.outages).toEqual([]);
});

test("a profile error that passes is no failure", async () => {
  const sim = fleetOf(1, () => ({ injected: { error: "CreateContainerError", errorMs: 20_000 } }));
  expect(outcomes(await sim.run(POLICY))).toEqual({ w01: "restarted" });
});

test("a successor that admission refuses fails as no-successor, and injection is not blamed", async () => {
  const sim = fleetOf(1);
  after(sim, 10, () => (sim.webhook.refuse = () => "a new policy"));
  expect((await sim.run(POLICY)).workloads).toMatchObject([{ reason: "no-successor", rolledBack: false }]);
});

test.each([
  [
    "injector-unhealthy",
    (sim) => sim.store.setStatus(sim.pods("kubearmor/kubearmor")[0], { phase: "Running", conditions: [] }),
  ],
  ["lease-lost", (sim) => sim.edit("Lease", `${LEASE.namespace}/${LEASE.name}`, { spec: { holderIdentity: "other" } })],
  [
    "cluster-error",
    (sim) => {
      sim.intercept = () => {
        throw new ApiError(0, "connection refused");
      };
    },
  ],
])("the run halts as %s, and takes no further pod", async (reason, interfere) => {
  const sim = fleetOf(2);
  const client = sim.connect();
  after(sim, 10, () => interfere(sim));
  expect(await sim.run(POLICY, { client })).toMatchObject({ state: "halted", reason });
  sim.clock.advance(3_600_000);
  expect(touched(sim)).toEqual(["w01"]);
  expect(sim.witness.removals).toHaveLength(1);
  expect(client.openWatches).toBe(0);
});

test("the last old pod is not given up for one that still shows Ready on a node that has gone silent", async () => {
  const sim = fleetOf(1);
  after(sim, 20, () => {
    const { nodeName } = sim.pods("apps/w01").at(-1).spec;
    sim.edit("Node", nodeName, { status: { conditions: [{ type: "Ready", status: "Unknown" }] } });
  });
  await sim.run(POLICY);
  expect(sim.witness.removals).toHaveLength(1);
});

test("a plan leaves out a probe pod that preflight has just removed, or a killed run left", async () => {
  const sim = fleetOf(1).install();
  sim.addObject({ apiVersion: "v1", kind: "Pod", ...probePod("apps"), status: { phase: "Pending" } });
  expect(outcomes((await sim.plan()).report)).toEqual({ w01: "planned" });
});

test("a plan that is made beside a run leaves out that run's preflight Job", async () => {
  const sim = fleetOf(1).install();
  const running = sim.start();
  let podsOfJobs;
  const beside = new Promise((resolve) =>
    after(sim, 5, () => {
      podsOfJobs = sim.store.all("Pod").filter(({ metadata }) => metadata.labels["job-name"]);
      const cluster = sim.connect();
      resolve(forecast({ cluster, clock: cluster.clock, name: "other", policy: sim.policy(), injectorFor }));
    }),
  );
  const [{ report }] = await sim.clock.until(Promise.all([beside, running]));
  expect(podsOfJobs).toHaveLength(1);
  expect(outcomes(report)).toEqual({ w01: "planned" });
});
