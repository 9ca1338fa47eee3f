import { isConfined, startSandbox, WEBHOOK_CONFIGURATION, workloadOf, type Sandbox } from "../../sandbox/index.ts";
import type { Verdict } from "../../sandbox/verdict.ts";
import { mixedFleet, NODES, objectsOf, type BenchWorkload, type StartTimes } from "../fleet.ts";
import { lowerBound } from "../lower-bound.ts";
import { inChild, kubectl, succeed } from "../measure.ts";
import { atMost, count, median, sum, time, type Result, type Row } from "../result.ts";

const SOAK_MS = 1000;
/** A run's default bake is four soaks. */
const BAKE_MS = 4 * SOAK_MS;
const USUAL: StartTimes = [2000, 10_000];
/** kubectl would need most of an hour for the usual fleet, one by one. Such quick starts also saturate a small machine. */
const BRISK: StartTimes = [300, 2000];

interface Bench {
  sandbox: Sandbox;
  fleet: BenchWorkload[];
  concurrency: number;
  isBrisk: boolean;
}

interface Trial {
  ms: number;
  verdict: Verdict;
  /** How many requests were sent, apart from lists, watches and the lease's. */
  requests: number;
  lists: number;
  /** When the API server received the last eviction of each pod, by its name. */
  evictedAt: Map<string | undefined, number>;
}

export const run: Row = ({ quick }) => compare(quick, quick ? BRISK : USUAL, false);
export const runAndOneByOne: Row = ({ quick }) => compare(quick, BRISK, true);

async function* compare(quick: boolean, startTimes: StartTimes, withOneByOne: boolean): AsyncGenerator<Result> {
  const fleet = mixedFleet(quick ? 10 : 200, startTimes);
  const sandbox = await startSandbox({ nodes: NODES, audit: true });
  const bench = { sandbox, fleet, concurrency: quick ? 4 : 20, isBrisk: startTimes === BRISK };
  try {
    // The old pods take as long as the new, because the planner learns their start times from them.
    const startOf = new Map(fleet.map(({ name, startMs }) => [name, startMs]));
    sandbox.behave((pod) => ({ startMs: startOf.get(workloadOf(pod).name) }));
    await sandbox.apply(objectsOf(fleet));
    await sandbox.settled();
    await sandbox.installKubeArmor();

    const ours = await restartWithOurs(bench);
    yield* duration(bench, ours);
    const parallel = await restartWithKubectl(bench, bench.concurrency);
    yield {
      what: `Against kubectl, ${bench.concurrency} at once`,
      ours: outcome(ours),
      peer: outcome(parallel),
      goal: "ours with none",
      met: ours.verdict.incidents.length === 0,
    };
    yield* reaction(fleet, ours, parallel);
    yield load(fleet, ours, parallel);
    if (!withOneByOne) return;
    const oneByOne = await restartWithKubectl(bench, 1);
    yield {
      what: "Against kubectl, one by one",
      ours: `${time(ours.ms)} (${(oneByOne.ms / ours.ms).toFixed(1)}× faster)`,
      peer: outcome(oneByOne),
      goal: "at least 5× faster",
      met: oneByOne.ms >= 5 * ours.ms,
    };
  } finally {
    await sandbox.stop();
  }
}

async function trial<T extends { ms: number }>(
  { sandbox, fleet }: Bench,
  restart: () => Promise<T>,
): Promise<T & Trial> {
  await sandbox.settled();
  const watcher = await sandbox.watch(...new Set(fleet.map(({ namespace }) => namespace)));
  const earlier = sandbox.auditLog().length;
  const result = await restart();
  const verdict = await watcher.verdict();
  if (verdict.touched.length !== fleet.length) {
    throw new Error(`Only ${verdict.touched.length} workloads were restarted`, { cause: result });
  }
  const sent = sandbox
    .auditLog()
    .slice(earlier)
    .filter(({ user, resource, verb }) => user === "admin" && resource !== "leases" && verb !== "watch");
  const lists = sent.filter(({ verb }) => verb === "list").length;
  const evictedAt = new Map(sent.filter((it) => it.resource === "pods/eviction").map(({ name, at }) => [name, at]));
  return { ...result, verdict, lists, evictedAt, requests: sent.length - lists };
}

async function restartWithOurs(bench: Bench) {
  const ours = await trial(bench, () =>
    inChild("restart.ts", {
      kubeconfig: bench.sandbox.kubeconfig,
      until: { confined: true },
      injector: { kubearmor: { webhook: WEBHOOK_CONFIGURATION } },
      namespaces: ["team-*"],
      statefulSets: "restart",
      daemonSets: "restart",
      concurrency: { workloads: bench.concurrency, pods: "100%" },
      podTimeout: "2m",
      soak: `${SOAK_MS}ms`,
    }),
  );
  const unconfined = bench.fleet.filter(
    ({ namespace, name }) => !bench.sandbox.pods(namespace, name).every(isConfined),
  );
  if (unconfined.length > 0) throw new Error(`The run left ${unconfined[0]!.name} unconfined: ${ours.report.detail}`);
  return ours;
}

