/** Takes an upgrade back: the templates first, so that new nodes get the old agent, and then each upgraded node. */
import { isNodeUp } from "../../fleet/node-states.ts";
import { isLive, isReady } from "../../fleet/pod.ts";
import { slimPod } from "../../fleet/slim.ts";
import { releaseOf } from "../../model/agent-rollout.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { podKey } from "../../model/enforcer.ts";
import { parseWorkloadKey } from "../../model/glob.ts";
import type { Controller, Pod } from "../../model/kubernetes.ts";
import { excerpt, listSome, plural } from "../../model/wording.ts";
import { AGENTS } from "../agents.ts";
import { isAgent } from "../injection/fitness.ts";
import { poolOf } from "./agents.ts";
import { pastOf } from "./memo.ts";
import type { Notes } from "./notes.ts";
import { replaceAgent } from "./replace.ts";
import type { Setting } from "./setting.ts";
import { restoreTemplate, updateHistory } from "./templates.ts";

type PoolNotes = Notes["pools"][number];

const LONGEST_LAG = 30 * SECOND;

/** A controller that has not seen a template yet would give a node the earlier one again. */
export async function awaitController({ session, timeout }: Setting, { metadata }: Controller): Promise<void> {
  const { clock, fleet, waiters } = session;
  const { namespace, name, uid, generation = 0 } = metadata;
  const deadline = clock.now() + timeout;
  const isSeen = await waiters.until((wait) => {
    wait.until(deadline);
    if ((fleet.get("DaemonSet", uid)?.status?.observedGeneration ?? 0) >= generation) return true;
    return wait.now >= deadline ? false : undefined;
  });
  if (!isSeen) throw new Error(`kube-controller-manager has not seen the template of DaemonSet ${namespace}/${name}.`);
}

/** An agent that was made just before the template went back may be news to the watch, which the revert goes by. */
async function awaitWatch({ session }: Setting, namespace: string, { release }: PoolNotes): Promise<void> {
  const { cluster, clock, fleet, waiters } = session;
  const agents = await cluster.list(RESOURCES.Pod, { ...AGENTS, namespace }, slimPod);
  const deadline = clock.now() + LONGEST_LAG;
  let unseen = agents.filter((agent) => releaseOf(agent) === release && isLive(agent));
  await waiters.until((wait) => {
    unseen = unseen.filter(({ metadata }) => !fleet.get("Pod", metadata.uid));
    wait.until(deadline);
    return unseen.length === 0 || wait.now >= deadline || undefined;
  });
}

export async function revert(setting: Setting, { namespace, pools }: Notes): Promise<string> {
  const { session, agents } = setting;
  const { cluster, record } = session;
  const [[key = "", failure] = []] = Object.entries(record.view.failed);
  const blamed = pastOf(record.endings).get(parseWorkloadKey(key).name)?.memo?.pool;
  const halt = ({ name, release }: PoolNotes): Promise<void> =>
    updateHistory(cluster, { namespace, name }, ({ halted }) => ({
      halted: halted.some((each) => each.release === release)
        ? halted
        : [...halted, { release, cause: excerpt(failure?.detail ?? "", 500) }],
    }));
  await Promise.all(pools.filter(({ name }) => name === (blamed ?? name)).map(halt));
  const outcomes = await Promise.all(
    pools.map(async (pool) => {
      const restored = await restoreTemplate(cluster, { namespace, name: pool.name }, pool.good);
      if (!restored) return { pool: pool.name };
      await awaitController(setting, restored);
      await awaitWatch(setting, namespace, pool);
      return { nodes: await revertPool(setting, pool) };
    }),
  );
  const nodes = outcomes.flatMap((outcome) => outcome.nodes ?? []);
  const stranded = outcomes.flatMap((outcome) => outcome.pool ?? []);
  const isBack = (node: string): boolean => {
    const agent = agents.agentOn(node);
    return agent !== undefined && isReady(agent) && !pools.some(({ release }) => release === releaseOf(agent));
  };
  const { back = [], away = [] } = Object.groupBy(nodes, (node) => (isBack(node) ? "back" : "away"));
  return [
    stranded.length > 0 &&
      `The last good template of ${listSome(stranded)} is no longer in the cluster, so take the change back in the program.`,
    stranded.length < pools.length && "The earlier template is back, for new nodes too.",
    back.length > 0 && `The old agent is up again on ${plural(back.length, "node")} (${listSome(back)}).`,
    away.length > 0 && `It is not seen to be up on ${listSome(away, 10)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/**
 * Nodes that are in trouble go at once, since they have nothing to lose. The others go as they came, a share at a time.
 * Resolves with the nodes that it took in hand.
 */
async function revertPool(setting: Setting, { name, release, isEstablished }: PoolNotes): Promise<string[]> {
  const { session, agents, timeout } = setting;
  const { clock, fleet, progress, record, signal, waiters } = session;
  const memos = new Map([...pastOf(record.endings)].map(([node, { memo }]) => [node, memo]));
  const goes = (agent: Pod): boolean => poolOf(agent) === name && releaseOf(agent) === release;
  const isInTrouble = (node: string): boolean =>
    fleet.podsOn(node).some((pod) => isLive(pod) && !isReady(pod) && isNews(pod, memos.get(node)));
  const taken = new Set<string>();
  const running = new Set<string>();
  const replace = async (node: string): Promise<void> => {
    const deadline = clock.now() + timeout;
    await replaceAgent(session, agents, { node, goes, since: session.serverNow(), deadline });
    await waiters.until((wait) => {
      const agent = agents.agentOn(node);
      const isHopeless = memos.get(node)?.broken === true || !isNodeUp(fleet, node) || wait.now >= deadline;
      wait.until(deadline);
      return (agent && !goes(agent) && isReady(agent)) || isHopeless || signal?.aborted || undefined;
    });
  };
  const listDue = (): string[] =>
    agents
      .of(name)
      .flatMap(([node, agent]) => (goes(agent) && !taken.has(node) && (!isEstablished || memos.has(node)) ? node : []));
  const replacements: Promise<void>[] = [];
  let due: string[] = [];
  let lookedAt = -Infinity;
  await waiters.until((wait) => {
    if (signal?.aborted) throw new Error("It was interrupted while it reverted.");
    const start = (node: string): void => {
      taken.add(node);
      running.add(node);
      replacements.push(replace(node).finally(() => (running.delete(node), waiters.wake())));
      replacements.at(-1)?.catch(() => undefined);
    };
    if (wait.now >= lookedAt + SECOND || running.size === 0) {
      lookedAt = wait.now;
      listDue().filter(isInTrouble).forEach(start);
      due = listDue();
    }
    due.splice(0, Math.max(0, setting.mostAwayIn(name) - running.size)).forEach(start);
    progress.waitFor(`the old agent to be back on ${plural(running.size + due.length, "node")}`);
    if (due.length > 0) wait.until(lookedAt + SECOND);
    return running.size === 0 || undefined;
  });
  await Promise.all(replacements);
  return [...taken];
}

/** Whether the pod was well before the node's step, as far as that is known. */
function isNews(pod: Pod, memo: { ailing?: string[] } | undefined): boolean {
  return (
    isAgent(pod) || (pod.status?.phase === "Running" && memo?.ailing?.includes(podKey(pod.metadata.uid)) === false)
  );
}
