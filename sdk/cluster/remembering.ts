import { cached } from "../model/cached.ts";
import type { Cluster, Connection } from "../model/cluster.ts";
import { sharingCluster } from "./shared.ts";

type Method = (...args: unknown[]) => Promise<unknown>;

/**
 * For code that only reads: it asks the server each thing once, and keeps the answer. So hundreds of policies can each be
 * set against the same pods. It is connected only while a request is under way, and needs no closing.
 */
export function rememberingCluster(connection: Connection): Cluster {
  const answers = new Map<unknown, Map<string, Promise<unknown>>>();
  const remembered =
    (name: keyof Cluster): Method =>
    (...args) => {
      // A list that is cut down by another function is another answer.
      const keep = args.find((each) => typeof each === "function");
      const alike = cached(answers, keep, () => new Map());
      return cached(alike, JSON.stringify([name, args]), () =>
        sharingCluster(connection, (cluster) => (cluster[name] as Method)(...args)),
      );
    };
  const reads = ["get", "list", "exists", "listNames", "resolve", "serverTime", "serverVersion"] as const;
  return Object.fromEntries(reads.map((name) => [name, remembered(name)])) as unknown as Cluster;
}
