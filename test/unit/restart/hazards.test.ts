/** What can go wrong around a restart, other than a pod that injection breaks. */

import { describe, expect, test } from "vitest";
import { STAMP_ANNOTATION } from "../../../sdk/model/names.ts";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import { isInjected, isServing, Simulation, START } from "../../simulation/index.ts";
import { mergePatch } from "../../simulation/patch.ts";
import { SIDECAR } from "../../simulation/webhook.ts";
import {
  after,
  ALL_KINDS,
  CRASHES,
  expectRolledBack,
  fleetOf,
  gateOf,
  ONE_BY_ONE,
  ONE_STAGE,
  outcomes,
  secondsIn,
  touched,
} from "./fleets.ts";

const uids = (sim, name = "w01") => sim.pods(`apps/${name}`).map(({ metadata }) => metadata.uid);
const specOf = (sim) => sim.get("Deployment", "apps/w01").spec;
const isNew = (pod) => Date.parse(pod.metadata.creationTimestamp) >= START;
const NO_PREFLIGHT = { preflight: false };

describe("a gate that closes", () => {
  test("during a surge's soak keeps the old pod until it opens", async () => {
    const sim = fleetOf(1, () => ({ replicas: 1 }));
    const gates = gateOf(sim, [31, 300]);
    expect((await sim.run({ ...NO_PREFLIGHT, gates })).state).toBe("complete");
    expect(Math.round(secondsIn(sim.witness.removals[0].at) / 10)).toBe(30);
  });

  test("during a surge's soak, for good, has the surge undone at podTimeout", async () => {
    const sim = fleetOf(1, () => ({ replicas: 1 })).install();
    const [before, spec, watcher] = [uids(sim), specOf(sim), sim.watch()];
    const report = await sim.run({ ...NO_PREFLIGHT, gates: gateOf(sim, [10, Infinity]) });
    expect(report).toMatchObject({ state: "halted", reason: "gate-closed", counts: { planned: 1 } });
    sim.clock.advance(7_200_000);
    expect(uids(sim)).toEqual(before);
    expect(specOf(sim)).toEqual(mergePatch(spec, { template: { metadata: { annotations: {} } } }));
    expect(watcher.verdict()).toMatchObject({ touched: [], outages: [] });
  });

  test("halfway through a surge of many pods stops the rest", async () => {
    const sim = fleetOf(1, () => ({ replicas: 6, fate: { startMs: 20_000 } }));
    const report = await sim.run({ ...NO_PREFLIGHT, prefer: "surge", gates: gateOf(sim, [75, 400]) });
    expect(report).toMatchObject({ state: "complete", counts: { restarted: 1 } });
    expect(sim.witness.removals.filter(({ at }) => secondsIn(at) > 81 && secondsIn(at) < 400)).toEqual([]);
  });

  test.each([
    [300, "complete"],
    [Infinity, "halted"],
  ])("during the last bake, until %d s, leaves the run %s", async (until, state) => {
    const sim = fleetOf(1);
    expect((await sim.run({ gates: gateOf(sim, [100, until]) })).state).toBe(state);
    expect(secondsIn(sim.clock.now())).toBeGreaterThanOrEqual(300);
  });

  test("and opens again during a pause halts nothing", async () => {
    const sim = fleetOf(3, (name) => name === "w01" && { replicas: 3 });
    after(sim, 30, () => sim.operate(requestPause));
    after(sim, 900, () => sim.operate(requestResume));
    const policy = { ...ONE_STAGE, ...NO_PREFLIGHT, soak: "20m", delay: "20s", gates: gateOf(sim, [10, 100]) };
    expect((await sim.run(policy)).state).toBe("complete");
  });
});

