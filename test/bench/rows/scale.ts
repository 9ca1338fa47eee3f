import { inChild } from "../measure.ts";
import { atMost, count, median, size, time, type Row } from "../result.ts";

const OBJECT_LIMIT = 2 ** 20;
const NODE_FLAGS = ["--expose-gc", "--max-old-space-size=8192"];

export const scale: Row = async function* ({ quick }) {
  const pods = quick ? 3000 : 150_000;
  // The small fleet is over in seconds, and its times vary most between runs.
  const small: unknown[] = [];
  while (small.length < 3) small.push(await inChild("scale.ts", { pods: pods / 10 }, NODE_FLAGS));
  const large = await inChild("scale.ts", { pods }, NODE_FLAGS);
  const peerName = `${count(pods / 10)} pods`;
  const growth = (factor: number, what: string, read: (figures: any) => number, format: typeof time) =>
    atMost(factor, `${what}, ${count(pods)} pods`, {
      ours: read(large),
      peer: median(small.map(read)),
      peerName,
      format,
    });

  const planning = growth(12, "Planner's time", ({ planner }) => planner.ms, time);
  yield { ...planning, goal: `${planning.goal}, and under 5 s`, met: planning.met && large.planner.ms < 5000 };
  yield growth(12, "Planner's memory", ({ planner }) => planner.bytes, size);
  const running = growth(12, "Scheduler's time", ({ scheduler }) => scheduler.ms, time);
  yield { ...running, goal: `${running.goal}, and under 68 s`, met: running.met && large.scheduler.ms < 68_000 };
  yield growth(12, "Scheduler's memory", ({ scheduler }) => scheduler.bytes, size);
  yield {
    ...growth(1, "The run record at its largest", ({ scheduler }) => scheduler.recordBytes, size),
    goal: "under 1 MiB",
    met: large.scheduler.recordBytes < OBJECT_LIMIT,
  };
  // Names have more digits in the larger fleet.
  yield growth(1.05, "The report in Pulumi's state", ({ scheduler }) => scheduler.stateBytes, size);
};
