import type { Pod } from "../../model/kubernetes.ts";
import { listSome } from "../../model/wording.ts";
import { ByNode } from "../in-force/by-node.ts";
import { type Evidence, type Expectation, idOfKey, type Standing } from "../in-force/evidence.ts";
import { standInNote } from "../in-force/messages.ts";
import { type PolicyChange, touches } from "./change.ts";
import { idOf } from "./names.ts";
import { noteCopies } from "./notes.ts";
import { readChanges, removeStages } from "./objects.ts";
import type { StageSetting } from "./setting.ts";

interface Host {
  node: string;
  /** "unknown": it is down, or has neither a receipt nor a Ready agent, so there is nothing to wait for. */
  state: "back" | "awaited" | "stand-in" | "unknown";
}

/**
 * Takes every stage back, and resolves with what the receipts then show. The last receipts of the `silent` nodes are
 * older than the stage, and so cannot show that it is gone.
 */
export async function revert(setting: StageSetting & { changes: PolicyChange[] }, silent: string[]): Promise<string> {
  const { session, evidence, timeout } = setting;
  const { cluster, clock, fleet, name, progress, stops, waiters } = session;
  await removeStages(cluster, idOf(name));
  const changes = await readChanges(cluster, idOf(name), setting.changes);
  const expectation = {
    present: changes.flatMap(({ original, policy, before }) =>
      original && before ? [{ key: original, policy: { ...policy, spec: before } }] : [],
    ),
    absent: noteCopies(session, changes),
  };
  const hosts = new ByNode(
    fleet,
    (pod) => changes.some((change) => touches(change, pod)),
    (node, pods): Host => ({
      node,
      state: silent.includes(node) ? "unknown" : stateOf(evidence, node, pods, expectation),
    }),
  );
  const nodesThatAre = (...states: Host["state"][]): string[] =>
    hosts.current().flatMap(({ node, state }) => (states.includes(state) ? node : []));

  const deadline = clock.now() + timeout;
  await waiters.until((wait) => {
    const awaited = nodesThatAre("awaited");
    if (awaited.length === 0 || wait.now >= deadline || stops.isUrgent) return true;
    progress.waitFor(`a receipt for the revert from ${listSome(awaited)}`);
    wait.until(deadline);
    return undefined;
  });
  const [unknown, standIns] = [nodesThatAre("awaited", "unknown"), nodesThatAre("stand-in")];
  if (unknown.length + standIns.length === 0) return "What was in force before is back, in every namespace.";
  return [
    "The change is taken back, in every namespace.",
    unknown.length > 0 && `Nothing shows that on ${listSome(unknown, 10)}, where the new rules may still be in force.`,
    standIns.length > 0 && standInNote(standIns),
  ]
    .filter(Boolean)
    .join(" ");
}

function stateOf(evidence: Evidence, node: string, pods: Pod[], { present, absent }: Expectation): Host["state"] {
  // An old policy that the parser refuses was not in force before either.
  const loadable = present.filter((each) => !evidence.refusalOn(node, { present: [each], absent }));
  const standings = new Set<Standing>(pods.map((pod) => evidence.standingOf(pod, { present: loadable, absent })));
  if (standings.has("node-down")) return "unknown";
  const hasCopy = evidence.receipts.of(node)?.policies.some((key) => absent.includes(idOfKey(key)));
  if (standings.has("awaited") || (standings.has("conflict") && hasCopy)) return "awaited";
  if (!standings.has("no-receipt")) return "back";
  return evidence.nodes.agentState(node) === "up" ? "stand-in" : "unknown";
}
