import { isAgent } from "./agents.ts";
import { type Settings, Simulation, START } from "./index.ts";
import { isServing } from "./pods.ts";
import { type Defect, Releases, versionOf } from "./releases.ts";

export const kernelOf = (sim: Simulation, node: string): string => sim.get("Node", node).status.nodeInfo?.kernelVersion;

/** Nodes that take these kernels in turn, each with `perNode` pods of applications that have two replicas. */
export function upgradeFleet({
  kernels = ["6.8"],
  perNode = 1,
  first,
  ...settings
}: Settings & { kernels?: string[]; perNode?: number; first?: ConstructorParameters<typeof Releases>[1] } = {}) {
  const sim = new Simulation({ confined: true, ...settings });
  const nodes = sim.store.all("Node").map(({ metadata }) => metadata.name);
  nodes.forEach((node, index) =>
    sim.edit("Node", node, { status: { nodeInfo: { kernelVersion: kernels[index % kernels.length] } } }),
  );
  for (let index = 0; 2 * index < nodes.length * perNode; index++) sim.add({ name: `app-${index}` });
  return { sim, releases: new Releases(sim, first), nodes };
}

/** The fleet for which docs/performance.md gives figures. */
export const LARGE = { startMs: 60_000, pullMs: 20_000, kernels: ["5.15", "6.1", "6.8", "6.12"] };

export interface Trial {
  nodes: number;
  kernels?: string[];
  /** `kernel` is the only one on which it shows. */
  defect?: Defect & { kernel?: string };
  /** The `maxUnavailable` of a plain rolling update, in place of the staged one. */
  plain?: number | string;
}

/** Moves a fleet to version 2 with the defaults. A plain update is followed until it is done, or has stood for ten minutes. */
export async function tryUpgrade({ nodes, kernels, defect, plain }: Trial) {
  const { sim, releases } = upgradeFleet({ nodes, kernels, receipts: false });
  Object.assign(releases, { startMs: LARGE.startMs, pullMs: LARGE.pullMs });
  if (defect)
    releases.spoil("2", { ...defect, on: (node) => kernelOf(sim, node) === (defect.kernel ?? kernelOf(sim, node)) });
  const upgraded = new Set<string>();
  let lastAt = START;
  sim.store.listen("Pod", (pod) => {
    if (!isServing(pod) || !isAgent(pod) || versionOf(pod) !== "2" || upgraded.has(pod.spec.nodeName)) return;
    upgraded.add(pod.spec.nodeName);
    lastAt = sim.clock.now();
  });
  const preview = plain === undefined ? await releases.preview("2") : undefined;
  const report = plain === undefined ? await releases.up("2") : void releases.roll("2", plain);
  while (!report && upgraded.size < nodes && sim.clock.now() < lastAt + 600_000) sim.clock.advance(60_000);
  const minutes = ((report ? sim.clock.now() : lastAt) - START) / 60_000;
  return {
    sim,
    releases,
    preview,
    report,
    minutes,
    harmed: releases.harmed.size,
    left: releases.nodesWith("2").length,
  };
}

/**
 * The least that any upgrade can take under the default promises, in minutes: one pull, a canary alone with its soak and
 * bake, then never more than a tenth of the nodes in their start and soak, and the last bake. It allows for no widening,
 * no proof and no time to stop an agent.
 */
export function lowerBound(nodes: number) {
  const [turn, bake] = [LARGE.startMs + 30_000, 120_000];
  return (LARGE.pullMs + turn + bake + Math.ceil((nodes - 1) / Math.floor(nodes / 10)) * turn + bake) / 60_000;
}
