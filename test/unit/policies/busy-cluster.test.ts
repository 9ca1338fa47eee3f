/** A rollout tells what its rules did from what happens on a busy cluster anyway. */

import { describe, expect, test } from "vitest";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { HOUR, MINUTE } from "../../../sdk/model/duration.ts";
import { AGENT } from "../../simulation/agents.ts";
import type { Simulation } from "../../simulation/index.ts";
import { nodeObject } from "../../simulation/objects.ts";
import { after } from "../restart/fleets.ts";
import { rolloutOver, SHELL } from "./stages.ts";

const DAY = 24 * HOUR;

type Rollout = ReturnType<typeof rolloutOver>;

/** "complete", or the reason for which a stage failed or the run stopped. */
async function endOf({ run }: Rollout) {
  const { state, reason, workloads } = await run();
  return workloads.find(({ outcome }) => outcome === "failed")?.reason ?? reason ?? state;
}

function setStatus(sim: Simulation, { metadata }: any, status: object) {
  const pod = sim.store.get("Pod", metadata);
  sim.store.setStatus(pod, { ...pod.status, ...status });
}

/** Its container has ended for this reason, and is already Ready again. */
function restart(sim: Simulation, pod: any, reason = "Error") {
  const [container] = sim.store.get("Pod", pod.metadata).status.containerStatuses;
  const times = { startedAt: container.state.running.startedAt, finishedAt: sim.store.timestamp() };
  setStatus(sim, pod, {
    conditions: [{ type: "Ready", status: "True", lastTransitionTime: sim.store.timestamp() }],
    containerStatuses: [
      {
        ...container,
        restartCount: container.restartCount + 1,
        state: { running: { startedAt: sim.store.timestamp() } },
        lastState: { terminated: { reason, exitCode: 1, ...times } },
      },
    ],
  });
}

/** Its one pod ends after ten seconds. */
function runJob(sim: Simulation, job: string, exitCode: number) {
  const name = `${job}-x7k2p`;
  const ownerReferences = [{ apiVersion: "batch/v1", kind: "Job", name: job, uid: `uid-of-${job}`, controller: true }];
  const spec = { restartPolicy: "Never", containers: [{ name: "app", image: "tasks" }] };
  const made = { apiVersion: "v1", kind: "Pod", metadata: { name, namespace: "a", ownerReferences }, spec };
  const pod = sim.store.create(sim.webhook.admit({ ...made, status: { phase: "Pending" } }));
  sim.clock.after(10_000, () =>
    setStatus(sim, pod, {
      phase: exitCode === 0 ? "Succeeded" : "Failed",
      conditions: [{ type: "Ready", status: "False" }],
      containerStatuses: [{ name: "app", restartCount: 0, state: { terminated: { exitCode } } }],
    }),
  );
  return pod;
}

describe("a Job that fails in a bake", () => {
  test.each([
    ["an earlier run of its CronJob failed", "report-29000001", 1, "complete"],
    ["the earlier run of its CronJob succeeded", "report-29000001", 0, "crashed"],
    ["only another CronJob failed before", "backup-29000001", 1, "crashed"],
  ])("when %s", async (_, earlier, exitCode, end) => {
    const rollout = rolloutOver();
    const { sim } = rollout;
    const pod = runJob(sim, earlier, exitCode);
    sim.clock.advance(MINUTE);
    after(sim, 70, () => sim.store.erase(sim.store.get("Pod", pod.metadata)));
    after(sim, 90, () => runJob(sim, "report-29000002", 1));
    expect(await endOf(rollout)).toBe(end);
  });
});

describe("a loss of readiness in a bake", () => {
  const lapse = (sim: Simulation, at: number, seconds: number, count = 1) =>
    after(sim, at, () => sim.clock.after(seconds * 1000, sim.sicken("a/web", "loses readiness", count)));

  test.each<[string, number, (sim: Simulation) => unknown, string]>([
    ["of one pod in three, for a moment", 3, (sim) => lapse(sim, 30, 20), "complete"],
    ["of one pod in three, that lasts past the bake", 3, (sim) => lapse(sim, 110, 300), "lost-readiness"],
    ["of the same pod twice", 3, (sim) => [lapse(sim, 30, 5), lapse(sim, 60, 5)], "lost-readiness"],
    ["of two pods at once", 3, (sim) => lapse(sim, 30, 5, 2), "lost-readiness"],
    ["of the only pod", 1, (sim) => lapse(sim, 30, 5), "lost-readiness"],
  ])("%s", async (_, replicas, trouble, end) => {
    const rollout = rolloutOver({ replicas });
    trouble(rollout.sim);
    expect(await endOf(rollout)).toBe(end);
  });

  test("of a pod that has been flapping all along", async () => {
    const rollout = rolloutOver({ replicas: 1 });
    for (let at = 1; at < 400; at += 50) lapse(rollout.sim, at, 5);
    rollout.sim.clock.advance(10_000);
    expect(await endOf(rollout)).toBe("complete");
  });
});

