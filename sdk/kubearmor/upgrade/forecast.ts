/** The preview of an upgrade: the nodes by stage, how long it will take, and where enforcement will lapse. */
import { bakeAfter, finalBake, soakOf } from "../../engine/pace.ts";
import { durationOf } from "../../engine/report.ts";
import { awaitedWave } from "../../engine/waves.ts";
import { readyTransition } from "../../fleet/health/pod-history.ts";
import { isNodeUp } from "../../fleet/node-states.ts";
import { isReady, restartCount } from "../../fleet/pod.ts";
import { readKinds } from "../../fleet/snapshot.ts";
import { argument } from "../../model/argument-names.ts";
import type { Cluster } from "../../model/cluster.ts";
import { formatDuration, MINUTE, SECOND } from "../../model/duration.ts";
import { CANARY } from "../../model/pace.ts";
import { RECEIPT_ANNOTATION } from "../../model/receipt.ts";
import type { Timeline } from "../../model/report.ts";
import { listSome, plural } from "../../model/wording.ts";
import type { Node, Pod } from "../../model/kubernetes.ts";
import type { UpgradeStage } from "../../model/agent-rollout.ts";
import { operatorPause } from "../../engine/record/decision.ts";
import type { StoredRun } from "../../engine/record/record.ts";
import { Agents, unloadsProfiles } from "./agents.ts";
import { atOnce, chooseCanary, keyOf, mostAway, paceOf, splitTargets, type Target, targetsOf } from "./plan.ts";
import { type Past, pastOf } from "./memo.ts";
import { hasFailed, isOfRequest, isReverting, isUnfinished, readTargets, readUpgrade } from "./record.ts";
import { whyNoPlace } from "./replace.ts";
import type { UpgradeRequest } from "./request.ts";
import { isUnplaced } from "./room.ts";

/** For an agent to enforce, where the present ones do not tell; and for a canary's pull and its two proofs. */
const USUAL_START = MINUTE;
const LONGEST_START = 10 * MINUTE;
const CANARY_CHECKS = 40 * SECOND;
const MOST_LISTED = 10;
const MAY_EVICT = "Some pods are waiting for a node. One that takes the room of a stopped agent may be evicted again.";

interface Planned {
  canaries: Target[];
  stages: { name: string; targets: Target[] }[];
}

/** `targets` are the nodes that have not been begun, and `past` tells of the others. `now` is the server's. */
export function planOf(
  agents: Agents,
  { rollout }: UpgradeRequest,
  targets: Target[],
  { past, now }: { past: Map<string, Past>; now: number },
): Planned {
  const begun = [...past.values()].filter(({ outcome }) => outcome !== "skipped");
  const proved = new Set(begun.map(({ memo }) => memo?.group));
  const counts = Map.groupBy(begun, ({ memo, stage }) => `${memo?.pool} ${stage}`);
  const split = (some: Target[]): [UpgradeStage, Target[]][] =>
    splitTargets(agents, some, rollout, (pool, stage) => counts.get(`${pool} ${stage}`)?.length ?? 0);
  const groups = [...Map.groupBy(targets, ({ group }) => group)].filter(([group]) => !proved.has(group));
  const canaries = groups.flatMap(
    ([, own]) =>
      chooseCanary(
        agents,
        split(own).flatMap(([, picked]) => picked),
        now,
      ) ?? [],
  );
  const rest = split(targets.filter((each) => !canaries.includes(each)));
  return { canaries, stages: rest.map(([{ name }, own]) => ({ name, targets: own })) };
}

/** How long the pool's present agents took from their creation until they were Ready: the median. */
function startTimeOf(agents: Agents, pool: string): number {
  const times = agents
    .of(pool)
    .filter(([, agent]) => isReady(agent) && restartCount(agent) === 0)
    .map(([, agent]) => Date.parse(readyTransition(agent) ?? "") - Date.parse(agent.metadata.creationTimestamp ?? ""))
    .filter((time) => time >= 0 && time < LONGEST_START)
    .sort((a, b) => a - b);
  return times[times.length >> 1] ?? USUAL_START;
}

/** Without the last bake. */
export function timelineOf(agents: Agents, request: UpgradeRequest, { canaries, stages }: Planned): Timeline {
  const pace = paceOf(request);
  const pools = new Map(
    request.pools.map(({ name }) => {
      const own = agents.of(name);
      const passed =
        own.length -
        [...canaries, ...stages.flatMap(({ targets }) => targets)].filter(({ pool }) => pool.name === name).length;
      return [name, { start: startTimeOf(agents, name), most: mostAway(request, own.length), passed }];
    }),
  );
  const spans: Timeline["spans"] = [];
  let now = 0;
  const run = (stage: string, targets: Target[], checks = 0): void => {
    const ends = [...pools].map(([name, pool]) => {
      const queue = targets.filter((target) => target.pool.name === name);
      let time = now;
      for (let wave; (wave = queue.splice(0, atOnce(pool.most, pool.passed))).length > 0; pool.passed += wave.length) {
        const [from, to] = [time / SECOND, (time += checks + pool.start + soakOf(pace, stage)) / SECOND];
        spans.push(...wave.map(({ node }) => ({ workload: keyOf(request.namespace, node), from, to })));
      }
      return time;
    });
    if (targets.length > 0) now = Math.max(...ends) + bakeAfter(pace, stage, { isCanary: false });
  };
  for (const canary of canaries) run(CANARY.name, [canary], CANARY_CHECKS);
  for (const { name, targets } of stages) run(name, targets);
  return { spans, budgets: [] };
}

const nodesOf = (targets: Target[]): string =>
  listSome(
    targets.map(({ node }) => node),
    MOST_LISTED,
  );

