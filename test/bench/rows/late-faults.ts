// Both rows run the real engine on the in-memory cluster, in simulated time, with the default soak and bake.
import { formatDuration } from "../../../sdk/model/duration.ts";
import { isInjected, isServing, Simulation, START } from "../../simulation/index.ts";
import { mixedFleet, objectsOf } from "../fleet.ts";
import { count, type Row } from "../result.ts";

const ALL_KINDS = { statefulSets: "restart", daemonSets: "restart" } as const;
const RAMP = { concurrency: { rampTo: 50 } };
const DELAYS = [1, 29, 31, 60, 90, 120];
const HOUR = 3_600_000;

/** `crashAfter` says, in seconds from Ready, when the injected pods of a workload crash. */
function fleetWith(size: number, crashAfter: (name: string) => number | undefined = () => undefined) {
  const fleet = mixedFleet(size, [2000, 10_000]);
  const startOf = new Map(fleet.map(({ name, startMs }) => [name, startMs]));
  const sim = new Simulation().deploy("default", objectsOf(fleet));
  sim.behave = (pod) => {
    const { app } = pod.metadata.labels;
    const seconds = isInjected(pod) && startOf.has(app) ? crashAfter(app) : undefined;
    return { startMs: startOf.get(app), crashAfterMs: seconds === undefined ? undefined : seconds * 1000 };
  };
  return sim.install();
}

/** By the cluster's own record, an hour on: the workloads that had a pod crash, and those of them that are clean and whole. */
function aftermath(sim: Simulation) {
  sim.clock.advance(HOUR);
  const harmed = [...sim.witness.crashes.keys()];
  const isClean = (key: string) => sim.pods(key).every((pod) => isServing(pod) && !isInjected(pod));
  return { harmed: harmed.length, rolledBack: harmed.filter((key) => sim.pods(key).length > 0 && isClean(key)).length };
}

export const lateFaults: Row = async function* ({ quick }) {
  const size = quick ? 40 : 1000;
  const harmedBy = async (policy: object, seconds: number) => {
    const sim = fleetWith(size, () => seconds);
    await sim.run({ ...ALL_KINDS, ...policy });
    return aftermath(sim).harmed;
  };
  const harmed = [];
  for (const seconds of DELAYS) harmed.push(await harmedBy({}, seconds));
  yield {
    what: `Workloads harmed, of ${count(size)}, when all crash ${DELAYS.join(", ")} s after Ready`,
    ours: harmed.join(", "),
    peer: `without a bake, at 120 s: ${await harmedBy({ bake: "0s" }, 120)}`,
    goal: "1 each time",
    met: harmed.every((each) => each === 1),
  };

  // One workload of each place in the order of a run: the canary, early, midway, the last of each stage.
  const { report: plan } = await fleetWith(size).plan(ALL_KINDS);
  const order = plan.workloads.filter(({ outcome }) => outcome === "planned");
  const lastOfStage = order.filter(({ stage }, index) => order[index + 1]?.stage !== stage);
  const victims = [order[1]!, order[order.length >> 1]!, ...lastOfStage].map(({ name }) => name);
  const trials = victims.map((name, index) => ({ name, seconds: index % 2 === 0 ? 120 : 60 }));
  trials.push({ name: victims.at(-1)!, seconds: 120 });
  let caught = 0;
  for (const { name, seconds } of trials) {
    const sim = fleetWith(size, (each) => (each === name ? seconds : undefined));
    const { state } = await sim.run(ALL_KINDS);
    caught += Number(state === "halted" && aftermath(sim).rolledBack === 1);
  }
  yield {
    what: "One workload crashes 60 or 120 s after Ready, from the canary to the very last: halted and rolled back",
    ours: `${caught} of ${trials.length}`,
    goal: "always",
    met: caught === trials.length,
  };
};

export const ramp: Row = async function* ({ quick }) {
  const size = quick ? 40 : 1000;
  const duration = async (policy: object) => {
    const sim = fleetWith(size);
    const { counts } = await sim.run({ ...ALL_KINDS, ...policy });
    const incidents = sim.witness.outages.length + sim.witness.breaches.length;
    if (counts.restarted !== size || incidents > 0)
      throw new Error(`${JSON.stringify(counts)}; incidents: ${incidents}`);
    return sim.clock.now() - START;
  };
  const [ramped, usual] = [await duration(RAMP), await duration({})];
  yield {
    what: `Simulated time for ${count(size)} workloads with rampTo: 50`,
    ours: `${formatDuration(ramped)} (${(usual / ramped).toFixed(1)}× quicker)`,
    peer: `the default pace: ${formatDuration(usual)}`,
    goal: "at least 5× quicker",
    met: usual >= 5 * ramped,
  };
};
