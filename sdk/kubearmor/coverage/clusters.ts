/** The coverage of several clusters. One that cannot be read hides none of the others. */
import { mapFew } from "../../model/async.ts";
import type { ClusterCoverage, Coverage, CoverageAcross } from "../../model/coverage.ts";
import { messageOf } from "../../model/errors.ts";
import { summarise } from "./summary.ts";

export async function readAcross(
  contexts: readonly string[],
  read: (context: string) => Promise<Coverage>,
): Promise<CoverageAcross> {
  const readings = await mapFew([...new Set(contexts)], (context): Promise<ClusterCoverage> => {
    return read(context).then(
      (coverage) => ({ context, coverage }),
      (error: unknown) => ({ context, error: messageOf(error) }),
    );
  });
  const clusters = readings.map((reading) => {
    const uid = reading.coverage?.cluster.uid;
    const first = uid ? readings.find(({ coverage }) => coverage?.cluster.uid === uid) : undefined;
    return first && first !== reading ? { ...reading, sameAs: first.context } : reading;
  });
  const counted = clusters.flatMap(({ coverage, sameAs }) => (coverage && !sameAs ? coverage.workloads : []));
  const unread = clusters.filter(({ coverage }) => !coverage).map(({ context }) => context);
  return { clusters, unread, summary: summarise(counted.filter(({ inScope }) => inScope)).summary };
}