async function restartWithKubectl(bench: Bench, concurrency: number): Promise<Trial> {
  const command = await kubectl(bench.sandbox.kubeconfig);
  const queue = bench.fleet.values();
  const work = async () => {
    for (const { namespace, kind, name } of queue) {
      for (const action of ["restart", "status"]) {
        await succeed([...command, `--namespace=${namespace}`, "rollout", action, `${kind}/${name}`]);
      }
    }
  };
  return trial(bench, async () => {
    const started = Date.now();
    await Promise.all(Array.from({ length: concurrency }, work));
    return { ms: Date.now() - started };
  });
}

const outcome = ({ ms, verdict }: Trial) =>
  `${time(ms)}; broken budgets: ${verdict.brokenBudgets.length}; outages: ${verdict.outages.length}`;

const podsOf = ({ verdict }: Trial, { namespace, name }: BenchWorkload) =>
  verdict.pods.filter(({ workload }) => workload === `${namespace}/${name}`);

function* duration({ fleet, concurrency, isBrisk }: Bench, ours: any): Generator<Result> {
  const stageOf = new Map(ours.report.workloads.map(({ name, stage }: any) => [name, stage]));
  const boundFor = (workloads: BenchWorkload[]) =>
    lowerBound([...Map.groupBy(workloads, ({ name }) => stageOf.get(name)).values()], {
      workloads: concurrency,
      soakMs: SOAK_MS,
      bakeMs: BAKE_MS,
    });
  const what = `Duration: ${fleet.length} workloads, ${sum(fleet.map(({ replicas }) => replicas))} pods`;
  const figures = { ours: ours.ms, peerName: "lower bound", format: time };
  const against = (title: string, workloads: BenchWorkload[], isGoal: boolean): Result => {
    const result = atMost(isBrisk ? 1.1 : 1.05, title, { ...figures, peer: boundFor(workloads) });
    return isGoal ? result : { ...result, goal: undefined, met: undefined };
  };
  // Where pods start at once, the control plane's own delays are much of each start, so the goal counts them in.
  yield against(what, fleet, !isBrisk);

  // How much of the excess is the control plane's: the same bound, from how long each replacement really took.
  const asObserved = fleet.map((workload) => {
    const pods = podsOf(ours, workload);
    const fresh = pods.filter(({ createdAt }) => createdAt);
    const begun = workload.replicas === 1 ? fresh.map((it) => it.createdAt!) : pods.flatMap((it) => it.deletedAt ?? []);
    return { ...workload, startMs: (sum(fresh.map((it) => it.readyAt!)) - sum(begun)) / workload.replicas };
  });
  yield against("The same, with the control plane's delays counted into each pod's start", asObserved, isBrisk);
}

/** Each successor but the first, which soaks, with the old pod that was deleted next. */
function handovers(fleet: BenchWorkload[], trial: Trial) {
  const oneAtATime = fleet.filter(({ kind, replicas }) => kind === "Deployment" && replicas > 2 && replicas < 8);
  return oneAtATime.flatMap((workload) => {
    const pods = podsOf(trial, workload);
    const ready = pods.flatMap(({ createdAt, readyAt }) => (createdAt ? readyAt! : [])).sort((a, b) => a - b);
    const deleted = pods.filter(({ deletedAt }) => deletedAt).sort((a, b) => a.deletedAt! - b.deletedAt!);
    return ready.slice(1).flatMap((readyAt) => {
      const next = deleted.find(({ deletedAt }) => deletedAt! >= readyAt);
      return next ? { readyAt, deletedAt: next.deletedAt!, evictedAt: trial.evictedAt.get(next.name)! } : [];
    });
  });
}

function* reaction(fleet: BenchWorkload[], ours: Trial, peer: Trial): Generator<Result> {
  const untilDeletion = (steps: ReturnType<typeof handovers>) => median(steps.map((it) => it.deletedAt - it.readyAt));
  const steps = handovers(fleet, ours);
  const ms = untilDeletion(steps);
  yield {
    what: "Reaction, from Ready to the next pod's deletion",
    ours: `${time(ms)} (median of ${steps.length})`,
    peer: `the Deployment controller: ${time(untilDeletion(handovers(fleet, peer)))}`,
  };
  const own = median(steps.map((it) => it.evictedAt - it.readyAt));
  yield {
    what: "Of that, until the API server has the eviction",
    ours: time(own),
    peer: `the server's own part: ${time(median(steps.map((it) => it.deletedAt - it.evictedAt)))}`,
    goal: "under 25 ms",
    met: own < 25,
  };
}

function load(fleet: BenchWorkload[], ours: Trial & { connections: number }, peer: Trial): Result {
  const allowed = 2 * sum(fleet.map(({ replicas }) => replicas)) + 6 * fleet.length;
  return {
    what: "Requests, apart from watches and the lease",
    ours: `${count(ours.requests)} and ${ours.lists} lists; connections: ${ours.connections}`,
    peer: `kubectl: ${count(peer.requests)} and ${peer.lists} lists`,
    goal: `at most ${count(allowed)}`,
    met: ours.requests <= allowed,
  };
}
