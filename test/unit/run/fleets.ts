import { Simulation, START, type Settings, type WorkloadSpec } from "../../simulation/index.ts";

/** No canary, so that only the limit under test holds anything back. */
export const ONE_STAGE = { stages: [{ name: "all" }] };
export const ONE_BY_ONE = { ...ONE_STAGE, concurrency: { workloads: 1 } };
export const CRASHES = { injected: { crashAfterMs: 5000 } };

/** Workloads w01, w02, … whose pods take 2 s to start: with the default soak, each of two replicas takes some 34 s. */
export function fleetOf(
  count: number,
  shape: (name: string) => Partial<WorkloadSpec> | false = () => ({}),
  settings?: Settings,
) {
  const names = Array.from({ length: count }, (_, index) => `w${String(index + 1).padStart(2, "0")}`);
  return new Simulation(settings).add(...names.map((name) => ({ name, ...shape(name) })));
}

/** The names of the workloads that the product has touched, in order. */
export const touched = (sim: Simulation) => [...sim.witness.starts.keys()].map((key) => key.split("/")[1]);

export const secondsIn = (time: number) => (time - START) / 1000;

export const outcomes = ({ workloads }) =>
  Object.fromEntries(workloads.map(({ name, outcome, reason }) => [name, reason ? `${outcome}: ${reason}` : outcome]));

/** Does something this many seconds from now, while a run goes on. */
export const after = (sim: Simulation, seconds: number, act: () => unknown) =>
  sim.install().clock.after(seconds * 1000, act);
