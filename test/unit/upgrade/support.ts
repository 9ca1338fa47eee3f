import type { Report } from "../../../sdk/model/report.ts";
import type { Simulation } from "../../simulation/index.ts";

/** The nodes that passed, by stage. */
export function stagesOf({ workloads }: Report): Record<string, string[]> {
  const passed = Map.groupBy(
    workloads.filter(({ outcome }) => outcome === "restarted"),
    ({ stage }) => stage,
  );
  return Object.fromEntries([...passed].map(([stage, own]) => [stage, own.map(({ name }) => name).sort()]));
}

/** The reason of each node that was skipped. */
export const skipsOf = ({ workloads }: Report) =>
  Object.fromEntries(
    workloads.filter(({ outcome }) => outcome === "skipped").map(({ name, reason }) => [name, reason]),
  );

export const failureOf = ({ workloads }: Report) => workloads.find(({ outcome }) => outcome === "failed");

/** How many agents the product has deleted. */
export const replaced = (sim: Simulation) =>
  sim.witness.writes.filter(({ verb, kind }) => verb === "delete" && kind === "Pod").length;

/** Acts `ms` after the product has stopped the agent of its `nth` node. */
export function afterStop(sim: Simulation, nth: number, ms: number, act: (node: string) => void) {
  const unlisten = sim.store.listen("Pod", () => {
    const key = [...sim.witness.starts.keys()].filter((each) => each.startsWith("node "))[nth - 1];
    if (!key) return;
    unlisten();
    sim.clock.after(ms, () => act(key.slice("node ".length)));
  });
}
