import type { Pod } from "../../model/kubernetes.ts";
import { listSome } from "../../model/wording.ts";
import { ByNode } from "../in-force/by-node.ts";
import { type Evidence, type Expectation, idOfKey, type Standing } from "../in-force/evidence.ts";
import { standInNote } from "../in-force/messages.ts";
import { concerns, type PolicyChange } from "./change.ts";
import { idOf } from "./names.ts";
import { noteCopies } from "./notes.ts";
import { readChanges } from "./objects.ts";
import type { StageSetting } from "./setting.ts";

interface Host {
  node: string;
  /** "unknown": it is down, or has neither a receipt nor a Ready agent, so there is nothing to wait for. */
  state: "back" | "awaited" | "stand-in" | "unknown";
}

/**
 * Resolves with what the receipts show once the stages are removed. The last receipts of the `silent` nodes are older
 * than the stage, and so cannot show that it is gone.
 */
export async function awaitRevert(
  setting: StageSetting & { changes: PolicyChange[] },
  silent: string[],
): Promise<string> {
  const { session, evidence, restrictions, timeout } = setting;
  const { cluster, clock, fleet, name, progress, stops, waiters } = session;
  const changes = await readChanges(cluster, idOf(name), setting.changes);
  const expectation: Expectation = {
    present: changes.flatMap(({ original, policy, before }) =>
      original && before ? [{ key: original, policy: { ...policy, spec: before } }] : [],
    ),
    absent: noteCopies(session, changes),
    fitsLists: (pod, container, lists) =>
      !restrictions.newPostures(pod, container).some((kind) => lists.includes(kind)),
  };
  const hosts = new ByNode(
    fleet,
    (pod) => concerns(changes, restrictions, pod),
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

function stateOf(evidence: Evidence, node: string, pods: Pod[], expectation: Expectation): Host["state"] {
  const { present, absent } = expectation;
  // An old policy that the parser refuses was not in force before either.
  const loadable = present.filter((each) => !evidence.refusalOn(node, { present: [each], absent }));
  const standings = new Set<Standing>(
    pods.map((pod) => evidence.standingOf(pod, { ...expectation, present: loadable })),
  );
  if (standings.has("node-down")) return "unknown";
  const hasCopy = evidence.receipts.of(node)?.policies.some((key) => absent.includes(idOfKey(key)));
  if (standings.has("awaited") || (standings.has("conflict") && hasCopy)) return "awaited";
  if (!standings.has("no-receipt")) return "back";
  return evidence.nodes.agentState(node) === "up" ? "stand-in" : "unknown";
}