describe("a webhook that has begun to change templates since the dry run", () => {
  /** It leaves dry runs alone, and acts on each real update for which `acts` says so. */
  function labelling(sim: Simulation, acts: (template) => boolean) {
    let isDry = false;
    sim.intercept = ({ verb }) => void (isDry = verb === "dry-run");
    sim.onUpdate = (object) =>
      !isDry && acts(object.spec.template)
        ? mergePatch(object, { spec: { template: { metadata: { labels: { added: "yes" } } } } })
        : object;
    sim.behave = (pod) => pod.metadata.labels.added && { crashAfterMs: 10_000 };
  }
  const isStamped = (template) => template.metadata.annotations?.[STAMP_ANNOTATION] !== undefined;

  test.each([Infinity, 4])("has its change taken back with the stamp, with a kill at write %d", async (killAtWrite) => {
    const sim = fleetOf(1, () => ({ replicas: 1 })).install();
    const [before, spec] = [uids(sim), specOf(sim)];
    labelling(sim, isStamped);
    const client = Object.assign(sim.connect(), { killAtWrite });
    const report = (await sim.run(NO_PREFLIGHT, { client })) ?? (await sim.run(NO_PREFLIGHT));
    expect(outcomes(report)).toEqual({ w01: "skipped: pending-change" });
    sim.clock.advance(3_600_000);
    expect(uids(sim)).toEqual(before);
    expect(specOf(sim)).toEqual(spec);
  });

  test("and insists, fails the workload, whose old pod stays held", async () => {
    const sim = fleetOf(1, () => ({ replicas: 1 })).install();
    const [old] = uids(sim);
    labelling(sim, () => true);
    expect(outcomes(await sim.run())).toEqual({ w01: "failed: template-changed" });
    sim.clock.advance(3_600_000);
    expect(uids(sim)).toContain(old);
    expect(sim.witness.outages).toEqual([]);
  });
});

test("a workload whose turn comes long after the plan has its dry run again, and keeps its pods if that is refused", async () => {
  const sim = fleetOf(2);
  after(sim, 200, () => (sim.webhook.refuse = () => "a new policy"));
  expect(outcomes(await sim.run({ bake: "10m" }))).toEqual({ w01: "restarted", w02: "skipped: admission-refused" });
  expect(touched(sim)).toEqual(["w01"]);
});

describe("on full nodes", () => {
  const sized = (priority) => ({
    podSpec: { priority, containers: [{ name: "app", resources: { requests: { cpu: "1" } } }] },
  });

  test("a new pod that preempts a bystander all the same halts the run, also for the next", async () => {
    const sim = new Simulation({ nodes: 1, cpu: 5 }).add(
      { name: "w01", replicas: 1, ...sized(1000) },
      { name: "w02", replicas: 2, ...sized(1000) },
      { name: "bystander", namespace: "other", replicas: 1, ...sized(0) },
    );
    // The node shrinks in the moment between the last check and the stamp.
    sim.intercept = ({ verb, kind }) => {
      if (verb === "patch" && kind === "Deployment")
        sim.edit("Node", "node-1", { status: { allocatable: { cpu: "4" } } });
    };
    const policy = { ...NO_PREFLIGHT, namespaces: ["apps"] };
    const report = await sim.run(policy);
    expect(report).toMatchObject({
      state: "halted",
      reason: "preempted",
      detail: expect.stringMatching(/w01 preempted pod other\/bystander-/),
    });
    expect(await sim.run(policy)).toMatchObject({ state: "halted", idle: true });
    expect(touched(sim)).toEqual(["w01"]);
  });

  test("somebody else's preemption does not", async () => {
    const sim = fleetOf(1).add({ name: "bystander", namespace: "other" });
    after(sim, 1, () => sim.pods("other/bystander").forEach((pod) => sim.preempt(pod)));
    expect((await sim.run({ ...NO_PREFLIGHT, namespaces: ["apps"] })).state).toBe("complete");
  });
});

test.each([5000, 25_000, 200_000])(
  "a confined pod that crashes every %i ms, and is Ready in between, does not cost the healthy one",
  async (crashAfterMs) => {
    const sim = fleetOf(1, () => ({ injected: { crashAfterMs } })).install();
    sim.store.delete(sim.pods("apps/w01")[0]);
    sim.clock.advance(3_600_000);
    for (const serving of [false, true])
      while (sim.pods("apps/w01").every(isServing) !== serving) sim.clock.advance(500);
    const watcher = sim.watch();
    expect(outcomes(await sim.run(NO_PREFLIGHT))).toEqual({ w01: "skipped: unhealthy" });
    expect(watcher.verdict().touched).toEqual([]);
  },
);

