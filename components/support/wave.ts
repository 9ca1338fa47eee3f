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
  const wave = {
    state,
    ...(reason !== undefined && { reason }),
    changes: change ? { [change.kind]: change.digest } : {},
    stack: `${pulumi.getProject()}/${pulumi.getStack()}`,
  };
  fresh.add(identityOf(wave));
  return wave;
}

/** The wave of a component that stages nothing, and so has no evidence to offer. */
export const unstagedWave = (): pulumi.Output<Wave> => pulumi.output(makeWave({ state: "planned" }));

/** A fresh wave is of the change that this program asks for, whatever that is, so only its state counts. */
function reduce(given: unknown): Predecessor {
  const wave = predecessor.parse(given);
  const { changes, stack, inReport, ...standing } = wave;
  return !changes || fresh.has(identityOf(wave)) ? standing : { ...standing, changes, ...(inReport && { inReport }) };
}

/** `after` as a resource's input, without whole reports. In a preview the list is known even if an element is not. */
export function predecessors(after: pulumi.Input<unknown[] | undefined>): unknown {
  const ofList = (list: unknown): unknown =>
    Array.isArray(list) ? list.map((each) => pulumi.output(each as object).apply(reduce)) : list;
  if (after === undefined || Array.isArray(after)) return ofList(after);
  // Another stack's output that is not there yet stands for a wave of which nothing is known.
  return pulumi.output(after).apply((list) => ofList(list ?? [undefined]));
}
