// `coverage` and the plan behind `status`, on one simulated cluster.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { coverWorkloads } from "../../../sdk/kubearmor/coverage/workloads.ts";
import { describeLeftoverProfiles } from "../../../sdk/kubearmor/install/leftovers.ts";
import { KERNEL_ANNOTATION, podKey } from "../../../sdk/model/enforcer.ts";
import { MIXED_NODES_ANNOTATION } from "../../../sdk/model/installation.ts";
import { PROOF_FAILED_ANNOTATION } from "../../../sdk/model/verification.ts";
import { describeCoverage } from "../../../sdk/report/summary.ts";
import { readFleet } from "../../../sdk/fleet/snapshot.ts";
import { isInjected, isServing, Simulation } from "../../simulation/index.ts";
import { factsOf } from "./scene.ts";

const SOME_MINUTES = 180_000;

function confinedFleet(...workloads: object[]) {
  const sim = new Simulation().install().add(...(workloads as any[]));
  sim.clock.advance(SOME_MINUTES);
  return sim;
}

async function cover(sim: Simulation, policies?: any[]) {
  const fleet = await sim.clock.until(readFleet(sim.connect()));
  return coverWorkloads(factsOf(fleet), policies);
}

function reportLost(sim: Simulation, pods: any[], more = {}) {
  for (const { metadata } of sim.store.all("Node")) {
    const lost = pods.filter(({ spec }) => spec.nodeName === metadata.name).map((pod) => podKey(pod.metadata.uid));
    sim.edit("Node", metadata.name, {
      metadata: { annotations: { [KERNEL_ANNOTATION]: JSON.stringify({ lost, ...more }) } },
    });
  }
}

const web = async (sim: Simulation, policies?: any[]) =>
  (await cover(sim, policies)).find(({ name }) => name === "web");

test("without a sidecar the spec decides, and the plan says so", async () => {
  const sim = confinedFleet({ name: "web" });
  for (const { metadata } of sim.store.all("Node")) {
    sim.edit("Node", metadata.name, { metadata: { annotations: { [KERNEL_ANNOTATION]: null } } });
  }
  expect(await web(sim)).toMatchObject({ protected: true, evidence: "spec" });
  expect((await sim.plan()).report.notes).toEqual([expect.stringContaining("spec decides")]);
  reportLost(sim, []);
  expect((await sim.plan()).report.notes).toBeUndefined();
});

test("a pod that has lost its profile is named, and a run replaces it alone", async () => {
  const sim = confinedFleet({ name: "web", replicas: 3 });
  const [lost, ...kept] = sim.pods("apps/web");
  reportLost(sim, [lost]);
  expect(await web(sim)).toMatchObject({
    protected: false,
    reason: "lost-profile",
    unprotectedPods: [{ name: lost.metadata.name, node: lost.spec.nodeName }],
  });
  expect(await sim.run()).toMatchObject({ state: "complete", workloads: [{ outcome: "restarted", pods: 1 }] });
  const uids = sim.pods("apps/web").map(({ metadata }) => metadata.uid);
  expect(uids).toEqual(expect.arrayContaining(kept.map(({ metadata }) => metadata.uid)));
  expect(await web(sim)).toMatchObject({ protected: true, pods: 3 });
});

test.for([
  ["while it soaks", 5_000],
  ["after its workload is done", 45_000],
] as const)("a new pod that loses its profile %s halts the run, whatever maxFailures allows", async ([, afterMs]) => {
  const sim = new Simulation().add({ name: "api" }, { name: "web" }).install();
  const [api, web] = [sim.pods("apps/api"), sim.pods("apps/web")];
  const successor = () => sim.pods("apps/api").find((pod) => isInjected(pod) && isServing(pod));
  const watchFor = () =>
    sim.clock.after(successor() ? afterMs : 500, successor() ? () => reportLost(sim, [successor()]) : watchFor);
  watchFor();
  const report = await sim.run({ soak: "20s", maxFailures: 5 });
  expect(report.state).toBe("halted");
  expect(report.workloads.find(({ name }) => name === "api")).toMatchObject({
    outcome: "failed",
    reason: "lost-profile",
  });
  expect(sim.pods("apps/api")).toHaveLength(api.length);
  expect(sim.pods("apps/web")).toEqual(web);
});

test("a report that overflows vouches for no running pod, and does not spoil dry runs", async () => {
  const sim = confinedFleet({ name: "web" });
  reportLost(sim, [], { overflow: true });
  expect(await web(sim)).toMatchObject({ reason: "lost-profile" });
  const { report } = await sim.plan();
  expect([report.counts.planned, report.notes]).toEqual([1, undefined]);
});