describe("stopFirst", () => {
  const stopFirst = ["apps/w01"];
  const overlaps = ({ pods }) => {
    const own = pods.filter(({ workload }) => workload === "apps/w01");
    return own.filter((pod, index) => index > 0 && !(own[index - 1].goneAt <= pod.createdAt));
  };
  const slowToStop = { replicas: 1, fate: { stopMs: 20_000 } };

  test.each(["Deployment", "StatefulSet"] as const)(
    "never runs two pods of a %s at once, and leaves its spec",
    async (kind) => {
      const sim = fleetOf(1, () => ({ kind, ...slowToStop })).install();
      const [{ template, ...spec }, watcher] = [sim.get(kind, "apps/w01").spec, sim.watch()];
      expect(outcomes(await sim.run({ ...ALL_KINDS, stopFirst }))).toEqual({ w01: "restarted" });
      expect(overlaps(watcher.verdict())).toEqual([]);
      expect(sim.get(kind, "apps/w01").spec).toEqual({ ...spec, template: expect.anything() });
    },
  );

  test.each([
    ["kubearmor", 5000],
    ["kubearmor", 60_000],
    ["sidecar", 5000],
    ["sidecar", 60_000],
  ] as const)("nor does its rollback from %s, of a crash after %i ms", async (injector, crashAfterMs) => {
    const sim = fleetOf(1, () => ({ ...slowToStop, injected: { crashAfterMs } }), { injector }).install();
    const [{ strategy }, watcher] = [specOf(sim), sim.watch()];
    expect((await sim.run({ stopFirst })).workloads).toMatchObject([{ reason: "crashed", rolledBack: true }]);
    expectRolledBack(sim, "w01");
    expect(overlaps(watcher.verdict())).toEqual([]);
    expect(specOf(sim).strategy).toEqual(strategy);
  });

  test.each([3, 4, 5, 6])(
    "nor does a run that is killed at write %i, and the next restores the strategy",
    async (killAtWrite) => {
      const sim = fleetOf(1, () => slowToStop).install();
      const [{ strategy }, watcher] = [specOf(sim), sim.watch()];
      await sim.run({ ...NO_PREFLIGHT, stopFirst }, { client: Object.assign(sim.connect(), { killAtWrite }) });
      expect((await sim.run({ stopFirst })).state).toBe("complete");
      expect(overlaps(watcher.verdict())).toEqual([]);
      expect(specOf(sim).strategy).toEqual(strategy);
    },
  );

  test.each([{}, { allowDowntime: ["apps/w01"] }, { injector: undefined }])(
    "is suggested for a pod that is Ready only while it holds a lock, and completes it, with %j",
    async (policy) => {
      const sim = fleetOf(1, () => ({ replicas: 1 })).install();
      const holders = () =>
        sim.store.all("Pod").filter((pod) => pod.metadata.labels.app === "w01" && pod.status.phase === "Running");
      sim.behave = (pod) => pod.metadata.labels.app === "w01" && { neverReady: holders().length > 0 };
      const before = uids(sim);
      const [failed] = (await sim.run(policy)).workloads;
      expect(failed).toMatchObject({
        reason: "not-ready",
        detail: expect.stringContaining('"apps/w01" to `stopFirst`'),
      });
      expect(failed.detail).not.toContain("now exempt");
      sim.clock.advance(60_000);
      expect(uids(sim)).toEqual(before);
      await sim.clock.until(sim.operate(requestResume));
      if ("injector" in policy) return;
      expect(outcomes(await sim.run({ ...policy, stopFirst }))).toEqual({ w01: "restarted" });
    },
  );
});