/** For a preview: what the update would do, or nothing if no agent is old. It writes nothing. */
export async function forecastUpgrade(cluster: Cluster, request: UpgradeRequest): Promise<string | undefined> {
  const [stored, old] = await Promise.all([readUpgrade(cluster, request), readTargets(cluster, request)]);
  if (stored && isReverting(stored)) {
    const next = isOfRequest(stored, request)
      ? "and then fails, since this release is halted"
      : "before it stages this release";
    return `The revert of a failed upgrade was cut short. The update finishes it, ${next}.`;
  }
  return forecastOf(cluster, request, old, stored);
}

async function forecastOf(
  cluster: Cluster,
  request: UpgradeRequest,
  old: Target[],
  stored?: StoredRun,
): Promise<string | undefined> {
  const { namespace, pools, rollout } = request;
  const unfinished = stored && isUnfinished(stored, request) && !hasFailed(stored) ? stored : undefined;
  if (old.length === 0)
    return unfinished && "Every agent is replaced, and the upgrade has yet to finish watching them.";
  const [fleet, now] = await Promise.all([readKinds(cluster, { Node: {}, Pod: {} }), cluster.serverTime()]);
  const agents = new Agents(fleet, namespace);
  const all = targetsOf(agents, pools);
  const plan = planOf(agents, request, all, { past: pastOf(unfinished?.history.ended ?? []), now });
  const length = lengthOf(timelineOf(agents, request, plan), request, plan);
  const waiting = standstill(request, unfinished);
  return [
    `It replaces the agent on ${plural(all.length, "node")}, in about ${formatDuration(length)}.`,
    ...stageLines(agents, request, plan),
    ...imageChanges(agents, all),
    ...cautions(agents, all),
    [...fleet.all("Pod")].some(isUnplaced) && MAY_EVICT,
    rollout.through !== undefined && `It pauses after stage ${rollout.through}, by ${argument("through")}.`,
    waiting && `No agent is replaced in this update. ${waiting.detail}`,
  ]
    .filter(Boolean)
    .join("\n");
}

function standstill({ id, rollout }: UpgradeRequest, unfinished?: StoredRun): { detail?: string } | undefined {
  const wave = awaitedWave({ id, lastId: unfinished && id, after: rollout.after });
  if (wave !== undefined || !unfinished) return wave;
  const { record, requests } = unfinished;
  if (requests.pause) return operatorPause(record.name);
  return record.state === "halted" && !requests.resume ? record : undefined;
}

export function lengthOf(timeline: Timeline, request: UpgradeRequest, plan: Planned): number {
  const last = plan.stages.findLast(({ targets }) => targets.length > 0)?.name ?? CANARY.name;
  return durationOf(timeline) * SECOND + finalBake(paceOf(request), last);
}

function stageLines(agents: Agents, request: UpgradeRequest, { canaries, stages }: Planned): string[] {
  const each = listSome(
    canaries.map(({ node, group }) => `${node} (${group})`),
    MOST_LISTED,
  );
  const later = stages
    .filter(({ targets }) => targets.length > 0)
    .map(({ name, targets }) => {
      const byPool = [...Map.groupBy(targets, ({ pool }) => pool.name)];
      const most = byPool.reduce(
        (sum, [pool, own]) => sum + Math.min(own.length, mostAway(request, agents.of(pool).length)),
        0,
      );
      return `  ${name}, ${plural(targets.length, "node")}, up to ${most} at once: ${nodesOf(targets)}`;
    });
  return [...(canaries.length > 0 ? [`  ${CANARY.name}, one at a time: ${each}`] : []), ...later];
}

function imageChanges(agents: Agents, all: Target[]): string[] {
  const changes = all.flatMap(({ node, pool }) => {
    const [from, to] = [agents.agentOn(node), pool.template].map((each) => each?.spec.containers[0]?.image);
    return from === to ? [] : `The image goes from ${from} to ${to}.`;
  });
  return [...new Set(changes)];
}

function cautions(agents: Agents, all: Target[]): string[] {
  const { fleet } = agents;
  const say = (
    test: (target: Target, old: Pod, node: Node) => unknown,
    sentence: (nodes: string) => string,
  ): string[] => {
    const some = all.filter((each) => test(each, agents.agentOn(each.node) as Pod, fleet.node(each.node) as Node));
    return some.length > 0 ? [sentence(nodesOf(some))] : [];
  };
  const keepsRules = (old: Pod): boolean => old.metadata.annotations?.[RECEIPT_ANNOTATION] !== undefined;
  return [
    ...say(
      ({ node }) => agents.enforcerOf(node) === "bpf",
      (nodes) => `Nothing is enforced on ${nodes} while the agent there is replaced, since BPF-LSM's rules go with it.`,
    ),
    ...say(
      ({ node }, old) => agents.enforcerOf(node) === "apparmor" && !keepsRules(old),
      (nodes) =>
        `No policy is enforced on ${nodes} while the agent there is replaced, since an agent of 0.2.0 or earlier takes its rules with it.`,
    ),
    ...say(
      ({ node, pool }) => agents.enforcerOf(node) === "apparmor" && unloadsProfiles(pool.template),
      (nodes) => `Running pods may lose their profiles on ${nodes}, because of unsafeUnloadProfiles.`,
    ),
    ...say(
      ({ node }) => !isNodeUp(fleet, node),
      (nodes) => `A node that is down keeps its old agent until a later update: ${nodes}.`,
    ),
    ...say(
      ({ pool }, old, node) => whyNoPlace(fleet, node, old, pool.template),
      (nodes) =>
        `The new agent could not start on ${nodes}, for want of room or of a toleration, so the old one stays.`,
    ),
  ];
}
