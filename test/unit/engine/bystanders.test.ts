/** A workload that a change has made sick is still sick by that change when another run takes it up. */

import { describe, expect, test } from "vitest";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import type { Symptom } from "../../simulation/ailments.ts";
import { isInjected, isServing, policyObject, type RunOptions, Simulation, START } from "../../simulation/index.ts";
import { workloadOf } from "../../simulation/pods.ts";
import { after, outcomes, touched } from "../restart/fleets.ts";

type Run = (settings?: object, options?: RunOptions) => Promise<any>;

const STAGES = ["first", "second"].map((name) => ({ name, namespaces: [name] }));

/** `front` is sick, from this many `seconds` on, for as long as `back` is under the change. */
function fleet(symptom: Symptom, seconds: number, { confined = false } = {}) {
  const sim = new Simulation({ confined }).add(
    { name: "back", namespace: "first" },
    { name: "front", namespace: "first" },
    { name: "other", namespace: "second" },
  );
  const isChanged = (pod) => (confined ? sim.agents.blocks(pod, "/bin/sh") : isInjected(pod));
  const affects = (pod) => workloadOf(pod) === "first/front" && sim.pods("first/back").some(isChanged);
  after(sim, seconds, () => sim.ailments.add({ cause: "dependency", symptom, afterMs: 1000, affects }));
  sim.store.listen("Pod", () => sim.clock.after(0, () => sim.ailments.review()));
  return sim;
}

/** Each ends the first run after about 70 s, which is in the first bake, or else at the end of that bake. */
const INTERRUPTIONS: Record<string, (sim: Simulation, run: Run) => Promise<unknown>> = {
  "a kill"(sim, run) {
    const client = sim.connect();
    after(sim, 70, () => client.kill());
    return run({}, { client });
  },
  async "a pause by hand"(sim, run) {
    after(sim, 70, () => sim.operate(requestPause));
    expect((await run()).reason).toBe("operator");
    await sim.clock.until(sim.operate(requestResume));
  },
  maxDuration: async (_, run) => expect((await run({ maxDuration: "70s" })).reason).toBe("max-duration"),
  through: async (_, run) => expect((await run({ through: "first" })).reason).toBe("through"),
};

const restartOn =
  (sim: Simulation): Run =>
  (settings, options) =>
    sim.run({ stages: STAGES, exclude: ["first/front"], ...settings }, options);

/** When the bystander falls sick, in seconds. A bystander that is sick at the end of a bake never gets to `through`. */
const CASES: [interruption: string, when: string, seconds: number][] = [
  ...["a kill", "a pause by hand", "maxDuration"].flatMap((interruption): typeof CASES => [
    [interruption, "just before", 60],
    [interruption, "just after", 90],
  ]),
  ["through", "just after", 200],
];

describe.each(["loses readiness", "crashes"] as const)("a bystander that %s", (symptom) => {
  describe.each([10, 3600])("is still harm to a restart that goes on %i s later", (gap) => {
    test.each(CASES)("when %s ends the run, and it falls sick %s", async (interruption, _, seconds) => {
      const sim = fleet(symptom, seconds);
      const run = restartOn(sim);
      await INTERRUPTIONS[interruption](sim, run);
      sim.clock.advance(Math.max(START + seconds * 1000 - sim.clock.now(), 0) + gap * 1000);

      const report = await run();
      expect(report.state).toBe("halted");
      expect(outcomes(report)).toMatchObject({ back: "failed: dependent-failed", other: "planned" });
      expect(touched(sim)).toEqual(["back"]);
      sim.clock.advance(600_000);
      expect(sim.pods("first/front").map(isServing)).toEqual([true, true]);
    });
  });

  test.each(CASES.filter(([, when]) => when === "just after"))(
    "is still harm to a rollout, whose rules it is under, after %s",
    async (interruption, _, seconds) => {
      const sim = fleet(symptom, seconds, { confined: true });
      const run: Run = (settings, options) =>
        sim.rollOut(policyObject(["/bin/sh"]), { stages: STAGES, ...settings }, options);
      await INTERRUPTIONS[interruption](sim, run);
      sim.clock.advance(3_600_000);

      expect((await run()).state).toBe("halted");
      expect(touched(sim)).toEqual(["back", "front"]);
      sim.clock.advance(600_000);
      expect(sim.pods("first/front").map(isServing)).toEqual([true, true]);
    },
  );
});

test("with rollback off, a suspect's new pod that is still warming up does not displace the old one", async () => {
  const sim = new Simulation().add({ name: "back", replicas: 1, fate: { listenMs: 110_000 } }, { name: "front" });
  sim.expose("back");
  after(sim, 20, () => sim.sicken("apps/front"));
  const report = await sim.run({ exclude: ["apps/front"], rollback: false });
  expect(outcomes(report)).toMatchObject({ back: "failed: dependent-failed" });
  sim.clock.advance(600_000);
  expect(sim.witness.outages.filter(({ workload }) => workload === "apps/back")).toEqual([]);
});

test("a suspect whose first new pod went with a scale-down is still blamed, and the run ends", async () => {
  const sim = new Simulation().add({ name: "back", replicas: 3 }, { name: "front" });
  after(sim, 20, () => sim.sicken("apps/front"));
  after(sim, 25, () => sim.edit("Deployment", "apps/back", { spec: { replicas: 2 } }));
  expect(outcomes(await sim.run({ exclude: ["apps/front"] }))).toMatchObject({ back: "failed: dependent-failed" });
});

describe.each(Object.keys(INTERRUPTIONS))("after %s, a restart is not blamed for a workload", (interruption) => {
  test.each<[string, (sim: Simulation) => unknown]>([
    ["that was sick before it began", (sim) => (sim.sicken("first/front"), sim.clock.advance(1000))],
    [
      "that was sick for a moment while no run was there",
      (sim) => after(sim, 200, () => after(sim, 20, sim.sicken("first/front"))),
    ],
  ])("%s", async (_, sicken) => {
    const sim = fleet("crashes", Infinity);
    sicken(sim);
    await INTERRUPTIONS[interruption](sim, restartOn(sim));
    sim.clock.advance(3_600_000);
    expect(await restartOn(sim)()).toMatchObject({ state: "complete", counts: { failed: 0 } });
  });
});