describe("new pods that are never Ready", () => {
  const shapes = [
    ["a StatefulSet", { kind: "StatefulSet", replicas: 3 }],
    ["an eviction", { replicas: 2 }],
    ["a surge", { replicas: 1 }],
  ] as const;

  test.each(shapes)("confined or not, leave no exemption, and injection is cleared: %s", async (_, shape) => {
    const sim = fleetOf(1, () => ({ ...shape, fate: (pod) => ({ neverReady: isNew(pod) }) }));
    const { workloads } = await sim.run(ALL_KINDS);
    expect(workloads).toMatchObject([
      { reason: "not-ready", detail: expect.stringContaining("injection is not the cause") },
    ]);
    expect(JSON.stringify(sim.get("MutatingWebhookConfiguration", "kubearmor"))).not.toContain("w01");
    expect(sim.witness.outages).toEqual([]);
  });

  test.each(shapes)("only when confined, stay exempt: %s", async (_, shape) => {
    const sim = fleetOf(1, () => ({ ...shape, injected: { neverReady: true } }));
    expect((await sim.run(ALL_KINDS)).workloads).toMatchObject([{ detail: expect.stringContaining("now exempt") }]);
    expectRolledBack(sim, "w01");
    expect(sim.witness.outages).toEqual([]);
  });
});

