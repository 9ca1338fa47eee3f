import type { Inventory } from "../inventory.ts";
import { violationIf } from "../rule.ts";
import type { Subject } from "../subject.ts";
import { exclusion, webhookRule } from "./caught.ts";
import { lockoutFix } from "./lockout.ts";
import { amongPeers } from "./peers.ts";
import { findRings, MOST_SHOWN, type RingReport, type Rings } from "./rings.ts";

export function ringsAround(configuration: Subject, inventory: Inventory): RingReport {
  return amongPeers(configuration, inventory, ["rings"], (peers) => findRings(peers, inventory));
}

function describeRing({ edges, length }: Rings): string {
  const links = edges.map(({ blocker, hit }) => `${blocker.label} catches ${hit.example}`);
  return [...links, ...(length > links.length ? [`and so on, through ${length - links.length} more`] : [])].join("; ");
}

export const mutualLockout = webhookRule(
  {
    id: "mutual-lockout",
    severity: "block",
    needs: "stack",
    summary: "Webhooks that fail closed must not catch each other's backends in a ring.",
    help:
      "Once every backend of the ring is down, each waits for another to admit its pods, and none starts again. " +
      "Exclude one backend's namespace from the webhook that catches it.",
    settings: ["allowFailOpen"],
    repairable: true,
  },
  (webhook, { inventory, settings }, configuration) => {
    const rings = ringsAround(configuration, inventory).byWebhook.get(webhook);
    if (!rings) return [];
    const requests = rings.closing.flatMap(({ hit }) => hit.requests);
    const more = rings.closing.length === MOST_SHOWN ? " It may close more rings, so check again afterwards." : "";
    const message =
      `It closes a ring of ${rings.length} webhooks that fail closed, each catching what the next one's backend needs: ` +
      `${describeRing(rings)}. Once all their backends are down, as after the loss of a node pool, none can start again. ` +
      `To fix it, ${exclusion(requests)}.${more}`;
    return violationIf(rings.truth, { severity: "block", message, fix: lockoutFix(webhook, requests, settings) });
  },
);
