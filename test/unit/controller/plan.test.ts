/** What a plan makes of the controller's decisions. The simulated API server says that it is 1.37.3. */
import { describe, expect, test } from "vitest";
import { refusesAnnotatedBindings } from "../../../sdk/model/binding-support.ts";
import { forgetRun } from "../../../sdk/restart/forget.ts";
import { requestRetry } from "../../../sdk/restart/retry.ts";
import { isInjected, Simulation, type WorkloadSpec } from "../../simulation/index.ts";
import { SIDECAR, WEBHOOK } from "../../simulation/webhook.ts";
import { ENFORCER } from "../../support/controller.ts";
import { APPARMOR } from "./world.ts";

const ALL_KINDS = { statefulSets: "restart", daemonSets: "restart" } as const;
const label = (sim: Simulation, node: string, labels: object) => sim.edit("Node", node, { metadata: { labels } });
const uidOf = ({ metadata }: any): string => metadata.uid;
const entryOf = async (sim: Simulation, policy = {}) =>
  (await sim.plan({ ...ALL_KINDS, ...policy })).report.workloads[0]!;

test.each([
  ["v1.30.14", false],
  ["v1.34.13", false],
  ["v1.35.10-gke.100", false],
  ["v1.35.11-eks-1a2b3c", true],
  ["v1.36.6", false],
  ["v1.36.7+k3s1", true],
  ["v1.37.3", true],
  ["v1.38.0-rc.0", true],
  ["", false],
])("%s refuses a Binding with a profile: %s", (version, expected) => {
  expect(refusesAnnotatedBindings(version)).toBe(expected);
});

describe("in a mixed cluster", () => {
  /** `mixedNodes` is absent for upstream's controller. */
  function mixed(mixedNodes: string | undefined, workload: Partial<WorkloadSpec> = {}) {
    const sim = new Simulation().add({ name: "web", replicas: 3, ...workload }).install();
    label(sim, "node-3", { [ENFORCER]: "bpf" });
    for (const node of ["node-1", "node-2"]) label(sim, node, { pool: "apparmor" });
    const annotations = mixedNodes && {
      "pulumi-kubearmor/server": "built-in",
      "pulumi-kubearmor/mixed-nodes": mixedNodes,
    };
    sim.edit("MutatingWebhookConfiguration", WEBHOOK, { metadata: { annotations } });
    // Whatever is created without a node stands for what the controller would inject.
    const admit = sim.webhook.admit.bind(sim.webhook);
    const probes: any[] = [];
    sim.webhook.admit = (pod) => {
      probes.push(pod);
      return mixedNodes && !pod.spec.nodeName ? { ...sim.webhook.bind(pod, "node-1"), spec: pod.spec } : admit(pod);
    };
    return { sim, probes };
  }

  test("a workload that could go to either kind is skipped, with the ways out", async () => {
    const detail = expect.stringContaining('injection.mixedNodes to "steer"');
    expect(await entryOf(mixed("skip").sim)).toMatchObject({ outcome: "skipped", reason: "mixed-nodes", detail });
  });

  test.each<[string, string | undefined, Partial<WorkloadSpec>, string | undefined]>([
    ["it is steered", "steer", {}, undefined],
    ["it selects AppArmor nodes", "skip", { podSpec: { nodeSelector: { pool: "apparmor" } } }, undefined],
    ["it is a DaemonSet", "skip", { kind: "DaemonSet" }, expect.stringMatching(/^node-[12]$/)],
    ["upstream's controller serves", undefined, {}, expect.stringMatching(/^node-[12]$/)],
  ])("it is planned where %s, after a dry run along its pods' own path", async (_, mixedNodes, workload, nodeName) => {
    const { sim, probes } = mixed(mixedNodes, workload);
    expect(await entryOf(sim)).toMatchObject({ outcome: "planned" });
    expect(probes.map(({ spec }) => spec.nodeName)).toEqual([nodeName]);
  });
});

describe("before any node is labelled", () => {
  function unlabelled(...workloads: WorkloadSpec[]) {
    const sim = new Simulation().add(...workloads).install();
    for (const node of ["node-1", "node-2", "node-3"]) label(sim, node, { [ENFORCER]: null });
    return sim;
  }

  test("a preview takes each node to use what its pool is declared to", async () => {
    const sim = unlabelled({ name: "logs", kind: "DaemonSet" });
    label(sim, "node-3", { pool: "gpu" });
    const podsWith = async (nodePools: object[]) =>
      (await entryOf(sim, { injector: { kubearmor: { webhook: WEBHOOK, nodePools } } })).pods;
    expect([await podsWith([]), await podsWith([{ nodeSelector: { pool: "gpu" }, enforcer: "bpf" }])]).toEqual([3, 2]);
  });

  test("a preview says that the pod of a known comparing operator will be left alone", async () => {
    const sim = unlabelled({ name: "ci", kind: "StatefulSet", replicas: 1 });
    const { metadata, ...pod } = sim.pods("apps/ci")[0];
    const ownerReferences = [
      { apiVersion: "jenkins.io/v1alpha2", kind: "Jenkins", name: "a", uid: "a", controller: true },
    ];
    sim.addObject({ ...pod, metadata: { name: "jenkins-a", namespace: metadata.namespace, ownerReferences } });
    const { workloads } = (await sim.plan()).report;
    expect(workloads.find(({ kind }) => kind === "Jenkins")).toMatchObject({ reason: "operator-recreates" });
  });
});

