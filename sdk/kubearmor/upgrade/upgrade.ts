/** The plan of an upgrade: a step for each node with an old agent, and the templates that it needs in the cluster. */
import type { Session } from "../../engine/live/context.ts";
import type { StepPlan } from "../../engine/steps.ts";
import { laggingPod } from "../../fleet/health/fresh-look.ts";
import { releaseOf } from "../../model/agent-rollout.ts";
import { coalesced } from "../../model/async.ts";
import { cached } from "../../model/cached.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import { listSome } from "../../model/wording.ts";
import { Receipts } from "../receipts.ts";
import { Agents, isOld } from "./agents.ts";
import { excusesOf } from "./excuses.ts";
import { lengthOf, planOf, timelineOf } from "./forecast.ts";
import { type Past, pastOf } from "./memo.ts";
import { NodeStep, type Upgrade } from "./node-step.ts";
import { type Notes, notesOf } from "./notes.ts";
import { mostAway, targetOn, targetsOf } from "./plan.ts";
import type { Prover } from "./proof.ts";
import { Pulls } from "./pulls.ts";
import type { PoolRelease, UpgradeRequest } from "./request.ts";
import { awaitController, revert } from "./revert.ts";
import type { Setting } from "./setting.ts";
import { ensureTemplate, historyOf, isGoodAlready, lastGood, readPool, updateHistory } from "./templates.ts";
import { Turns } from "./turns.ts";

/** Fewer nodes than this may well stop answering by chance. */
const LEAST_LOSS = 3;

function settingOf(session: Session, request: UpgradeRequest): Setting {
  const agents = new Agents(session.fleet, request.namespace);
  const sizes = new Map<string, number>();
  const sizeOf = (pool: string): number => cached(sizes, pool, () => agents.of(pool).length);
  return {
    session,
    request,
    agents,
    receipts: new Receipts(agents, () => session.serverNow()),
    timeout: milliseconds(request.readyTimeout),
    sizeOf,
    mostAwayIn: (pool) => mostAway(request, sizeOf(pool)),
  };
}

/** Each step keeps its own time, since a node that was broken beforehand may run out of it without failing. */
const PLAN = { timeout: Infinity, undoesAll: true };

/** For a run that has failed. The program may no longer know of its release, so it goes by the record alone. */
export function planRevert(session: Session, request: UpgradeRequest): StepPlan {
  const { view } = session.record;
  const notes = notesOf(view) ?? { namespace: request.namespace, pools: [] };
  const setting = settingOf(session, { ...request, namespace: notes.namespace });
  const step = {
    watches: () => false,
    apply: () => Promise.resolve(),
    awaits: () => undefined,
    undo: () => revert(setting, notes),
  };
  return {
    ...PLAN,
    stages: Object.entries(view.failed).map(([key, { stage }]) => ({ name: stage, steps: [{ ...step, key }] })),
  };
}

export async function planUpgrade(session: Session, asked: UpgradeRequest, prover: Prover): Promise<StepPlan> {
  const { record } = session;
  if (Object.keys(record.view.failed).length > 0) return planRevert(session, asked);
  const first = settingOf(session, asked);
  const notes = notesOf(record.view) ?? (await takeNotes(first));
  const request = { ...asked, pools: await ensureTemplates(first) };
  const setting = { ...first, request };

  const steps = new Map<string, NodeStep>();
  const upgrade: Upgrade = {
    ...setting,
    isEstablished: notes.pools.every((pool) => pool.isEstablished),
    pulls: new Pulls(setting),
    prove: request.verify === false ? undefined : prover(session, request.verify),
    lossOfNodes: ({ group }) => lossOfNodes([...steps.values()].filter((step) => step.group === group)),
    agentsAfresh: coalesced(() =>
      laggingPod(
        session,
        [...steps.keys()].flatMap((node) => setting.agents.agentOn(node) ?? []),
      ),
    ),
    revert: () => revert(setting, notes),
  };
  const endings = pastOf(record.endings);
  for (const target of targetsOf(setting.agents, request.pools)) steps.set(target.node, new NodeStep(upgrade, target));
  for (const [node, ending] of endings) {
    const step = recall(upgrade, node, ending);
    if (step) steps.set(node, step);
  }
  const turns = new Turns(upgrade, [...steps.values()], endings);
  const planned = planOf(setting.agents, request, turns.unstarted(), { past: endings, now: session.serverNow() });
  const timeline = timelineOf(setting.agents, request, planned);
  return {
    ...PLAN,
    stages: turns.expected(),
    turns: turns.stages(),
    timeline,
    estimatedSeconds: Math.round(lengthOf(timeline, request, planned) / SECOND),
    excuses: excusesOf(setting, (node) => steps.get(node)?.memo().at ?? 0),
  };
}

/** A node that an earlier part of the run skipped gets another turn, as things are by now. */
function recall(upgrade: Upgrade, node: string, { outcome, memo }: Past): NodeStep | undefined {
  const pool = upgrade.request.pools.find(({ name }) => name === memo?.pool);
  if (!memo || !pool) return undefined;
  if (outcome !== "skipped") return new NodeStep(upgrade, { node, pool, group: memo.group }, memo);
  const { broken, unreported, unproved, silent } = memo;
  const { group } = targetOn(upgrade.agents, pool, node);
  const kept = { pool: pool.name, group, broken, unreported, unproved, silent };
  return upgrade.session.fleet.node(node) && new NodeStep(upgrade, { node, pool, group }, kept);
}

/** A release that takes its nodes down, as by a panic of the kernel, would otherwise be excused on each. */
function lossOfNodes(group: NodeStep[]): string | undefined {
  const touched = group.map((step) => ({ node: step.node, ...step.memo() })).filter(({ at, silent }) => at ?? silent);
  const lost = touched.filter(({ silent }) => silent).map(({ node }) => node);
  if (lost.length < LEAST_LOSS || 2 * lost.length < touched.length) return undefined;
  return `Of ${touched.length} nodes that got the new agent, ${lost.length} stopped answering: ${listSome(lost)}.`;
}

/** Which template is the last good one is settled before any agent is touched. */
async function takeNotes({ session, request, agents }: Setting): Promise<Notes> {
  const { cluster, record } = session;
  const { namespace } = request;
  const notes: Notes = { namespace, pools: [] };
  for (const pool of request.pools) {
    const { name } = pool;
    const release = releaseOf(pool.template) ?? "";
    const history = historyOf(await readPool(cluster, { namespace, name }));
    const all = agents.of(name).map(([, agent]) => agent);
    const old = all.filter((agent) => isOld(agent, pool));
    const good = lastGood(history, release, old);
    if (!good) continue;
    const isEstablished = isGoodAlready(history, release, old.length / all.length);
    notes.pools.push({ name, release, good, isEstablished });
    if (!isEstablished)
      await updateHistory(cluster, { namespace, name }, ({ tried }) => ({ good, tried: [...tried, release] }));
  }
  record.update({ notes });
  await record.save();
  return notes;
}

/** Resolves with the templates as the cluster has them, since a transformation may have given one other images. */
async function ensureTemplates(setting: Setting): Promise<PoolRelease[]> {
  const { namespace, pools } = setting.request;
  const ensure = async ({ name, template }: PoolRelease): Promise<PoolRelease> => {
    const pool = await ensureTemplate(setting.session.cluster, { namespace, name }, template);
    if (pool) await awaitController(setting, pool);
    return { name, template: pool?.spec.template ?? template };
  };
  return Promise.all(pools.map(ensure));
}
