/** The two ends of a wave in a program: the output `wave`, and the argument `after`. */
import * as pulumi from "@pulumi/pulumi";
import { digest } from "../../sdk/model/digest.ts";
import { predecessor, type ChangeId, type Predecessor, type Wave } from "../../sdk/model/wave.ts";

/** The waves that this update has made. Any other was stored by some earlier update, and may be out of date. */
const fresh = new Set<string>();

const identityOf = ({ stack, changes }: Predecessor): string => digest({ stack, changes });

/**
 * `change` must come from what the resource stored along with its state, and not from the program. Otherwise an update
 * that skips the resource, as `--target` can, would call a new change complete.
 */
export function makeWave({ state, reason }: Pick<Wave, "state" | "reason">, change?: ChangeId): Wave {
  return remember({
    state,
    ...(reason !== undefined && { reason }),
    changes: change ? { [change.kind]: change.digest } : {},
    stack: `${pulumi.getProject()}/${pulumi.getStack()}`,
  });
}

function remember(wave: Wave): Wave {
  fresh.add(identityOf(wave));
  return wave;
}

/** The wave of a component that stages nothing, and so has no evidence to offer. */
export const unstagedWave = (): pulumi.Output<Wave> => pulumi.output(makeWave({ state: "planned" }));

/** In place of a digest, for a kind of change that a component could stage and does not. A follower of that kind waits. */
const UNSTAGED = "unstaged";

/** One wave for the changes of one component, by their kinds. It stands as the least finished of those that are staged. */
export function joinWaves(byKind: Record<string, Wave | undefined>): Wave {
  const staged = Object.values(byKind).filter((wave) => wave !== undefined);
  const states = ["halted", "paused", "planned", "complete"];
  const [least] = staged.toSorted((a, b) => states.indexOf(a.state) - states.indexOf(b.state));
  const changes = Object.entries(byKind).map(([kind, wave]) => [kind, wave?.changes[kind] ?? UNSTAGED] as const);
  return remember({ ...makeWave(least ?? { state: "planned" }), changes: Object.fromEntries(changes) });
}

/** A fresh wave is of the change that this program asks for, whatever that is, so only its state counts, and what it leaves out. */
function reduce(given: unknown): Predecessor {
  const wave = predecessor.parse(given);
  const { changes, stack, inReport, ...standing } = wave;
  if (changes && !fresh.has(identityOf(wave))) return { ...standing, changes, ...(inReport && { inReport }) };
  const unstaged = Object.entries(changes ?? {}).filter(([, digest]) => digest === UNSTAGED);
  return unstaged.length > 0 ? { ...standing, changes: Object.fromEntries(unstaged) } : standing;
}

/** `after` as a resource's input, without whole reports. In a preview the list is known even if an element is not. */
export function predecessors(after: pulumi.Input<unknown[] | undefined>): unknown {
  const ofList = (list: unknown): unknown =>
    Array.isArray(list) ? list.map((each) => pulumi.output(each as object).apply(reduce)) : list;
  if (after === undefined || Array.isArray(after)) return ofList(after);
  // Another stack's output that is not there yet stands for a wave of which nothing is known.
  return pulumi.output(after).apply((list) => ofList(list ?? [undefined]));
}
