/** The agents' alerts, as they come. */
import { once } from "node:events";
import { z } from "zod";
import { withCluster } from "../../cluster/index.ts";
import type { Alert, Missed } from "../../model/alert.ts";
import { connectionFields } from "../../model/cluster.ts";
import { CannotStartError, parseInput } from "../../model/errors.ts";
import { matchesGlob, matchesWorkload, parseWorkloadKey } from "../../model/glob.ts";
import { workloadGlob } from "../../model/selection-schemas.ts";
import { type Feeds, feedsOf } from "./listener.ts";
import { relayHearsAll, type Source } from "./sources.ts";

const callback = <Argument>(): z.ZodType<(argument: Argument) => void, (argument: Argument) => void> =>
  z.custom((value) => typeof value === "function", "expected a function");

const watchOptions = z.strictObject({
  ...connectionFields,
  /** Globs. An alert must match one of each list that is given. */
  namespaces: z.array(z.string().regex(/^[a-z0-9*-]+$/, "expected a name, in which only * is special")).optional(),
  /** "namespace/name" or "namespace/kind/name". */
  workloads: z.array(workloadGlob).optional(),
  policies: z.array(z.string().min(1)).optional(),
  /** Goes to each agent even where a relay runs, which does not tell when it has lost one. */
  direct: z.boolean().optional(),
  /** Ends the stream. */
  signal: z.instanceof(AbortSignal),
  onAlert: callback<Alert>(),
  onMissed: callback<Missed>().optional(),
  /** Called once, with the sources that answered. Alerts from before that are lost. */
  onListening: callback<string[]>().optional(),
});

export type WatchAlertsOptions = z.input<typeof watchOptions>;
type Filter = Pick<WatchAlertsOptions, "namespaces" | "workloads" | "policies">;

const matchesAny = (globs: string[] | undefined, text: string | undefined): boolean =>
  !globs || (text !== undefined && globs.some((glob) => matchesGlob(glob, text)));

export function passes({ namespaces, workloads, policies }: Filter, { namespace, workload, policy }: Alert): boolean {
  const ofWorkload = !workloads || (workload !== undefined && matchesWorkload(workloads, parseWorkloadKey(workload)));
  return ofWorkload && matchesAny(namespaces, namespace) && matchesAny(policies, policy);
}

export async function streamAlerts(input: WatchAlertsOptions): Promise<void> {
  const options = parseInput(watchOptions, input, "The alerts to watch");
  const { kubeconfig, context, cluster: name, requestsPerSecond, signal, onAlert, onMissed, onListening } = options;
  const connection = { kubeconfig, context, cluster: name, requestsPerSecond };
  await withCluster(connection, async (cluster) => {
    let onSource: ((source: Source) => void) | undefined = undefined;
    const open = feedsOf(cluster, connection, (source) => onSource?.(source));
    const feeds = await open({
      onAlert: (alert) => passes(options, alert) && onAlert(alert),
      onMissed: (missed) =>
        (!missed.namespace || matchesAny(options.namespaces, missed.namespace)) && onMissed?.(missed),
    });
    try {
      const viaRelay = !options.direct && relayHearsAll(feeds.sources());
      const isWanted = ({ node }: Source): boolean => viaRelay === (node === undefined);
      onSource = (source) => void (isWanted(source) && source.running && feeds.listen(source.id, ["alerts"]));
      const stopped = signal.aborted ? Promise.resolve() : once(signal, "abort").then(() => undefined);
      const heard = await Promise.race([connectAll(feeds, feeds.sources().filter(isWanted)), stopped]);
      if (heard) onListening?.(heard);
      await stopped;
    } finally {
      feeds.close();
    }
  });
}

async function connectAll(feeds: Feeds, sources: Source[]): Promise<string[]> {
  const ids = [...new Set(sources.map(({ id }) => id))].sort();
  if (ids.length === 0) {
    throw new CannotStartError("No KubeArmor agent runs in this cluster; check the kubeconfig and its context.");
  }
  const failures = await Promise.all(ids.map((id) => feeds.listen(id, ["alerts"])));
  const heard = ids.filter((_, index) => failures[index] === undefined);
  if (heard.length === 0) throw new CannotStartError(`No alerts can be heard. From ${ids[0]}: ${failures[0]}.`);
  return heard;
}