describe("a fail-open injector", () => {
  const ROTATE = { ...ONE_STAGE, until: undefined, injector: undefined, triggers: ["new certificate"] };

  /** Twelve workloads that have its sidecar. */
  function mesh() {
    const sim = fleetOf(12, undefined, { injector: "sidecar" });
    sim.webhook.up = true;
    return sim;
  }

  test("that must go down is restarted alone, so that no other pod misses its sidecar", async () => {
    const sim = mesh().add({
      name: "a-injector",
      replicas: 1,
      labels: { "mesh/inject": "false" },
      fate: { startMs: 60_000 },
    });
    sim.addObject({
      apiVersion: "v1",
      kind: "Service",
      metadata: { namespace: "apps", name: "injector" },
      spec: { selector: { app: "a-injector" } },
    });
    const rules = [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods"] }];
    const webhook = {
      name: "mesh",
      failurePolicy: "Ignore",
      rules,
      clientConfig: { service: { namespace: "apps", name: "injector" } },
    };
    sim.addObject({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind: "MutatingWebhookConfiguration",
      metadata: { name: "mesh" },
      webhooks: [webhook],
    });
    sim.install().store.listen("Pod", () => (sim.webhook.up = sim.pods("apps/a-injector").some(isServing)));
    const watcher = sim.watch();
    expect(await sim.run({ ...ROTATE, stopFirst: ["apps/a-injector"] })).toMatchObject({
      state: "complete",
      counts: { restarted: 13 },
    });
    expect(watcher.verdict().outages).toEqual(["apps/a-injector"]);
    expect(sim.store.all("Pod").filter((pod) => !isInjected(pod))).toHaveLength(1);
  });

  test("that dies halts the run at the first pod without its sidecar", async () => {
    const sim = mesh();
    after(sim, 20, () => (sim.webhook.up = false));
    const report = await sim.run({ ...ROTATE, concurrency: { workloads: 1 } });
    expect(report.workloads.filter(({ outcome }) => outcome === "failed")).toMatchObject([
      { reason: "lost-container" },
    ]);
    expect(sim.store.all("Pod").filter((pod) => !isInjected(pod))).toHaveLength(1);
  });

  test("that was taken away on purpose halts nothing, if dropContainers says so", async () => {
    const sim = mesh().install();
    sim.webhook.up = false;
    expect((await sim.run({ ...ROTATE, dropContainers: [SIDECAR.name] })).counts.restarted).toBe(12);
  });
});

test.each([
  [1, "30s", 10],
  [2, "30s", 10],
  [2, "20m", 400],
])(
  "%i replicas whose new pods are each deleted within a soak of %s fail within podTimeout",
  async (replicas, soak, seconds) => {
    const sim = fleetOf(1, () => ({ replicas })).install();
    sim.store.listen("Pod", (pod, before) => {
      if (!before) after(sim, seconds, () => sim.store.get("Pod", pod.metadata) && sim.store.delete(pod));
    });
    const said = [];
    const onProgress = ({ message }) => message?.includes("failed") && said.push(secondsIn(sim.clock.now()));
    expect(outcomes(await sim.run({ ...NO_PREFLIGHT, soak }, { onProgress }))).toEqual({ w01: "failed: pods-removed" });
    expect(said[0]).toBeLessThanOrEqual(seconds + 601);
    expect(sim.witness.outages).toEqual([]);
  },
);

describe("a failure's evidence", () => {
  async function failure(policy = {}, container = {}) {
    const podSpec = { containers: [{ name: "app", ...container }] };
    const sim = fleetOf(1, () => ({
      podSpec,
      injected: { ...CRASHES.injected, lastWords: "open /etc/key: permission denied" },
    }));
    sim.logOf = () => ["starting", "password=hunter2\u001b[2J", "denied"];
    sim.install().store.listen("Pod", (pod, before) => {
      if (before) return;
      for (const [type, reason] of [
        ["Warning", "Unhealthy"],
        ["Normal", "Pulled"],
      ]) {
        const metadata = { namespace: "apps", generateName: "event-" };
        sim.store.create({
          kind: "Event",
          metadata,
          involvedObject: pod.metadata,
          type,
          reason,
          message: "probe failed",
        });
      }
    });
    const said = [];
    const report = await sim.run(policy, { onProgress: ({ message = "" }) => said.push(message) });
    return {
      report,
      said: said.join("\n"),
      stored: JSON.stringify([report, sim.store.all("ConfigMap"), sim.store.all("Event")]),
    };
  }

  test("is the pod's termination message and its warnings, and no log", async () => {
    const { report, said } = await failure();
    expect(report.workloads[0].detail).toContain(
      "message: open /etc/key: permission denied. Its warnings: Unhealthy: probe failed.",
    );
    expect(said).not.toContain("hunter2");
  });

  test("includes the log's tail when asked for, which is printed and stored nowhere", async () => {
    const { said, stored } = await failure({ logTail: 2 });
    expect(said).toContain("ends:\npassword=hunter2[2J\ndenied");
    expect(stored).not.toContain("hunter2");
  });

  test("leaves out a termination message that may be the end of a log", async () => {
    const { stored, said } = await failure({}, { terminationMessagePolicy: "FallbackToLogsOnError" });
    expect(stored + said).not.toContain("/etc/key");
  });
});

test("status shows the phase of each workload that the run has in hand", async () => {
  const sim = fleetOf(1, () => ({ replicas: 3, fate: { startMs: 20_000 } }));
  const phases = [];
  for (const seconds of [10, 40, 65, 150]) {
    after(sim, seconds, async () => {
      const { report } = await sim.status();
      phases.push(report.workloads[0].phase);
    });
  }
  await sim.run({ ...ONE_BY_ONE, ...NO_PREFLIGHT });
  expect(phases).toEqual(["awaiting-first-pod", "soaking", "replacing-rest", "watching"]);
});

test("status gives no other workload the stage's place of one that is in flight", async () => {
  const sim = fleetOf(3, () => ({ replicas: 1, fate: { startMs: 20_000 } }));
  let stages;
  after(sim, 10, async () => {
    const { report } = await sim.status();
    stages = report.workloads.map(({ stage }) => stage).sort();
  });
  await sim.run(NO_PREFLIGHT);
  expect(stages).toEqual(["canary", "stateless", "stateless"]);
});

describe("rampTo", () => {
  test("doubles the workloads in flight as earlier ones outlast the bake, up to its limit", async () => {
    const sim = fleetOf(90, () => ({ replicas: 1 }));
    await sim.run({ ...ONE_STAGE, ...NO_PREFLIGHT, concurrency: { workloads: 2, rampTo: 12, pods: 100 } });
    const starts = [...sim.witness.starts.values()].map(secondsIn);
    expect(starts.filter((at) => at < 152)).toHaveLength(10);
    // Each is in flight for its start and its soak.
    const inFlight = starts.map((at) => starts.filter((other) => other <= at && at - other < 32).length);
    expect(Math.max(...inFlight)).toBe(12);
  });

  test.each([
    ["carries over to the next stage", undefined, 4],
    ["starts afresh in a stage with a concurrency of its own", { workloads: 1 }, 1],
  ])("%s", async (_, own, atOnce) => {
    const sim = fleetOf(12, () => ({ replicas: 1 }));
    const stages = [
      { name: "first", percent: 50 },
      { name: "rest", concurrency: own },
    ];
    await sim.run({ ...NO_PREFLIGHT, stages, concurrency: { workloads: 1, rampTo: 4 } });
    const starts = [...sim.witness.starts.values()].slice(6);
    expect(starts.filter((at) => at - starts[0] < 1000)).toHaveLength(atOnce);
  });
});
