import type { Clock } from "../../model/clock.ts";
import { MINUTE } from "../../model/duration.ts";
import type { Fleet } from "../../plan/fleet.ts";

/** Long enough for a node's agents and network plug-in to come up. */
const NEW_FOR = 10 * MINUTE;

/** Tells whether a node joined a moment ago. Those that are there now count as established. */
export function trackNewNodes(fleet: Fleet, clock: Clock): (node: string | undefined) => boolean {
  const joinedAt = new Map(fleet.all("Node").map(({ metadata }) => [metadata.uid, -Infinity]));
  fleet.subscribe((kind, { metadata }) => {
    if (kind === "Node" && !joinedAt.has(metadata.uid)) joinedAt.set(metadata.uid, clock.now());
  });
  return (node) => clock.now() - (joinedAt.get(fleet.node(node)?.metadata.uid ?? "") ?? Infinity) < NEW_FOR;
}
