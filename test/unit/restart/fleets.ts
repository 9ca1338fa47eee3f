import { expect } from "vitest";
import { isInjected, isServing, Simulation, START, type Settings, type WorkloadSpec } from "../../simulation/index.ts";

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

export const ALL_KINDS = { statefulSets: "restart", daemonSets: "restart" } as const;

/** A fate for those of a workload's injected pods that `picks` chooses by their number, from 1. */
export function nthPods(picks: (nth: number) => boolean, fate: object) {
  const numbers = new Map<string, number>();
  return ({ metadata: { uid } }) =>
    picks(numbers.set(uid, numbers.get(uid) ?? numbers.size + 1).get(uid)) ? fate : {};
}

/** A policy's gates: one, which is closed between these seconds of the simulation. */
export function gateOf(sim: Simulation, [from, until]: number[]) {
  const isClosed = () => secondsIn(sim.clock.now()) >= from && secondsIn(sim.clock.now()) < until;
  sim.http = { get: async () => ({ status: isClosed() ? 503 : 200, body: "" }) };
  return [{ http: { url: "http://gate.invalid/" } }];
}

/** An hour on, it is whole, and none of its pods is injected. */
export function expectRolledBack(sim: Simulation, name: string) {
  sim.clock.advance(3_600_000);
  const pods = sim.pods(`apps/${name}`).map((pod) => ({ ready: isServing(pod), injected: isInjected(pod) }));
  expect(pods.length).toBeGreaterThan(0);
  expect(pods, `the pods of ${name}`).toEqual(pods.map(() => ({ ready: true, injected: false })));
}