describe("a pod that crashed an hour before the rollout", () => {
  function crashedBefore(web = {}) {
    const rollout = rolloutOver({ replicas: 1, ...web });
    const [pod] = rollout.sim.pods("a/web");
    restart(rollout.sim, pod);
    rollout.sim.clock.advance(60 * MINUTE);
    return { ...rollout, pod };
  }

  test("may do so once more", async () => {
    const rollout = crashedBefore();
    rollout.sim.clock.after(30_000, () => restart(rollout.sim, rollout.pod));
    expect(await endOf(rollout)).toBe("complete");
  });

  test("may not go into a crash loop", async () => {
    expect(await endOf(crashedBefore({ needs: { program: SHELL, symptom: "crashes", afterMs: 20_000 } }))).toBe(
      "crashed",
    );
  });
});

describe("in a week between two runs", () => {
  test.each([
    ["Unknown", "complete"],
    ["OOMKilled", "complete"],
    ["Error", "crashed"],
  ])("one pod ends as %s, and another had crashed long before: %s", async (reason, end) => {
    const rollout = rolloutOver();
    const { sim } = rollout;
    const [old, other] = sim.pods("a/web");
    restart(sim, old);
    sim.clock.advance(2 * DAY);
    expect((await rollout.run({ through: "a" })).reason).toBe("through");
    sim.clock.advance(DAY);
    restart(sim, other, reason);
    sim.clock.advance(6 * DAY);
    expect(await endOf(rollout)).toBe(end);
  });

  test.each([
    ["had succeeded", 0, "crashed"],
    ["had failed too", 1, "complete"],
  ])("a nightly Job fails, whose run before the stage %s", async (_, exitCode, end) => {
    const rollout = rolloutOver();
    const { sim } = rollout;
    runJob(sim, "report-29000001", exitCode);
    sim.clock.advance(MINUTE);
    await rollout.run({ through: "a" });
    runJob(sim, "report-29001441", 1);
    sim.clock.advance(7 * DAY);
    expect(await endOf(rollout)).toBe(end);
  });

  test("the stage's copy is deleted: the old rules come back, and resume starts again", async () => {
    const rollout = rolloutOver();
    const { sim } = rollout;
    await rollout.run({ through: "a" });
    sim.store.delete(sim.store.all("KubeArmorClusterPolicy").find(({ metadata }) => metadata.name !== "guard"));
    sim.clock.advance(7 * DAY);
    expect(await endOf(rollout)).toBe("not-in-force");
    expect(sim.get("KubeArmorClusterPolicy", "guard").spec.selector?.matchExpressions).toBeUndefined();
    await sim.clock.until(sim.operate(requestResume));
    expect(await endOf(rollout)).toBe("complete");
  });
});

describe("a scale-up onto a node that has just joined", () => {
  test.each(["never turns Ready", "crashes"] as const)("fails the stage if its pod %s", async (symptom) => {
    const only = ({ spec }: any) => spec.nodeName === "node-4";
    const rollout = rolloutOver({ needs: { program: SHELL, symptom, only } });
    const { sim } = rollout;
    after(sim, 20, () => sim.addObject(nodeObject("node-4", "apparmor")));
    after(sim, 40, () => sim.edit("Deployment", "a/web", { spec: { replicas: 8 } }));
    expect(await endOf(rollout)).toMatch(/not-ready|crashed/);
    expect([...sim.witness.starts.keys()]).not.toContain("b/api");
  });
});

test("an agent that is down holds nothing up where only a finished pod is left", async () => {
  const rollout = rolloutOver();
  const { sim } = rollout;
  for (const name of ["node-1", "node-2"]) sim.edit("Node", name, { spec: { unschedulable: true } });
  runJob(sim, "report-29000001", 0);
  sim.clock.advance(MINUTE);
  for (const name of ["node-1", "node-2", "node-3"])
    sim.edit("Node", name, { spec: { unschedulable: name === "node-3" } });
  for (const pod of [...sim.pods("a/web"), ...sim.pods("b/api")])
    if (pod.spec.nodeName === "node-3") sim.store.delete(pod);
  sim.clock.advance(MINUTE);
  sim.silenceAgents("node-3");
  expect(await endOf(rollout)).toBe("complete");
});

test("a bake is confirmed although a pod that was failing already restarts during every list", async () => {
  const rollout = rolloutOver({ replicas: 3 });
  const { sim } = rollout;
  const [pod] = sim.pods("a/web");
  sim.setReady(pod, false);
  let restartCount = 0;
  const client = sim.connect();
  const list = client.list.bind(client);
  // A list of a large cluster takes seconds to arrive.
  client.list = async (type, ...rest) => {
    const items = await list(type, ...rest);
    if (type.kind !== "Pod" || rest[0]?.namespace === AGENT.namespace) return items;
    setStatus(sim, pod, { containerStatuses: [{ name: "app", restartCount: ++restartCount }] });
    return new Promise((resolve) => client.clock.after(3000, () => resolve(items)));
  };
  expect((await rollout.run({}, client)).state).toBe("complete");
});
