/** A kind of change that the product does not have, defined wholly here: tuning each node's kernel, node by node. */

import { describe, expect, test } from "vitest";
import type { Run, Session } from "../../../sdk/engine/live/context.ts";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import { runSteps, type Step } from "../../../sdk/engine/steps.ts";
import { RESOURCES } from "../../../sdk/model/cluster.ts";
import { paceSchema } from "../../../sdk/model/pace.ts";
import { isServing, Simulation } from "../../simulation/index.ts";
import { after, gateOf, outcomes, secondsIn } from "../restart/fleets.ts";

/** The change sets the first label, and a daemon on the node answers with the second. */
const [WANTED, APPLIED] = ["tuning/wanted", "tuning/applied"];

function stepFor({ cluster, fleet }: Session, name: string, profile: string): Step {
  const ask = (value: string | null) =>
    cluster.patch(RESOURCES.Node, { name }, { metadata: { labels: { [WANTED]: value } } });
  return {
    key: `cluster/Node/${name}`,
    watches: (pod) => pod.spec.nodeName === name,
    apply: async () => void (await ask(profile)),
    awaits: () => (fleet.node(name)?.metadata.labels?.[APPLIED] === profile ? undefined : `${name} to be tuned`),
    undo: () => ask(null).then(() => "Its kernel is as it was."),
  };
}

function tuneNodes(run: Run, profile: string, pace: object) {
  const stages = [{ name: "canary", percent: 1 }, { name: "rest" }];
  return runSteps(run, {
    kind: "tuning",
    triggers: [profile],
    pace: paceSchema.parse({ stages, concurrency: { workloads: 1 }, ...pace }),
    async plan(session) {
      const names = [...session.fleet.all("Node")].map(({ metadata }) => metadata.name).sort();
      const [canary, ...rest] = names.map((name) => stepFor(session, name, profile));
      return {
        stages: [
          { name: "canary", steps: [canary] },
          { name: "rest", steps: rest },
        ],
      };
    },
  });
}

/** Four nodes, whose daemons take five seconds. Pods crash on a `fragile` node once it is tuned. */
function cluster({ fragile = "", deaf = "" } = {}) {
  const sim = new Simulation({ nodes: 4 }).add({ name: "web", replicas: 8 }).install();
  const labelsOf = (name: string) => sim.get("Node", name).metadata.labels;
  const askedAt = new Map<string, number>();
  sim.store.listen("Node", ({ metadata: { name, labels } }, before) => {
    if (labels[WANTED] === before.metadata.labels[WANTED]) return;
    if (labels[WANTED]) askedAt.set(name, Math.round(secondsIn(sim.clock.now())));
    if (name === deaf) return;
    after(sim, 5, () => {
      sim.edit("Node", name, { metadata: { labels: { [APPLIED]: labels[WANTED] ?? null } } });
      sim.ailments.review();
    });
  });
  const affects = ({ spec }) => spec.nodeName === fragile && APPLIED in labelsOf(fragile);
  sim.ailments.add({ cause: "change", symptom: "crashes", afterMs: 20_000, affects });
  return {
    sim,
    askedAt,
    tuned: () => ["node-1", "node-2", "node-3", "node-4"].filter((name) => WANTED in labelsOf(name)),
    run(pace = {}, client = sim.connect()) {
      const run = { cluster: client, clock: client.clock, http: sim.http, name: "tuning" };
      return sim.clock.until(Promise.race([tuneNodes(run, "fast", pace), client.killed])) as Promise<any>;
    },
  };
}

describe("a third kind of change", () => {
  test("goes node by node, each soaking from when it is in force, and bakes after its canary", async () => {
    const { run, askedAt } = cluster();
    expect((await run()).state).toBe("complete");
    const canary = 5 + 30 + 120;
    expect([...askedAt.values()]).toEqual([0, canary, canary + 35, canary + 70]);
    expect(await run()).toMatchObject({ state: "complete", idle: true });
  });

  test("stops at the node whose pods it harms, and undoes that node", async () => {
    const { sim, run, tuned } = cluster({ fragile: "node-3" });
    const report = await run();
    expect(report.state).toBe("halted");
    expect(outcomes(report)).toMatchObject({ "node-3": "failed: crashed", "node-4": "planned" });
    expect(tuned()).toEqual(["node-1", "node-2"]);
    sim.clock.advance(600_000);
    expect(sim.pods("apps/web").every(isServing)).toBe(true);
  });

  test("does not pass a node that never confirms", async () => {
    const { run, tuned } = cluster({ deaf: "node-2" });
    expect(outcomes(await run())).toMatchObject({ "node-2": "failed: not-in-force", "node-3": "planned" });
    expect(tuned()).toEqual(["node-1"]);
  });

  test("finds, after a kill, the harm that came while no run was there", async () => {
    const { sim, run, tuned } = cluster({ fragile: "node-1" });
    const client = sim.connect();
    after(sim, 10, () => client.kill());
    await run({}, client);
    sim.clock.advance(600_000);
    expect(outcomes(await run())).toMatchObject({ "node-1": "failed: crashed", "node-2": "planned" });
    expect(tuned()).toEqual([]);
  });

  test("has through, gates, pause and resume", async () => {
    const { sim, run, tuned, askedAt } = cluster();
    expect((await run({ through: "canary" })).reason).toBe("through");
    expect(tuned()).toEqual(["node-1"]);
    after(sim, 155, () => sim.operate(requestPause));
    expect((await run({ gates: gateOf(sim, [0, 300]) })).reason).toBe("operator");
    expect(askedAt.get("node-2")).toBeGreaterThanOrEqual(300);
    expect(tuned()).toEqual(["node-1", "node-2"]);
    await sim.clock.until(sim.operate(requestResume));
    expect((await run()).state).toBe("complete");
  });
});
