import { cached } from "../../model/cached.ts";
import { type Webhook, webhooksOf } from "../admission/webhook.ts";
import { unlessMalformed } from "../field.ts";
import type { Inventory } from "../inventory.ts";
import { MUTATING, type Subject, VALIDATING } from "../subject.ts";

export interface Peer {
  webhook: Webhook;
  /** How a finding on another webhook names this one. */
  label: string;
}

/** The configurations in force, by id. Of two copies the last wins, except that a patch never replaces a whole one. */
function applied(inventory: Inventory): Map<string, Subject> {
  return inventory.once(["configurations"], () => {
    const patchesFirst = inventory.of(MUTATING, VALIDATING).sort((a, b) => Number(b.partial) - Number(a.partial));
    return new Map(patchesFirst.map((subject) => [subject.id, subject]));
  });
}

/** In the order in which the API server calls mutators, so that no verdict turns on the order of the input. */
function peersOf(configurations: Subject[]): Peer[] {
  return configurations
    .sort((a, b) => Number(a.id > b.id) - Number(a.id < b.id))
    .flatMap((configuration) =>
      // The API server refuses a malformed configuration, so its webhooks affect no others.
      unlessMalformed(() => webhooksOf(configuration)).map((webhook) => ({
        webhook,
        label: `${webhook.name} of ${configuration.name}`,
      })),
    );
}

/**
 * Works something out from all the webhooks that are in force together with a configuration's, once for each `key`.
 * A copy that another replaces stands alone.
 */
export function amongPeers<T>(
  configuration: Subject,
  inventory: Inventory,
  key: readonly string[],
  derive: (peers: Peer[]) => T,
): T {
  const inForce = applied(inventory);
  if (inForce.get(configuration.id) === configuration)
    return inventory.once(key, () => derive(peersOf([...inForce.values()])));
  const results = inventory.once([...key, "alone"], () => new Map<Subject, T>());
  return cached(results, configuration, () => derive(peersOf([configuration])));
}