test.for([true, false])("no run begins where the proof has failed, with preflight %s", async (preflight) => {
  const sim = new Simulation().add({ name: "web" }).install();
  const before = sim.pods("apps/web");
  const annotations = { [PROOF_FAILED_ANNOTATION]: "on node node-1: A pod lost its profile." };
  sim.edit("DaemonSet", "kubearmor/kubearmor", { metadata: { annotations } });
  await expect(sim.run({ preflight })).rejects.toThrow("on node node-1: A pod lost its profile");
  expect(sim.pods("apps/web")).toEqual(before);
});

test("a pod that a restart would not confine, as the nodes are mixed, is not told to restart", async () => {
  const sim = new Simulation().add({ name: "web", replicas: 3 }).install();
  sim.edit("Node", "node-3", { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } });
  const fleet = await sim.clock.until(readFleet(sim.connect()));
  const reason = () => coverWorkloads(factsOf(fleet)).find(({ name }) => name === "web")?.reason;
  expect(reason()).toBe("no-profile");
  fleet.registrations.push({
    metadata: { name: "kubearmor", uid: "1", annotations: { [MIXED_NODES_ANNOTATION]: "skip" } },
  });
  expect(reason()).toBe("mixed-nodes");
});

test("a pod with a kernel of its own is not protected by its node's BPF-LSM", async () => {
  const sim = confinedFleet({ name: "web", podSpec: { runtimeClassName: "gvisor" } });
  for (const { metadata } of sim.store.all("Node")) {
    sim.edit("Node", metadata.name, { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } });
  }
  expect(await web(sim)).toMatchObject({ protected: false, reason: "not-enforced" });
});

test("whoever removes KubeArmor is told how many pods keep a profile, if any do", async () => {
  const describe = (sim: Simulation) => sim.clock.until(describeLeftoverProfiles(sim.connect()));
  expect(await describe(confinedFleet({ name: "web", replicas: 3 }))).toMatch(/^3 pods still carry .* in apps\./);
  expect(await describe(new Simulation().add({ name: "web" }))).toBeUndefined();
});

test("lists the policies that select a workload, also one that has no pods", async () => {
  const sim = confinedFleet({ name: "web", replicas: 0 });
  const policy = (metadata: object, app: string) => ({
    kind: "namespace" in metadata ? "KubeArmorPolicy" : "KubeArmorClusterPolicy",
    metadata: { uid: "uid", ...metadata },
    spec: {
      action: "Block",
      selector: { matchExpressions: [{ key: "label", operator: "In", values: [`app=${app}`] }] },
    },
  });
  const policies = [
    policy({ name: "own", namespace: "apps" }, "web"),
    policy({ name: "other-app", namespace: "apps" }, "db"),
    policy({ name: "other-namespace", namespace: "bank" }, "web"),
    policy({ name: "everywhere" }, "web"),
  ];
  expect(await web(sim, policies)).toMatchObject({
    inScope: false,
    reason: "no-pods",
    policies: [
      { kind: "KubeArmorPolicy", name: "own", action: "Block" },
      { kind: "KubeArmorClusterPolicy", name: "everywhere" },
    ],
  });
});

test("status and coverage give the same figure, whatever the nodes and the workloads are like", async () => {
  const label = fc.constantFrom(
    "apparmor",
    "apparmor",
    "bpf",
    "none",
    "apparmor-pending",
    "bpf-pending",
    "pending",
    null,
  );
  const workload = fc.record({ replicas: fc.nat(2), old: fc.boolean(), audited: fc.boolean(), lost: fc.boolean() });
  const property = fc.asyncProperty(
    fc.array(label, { minLength: 3, maxLength: 3 }),
    fc.array(workload, { minLength: 1, maxLength: 5 }),
    async (labels, drawn) => {
      const specs = drawn.map(({ replicas, audited, ...rest }, index) => ({
        ...rest,
        spec: {
          name: `app-${index}`,
          replicas,
          podMetadata: audited && index === 0 ? { annotations: { "kubearmor-policy": "audited" } } : undefined,
        },
      }));
      const sim = new Simulation().add(...specs.filter(({ old }) => old).map(({ spec }) => spec)).install();
      sim.add(...specs.filter(({ old }) => !old).map(({ spec }) => spec)).clock.advance(SOME_MINUTES);
      reportLost(
        sim,
        specs.flatMap(({ lost, spec }) => (lost ? sim.pods(`apps/${spec.name}`).slice(0, 1) : [])),
      );
      labels.forEach((value, index) =>
        sim.edit("Node", `node-${index + 1}`, { metadata: { labels: { "kubearmor.io/enforcer": value } } }),
      );
      const counted = (await cover(sim)).filter(({ inScope }) => inScope);
      const covered = counted.filter((each) => each.protected).length;
      const { report } = await sim.plan({ excludeNamespaces: [] });
      expect(describeCoverage(report, { until: { confined: true } })).toMatch(
        counted.length === 0 ? "No workload" : new RegExp(`^${covered} of ${counted.length} `),
      );
    },
  );
  await fc.assert(property, { seed: 12, numRuns: 60 });
});