test("with upstream's controller, a sidecar from a later webhook does not get a workload skipped", async () => {
  const sim = new Simulation().add({ name: "web" }).install();
  const admit = sim.webhook.admit.bind(sim.webhook);
  sim.webhook.admit = (pod) => {
    const admitted = admit(pod);
    return { ...admitted, spec: { ...admitted.spec, containers: [...admitted.spec.containers, SIDECAR] } };
  };
  const report = await sim.run();
  expect(report.workloads).toMatchObject([{ outcome: "restarted" }]);
  for (const { metadata } of sim.pods("apps/web")) {
    expect(Object.keys(metadata.annotations)).toEqual([`${APPARMOR}app`, `${APPARMOR}${SIDECAR.name}`]);
  }
});

describe("a pod with a profile, on a node that turned out to have BPF-LSM", () => {
  function stuck(workload: Partial<WorkloadSpec>) {
    const sim = new Simulation().install();
    let first = true;
    const injected = () => (first ? ((first = false), { error: "CreateContainerError" }) : undefined);
    sim.add({ name: "web", injected, ...workload }).clock.advance(30_000);
    const pod = sim.pods("apps/web").find(({ status }) => status.phase === "Pending");
    label(sim, pod.spec.nodeName, { [ENFORCER]: "bpf" });
    return { sim, pod };
  }

  test.each([1, 3])("is planned for eviction, alone, among %i under a budget that is closed", async (replicas) => {
    const { sim, pod } = stuck({ replicas });
    sim.addBudget({ name: "web", maxUnavailable: 0 });
    const notes = [expect.stringContaining(`${pod.metadata.name} cannot start`)];
    expect(await entryOf(sim)).toMatchObject({ outcome: "planned", method: "evict", pods: 1, notes });
  });

  test.each([1, 3])("is replaced by a run, alone, among %i under a budget that is closed", async (replicas) => {
    const { sim, pod } = stuck({ replicas });
    sim.addBudget({ name: "web", maxUnavailable: 0 });
    const others = sim
      .pods("apps/web")
      .map(uidOf)
      .filter((uid) => uid !== uidOf(pod));
    expect(await sim.run()).toMatchObject({ state: "complete", workloads: [{ outcome: "restarted" }] });
    expect(sim.pods("apps/web").map(({ status }) => status.phase)).toEqual(Array(replicas).fill("Running"));
    expect(sim.pods("apps/web").map(uidOf)).toEqual(expect.arrayContaining(others));
  });

  test("is reported, with the command, where a run may not touch its workload", async () => {
    const { sim, pod } = stuck({ kind: "StatefulSet" });
    const detail = expect.stringContaining(`\`kubectl delete pod -n apps ${pod.metadata.name}\``);
    expect(await entryOf(sim, { statefulSets: "skip" })).toMatchObject({ reason: "stuck-profile", detail });
  });

  test("is left to wait while the node's first agent is still starting", async () => {
    const { sim, pod } = stuck({});
    label(sim, pod.spec.nodeName, { [ENFORCER]: null });
    expect(await entryOf(sim)).toMatchObject({ outcome: "skipped", reason: "no-enforcer" });
  });
});

test("an exemption that outlived its run's record is told as a rollback, and retry lifts it", async () => {
  let harmful = true;
  const sim = new Simulation().add({ name: "web", injected: () => (harmful ? { crashAfterMs: 0 } : undefined) });
  expect((await sim.run()).state).toBe("halted");
  await sim.clock.until(sim.operate((cluster, { ref, record }) => forgetRun(cluster, record.name, ref.namespace)));
  const detail = expect.stringContaining("retry apps/Deployment/web");
  expect((await sim.run()).workloads).toMatchObject([{ outcome: "skipped", reason: "rolled-back", detail }]);

  harmful = false;
  await sim.clock.until(sim.operate((cluster, stored) => requestRetry(cluster, stored, "apps/web")));
  expect((await sim.run()).workloads).toMatchObject([{ outcome: "restarted" }]);
  expect(sim.pods("apps/web").map(isInjected)).toEqual([true, true]);
});
