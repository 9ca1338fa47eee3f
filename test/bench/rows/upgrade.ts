// The real engine on the in-memory cluster, in simulated time, beside the DaemonSet's own rolling update.
import { formatDuration } from "../../../sdk/model/duration.ts";
import { LARGE, lowerBound, type Trial, tryUpgrade } from "../../simulation/upgrade-fleet.ts";
import { count, type Row } from "../result.ts";

const DELAYS = [1, 60, 120];
const PLAIN = [1, "10%"];
const length = (minutes: number) => formatDuration(minutes * 60_000);

export const upgrade: Row = async function* ({ quick }) {
  const nodes = quick ? 40 : 1000;
  const crashes = (seconds: number) => ({ symptom: "crashes" as const, afterMs: seconds * 1000 });
  const faults: [string, Omit<Trial, "nodes">][] = [
    ...DELAYS.map((seconds): [string, object] => [
      `crashes everywhere ${seconds} s after Ready`,
      { defect: crashes(seconds) },
    ]),
    [
      "crashes on one of four kernels 120 s after Ready",
      { kernels: LARGE.kernels, defect: { ...crashes(120), kernel: "6.8" } },
    ],
    ["crashes the applications 120 s after Ready", { defect: { ...crashes(120), applications: () => true } }],
  ];
  const plainly = async (trial: object, figure: (result: Awaited<ReturnType<typeof tryUpgrade>>) => string) => {
    const figures = [];
    for (const plain of PLAIN)
      figures.push(`${plain} at once: ${figure(await tryUpgrade({ ...trial, nodes, plain }))}`);
    return figures.join("; ");
  };
  for (const [what, trial] of faults) {
    const { harmed, left } = await tryUpgrade({ ...trial, nodes });
    if (left > 0) throw new Error(`A release that ${what} was left on ${left} nodes.`);
    yield {
      what: `Nodes harmed, of ${count(nodes)}, by a release that ${what}`,
      ours: String(harmed),
      peer: await plainly(trial, (result) => count(result.harmed)),
      goal: "1",
      met: harmed === 1,
    };
  }
  const { minutes, report, preview } = await tryUpgrade({ nodes });
  if (report?.counts.restarted !== nodes) throw new Error("A good release did not reach every node.");
  const bound = lowerBound(nodes);
  yield {
    what: `A good release (lower bound ${length(bound)}; the preview said ${/about (\w+)/.exec(preview ?? "")?.[1]})`,
    ours: `${length(minutes)} (${(minutes / bound).toFixed(2)}×)`,
    peer: await plainly({}, (result) => length(result.minutes)),
    goal: "under 45m, and at most 1.10× the bound",
    met: minutes < 45 && minutes <= 1.1 * bound,
  };
};
