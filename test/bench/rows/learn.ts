import { temporaryDirectory } from "../../support/processes.ts";
import { inChild } from "../measure.ts";
import { count, type Row, size, time } from "../result.ts";

export const learn: Row = async function* ({ quick }) {
  const [workloads, eventsPerSecond] = quick ? [50, 500] : [1000, 10_000];
  const input = { workloads, eventsPerSecond, programs: 20, seconds: 120, out: temporaryDirectory("lists") };
  const { whole, lagMs, load, bytes } = await inChild("learn.ts", input);
  if (whole !== workloads) throw new Error(`Only ${whole} of ${workloads} lists are whole, and have each program.`);
  const what = `\`learn\` of ${count(workloads)} workloads at ${count(eventsPerSecond)} events a second`;
  yield { what: `${what}: peak memory`, ours: size(bytes), goal: "under 256 MiB", met: bytes < 256 * 2 ** 20 };
  yield {
    what: "The longest that an event waited; the share of one core",
    ours: `${time(lagMs)}; ${Math.round(load * 100)}%`,
    goal: "under 5 s",
    met: lagMs < 5000,
  };
};
