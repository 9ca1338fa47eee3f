// Plans and restarts one synthetic fleet on the in-memory cluster. Needs --expose-gc.
import { Session } from "node:inspector/promises";
import { capReport } from "../../../components/lifecycle/restart/report.ts";
import { carriesProfile } from "../../../sdk/kubearmor/injection/confinement.ts";
import { CONTROLLER_KINDS, Fleet } from "../../../sdk/fleet/fleet.ts";
import { makePlan } from "../../../sdk/restart/plan/plan.ts";
import { Simulation } from "../../simulation/index.ts";

const REPLICAS = [1, 3, 6, 15, 25];
const PODS_PER_NODE = 30;
// The same pace at each size, so that only the fleet grows.
const POLICY = { statefulSets: "restart", concurrency: { workloads: 20, pods: "100%" } } as const;

const { pods } = JSON.parse(process.argv[2]!);
const simulation = new Simulation({ nodes: pods / PODS_PER_NODE });
const workloads = pods / 10;
for (let index = 0; index < workloads; index++) {
  const place = { name: `app-${index}`, namespace: `team-${Math.floor(index / 50)}` };
  const replicas = REPLICAS[index % REPLICAS.length]!;
  simulation.add({ ...place, replicas, kind: index % 10 === 2 ? "StatefulSet" : "Deployment" });
  if (replicas >= 4) simulation.addBudget({ ...place, maxUnavailable: "25%" });
}
simulation.install();

function liveBytes(): number {
  globalThis.gc!();
  return process.memoryUsage().heapUsed;
}

function measurePlanner() {
  const before = liveBytes();
  const started = performance.now();
  const fleet = new Fleet();
  for (const kind of ["Namespace", "Node", "PodDisruptionBudget", ...CONTROLLER_KINDS, "Pod"] as const) {
    for (const object of simulation.store.all(kind)) fleet.set(kind, object);
  }
  const goal = { concerns: () => true, statusOf: (pod: any) => (carriesProfile(pod) ? "current" : "stale") };
  const plan = makePlan({ fleet, goal, policy: simulation.policy(POLICY) } as any);
  const ms = performance.now() - started;
  const bytes = liveBytes() - before;
  const planned = [...plan.workloads.values()].filter(({ outcome }) => outcome === "planned").length;
  if (planned !== workloads) throw new Error(`Planned ${planned} of ${workloads} workloads`);
  // Returning the fleet keeps it alive through the measurement.
  return { figures: { ms, bytes }, fleet };
}

/** The share of the samples whose innermost frame of this project is in sdk/, and so not the simulation's. */
function shareOfSdk({ nodes, samples }: any): number {
  const inSdk = new Map<number, boolean>();
  for (const { id, callFrame, children = [] } of nodes) {
    const layer = /\/(sdk|test)\/(?!.*\/(?:sdk|test)\/)/.exec(callFrame.url)?.[1];
    if (layer) inSdk.set(id, layer === "sdk");
    for (const child of children) inSdk.set(child, inSdk.get(id) ?? false);
  }
  return samples.filter((id: number) => inSdk.get(id)).length / samples.length;
}

async function measureScheduler() {
  let recordBytes = 0;
  simulation.store.listen("ConfigMap", (record) => {
    const values = Object.values<string>({ ...record?.data, ...record?.binaryData });
    recordBytes = Math.max(
      recordBytes,
      values.reduce((bytes, value) => bytes + Buffer.byteLength(value), 0),
    );
  });
  const before = liveBytes();
  let bytes = 0;
  const onProgress = ({ done, total }: any) => void (done > total / 2 && (bytes ||= liveBytes() - before));

  const profiler = new Session();
  profiler.connect();
  await profiler.post("Profiler.enable");
  await profiler.post("Profiler.setSamplingInterval", { interval: 5000 });
  await profiler.post("Profiler.start");
  const usedBefore = process.cpuUsage();
  const report = await simulation.run(POLICY, { onProgress });
  const ms = process.cpuUsage(usedBefore).user / 1000;
  const { profile } = await profiler.post("Profiler.stop");
  if (report.counts.restarted !== workloads) throw new Error(`The run fell short: ${JSON.stringify(report.counts)}`);
  return { ms: ms * shareOfSdk(profile), bytes, recordBytes, stateBytes: JSON.stringify(capReport(report)).length };
}

const planner = measurePlanner().figures;
console.log(JSON.stringify({ planner, scheduler: await measureScheduler() }));
