/** `after`: a change waits for the changes that are to come before it. */
import { argument } from "../model/argument-names.ts";
import type { RunEnd } from "../model/report.ts";
import type { ChangeId, Predecessor } from "../model/wave.ts";

interface Follower {
  after?: Predecessor[];
  id?: ChangeId;
  /** Of the run that it last began. */
  lastId?: ChangeId;
}

export function awaitedWave(follower: Follower): RunEnd | undefined {
  const awaited = (follower.after ?? []).flatMap((wave, index) => {
    const obstacle = obstacleIn(wave, follower);
    return obstacle ? `${argument("after")}[${index}], which ${obstacle}` : [];
  });
  if (awaited.length === 0) return undefined;
  const detail = `It waits for ${awaited.join(", and for ")}; it starts in the first update that finds each complete.`;
  return { state: "paused", reason: "after", detail };
}

function obstacleIn(wave: Predecessor, follower: Follower): string | undefined {
  const { state, reason } = wave;
  if (state === undefined) return "gave no report";
  if (state === "planned") return "is planned but has not run, as when its component stages nothing";
  if (state !== "complete") return `is ${state}${reason ? ` (${reason})` : ""}`;
  return isOfAnotherChange(wave, follower) ? "is complete, but for another change than this one" : undefined;
}

/** Another stack's output dates from that stack's last successful update, which may be from before this change. */
function isOfAnotherChange({ changes, inReport }: Predecessor, { id, lastId }: Follower): boolean {
  const theirs = id && changes?.[id.kind];
  // A run that has begun has already found its wave complete, and the other stack may have moved on since.
  if (!theirs || theirs === id.digest || lastId?.digest === id.digest) return false;
  // A report may be of an unrelated restart. It is known to be out of date only if it is of the follower's last change.
  return !inReport || theirs === lastId?.digest;
}
