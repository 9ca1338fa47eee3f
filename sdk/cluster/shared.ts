import type { Cluster, Connection } from "../model/cluster.ts";
import { connect } from "./index.ts";

const open = new Map<string, { cluster: Promise<Cluster>; users: number }>();

/** Like `withCluster`, but calls that overlap share one client, and so one run of a credential plugin. */
export async function sharingCluster<T>(connection: Connection, use: (cluster: Cluster) => Promise<T>): Promise<T> {
  const key = JSON.stringify(connection);
  const shared = open.get(key) ?? { cluster: connect(connection), users: 0 };
  open.set(key, shared);
  shared.users++;
  try {
    return await use(await shared.cluster);
  } finally {
    if (--shared.users === 0) {
      open.delete(key);
      await (await shared.cluster).close();
    }
  }
}
