import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { base64 } from "./certificate.ts";

/** Keys and values are in base64, as etcd's JSON gateway gives and takes them. */
interface Entry {
  key: string;
  value: string;
  mod_revision: string;
}

/** Every key that starts with `folder` and a slash. "0" is the character after the slash. */
const under = (folder: string) => ({ key: base64(`${folder}/`), range_end: base64(`${folder}0`) });

/**
 * Notes what Kubernetes has stored, and gives the function that puts exactly that back. It writes to etcd itself, where
 * no finalizer, webhook or grace period stands in the way. The API server learns of it through its watches.
 */
export async function snapshotEtcd(url: string): Promise<() => Promise<void>> {
  const agent = new http.Agent({ keepAlive: true, maxSockets: 16 });
  async function call(method: "range" | "put" | "deleterange", body: object): Promise<any> {
    const request = http.request(`${url}/v3/kv/${method}`, { method: "POST", agent }).end(JSON.stringify(body));
    const [response] = (await once(request, "response")) as [http.IncomingMessage];
    const answer = await json(response);
    if (response.statusCode !== 200) throw new Error(`etcd refused a ${method}: ${JSON.stringify(answer)}`);
    return answer;
  }
  const read = async (options = {}): Promise<Map<string, Entry>> => {
    const { kvs } = await call("range", { ...under("/registry"), ...options });
    return new Map(kvs.map((entry: Entry) => [entry.key, entry]));
  };
  const saved = await read();

  /** The API server expects one change in each revision, so each key gets a request of its own. */
  async function undoChanges(): Promise<number> {
    const now = await read({ keys_only: true });
    const added = [...now.keys()].filter((key) => !saved.has(key));
    const changed = [...saved.values()].filter((entry) => now.get(entry.key)?.mod_revision !== entry.mod_revision);
    await Promise.all(added.map((key) => call("deleterange", { key })));
    for (const entry of changed) {
      entry.mod_revision = (await call("put", { key: entry.key, value: entry.value })).header.revision;
    }
    return added.length + changed.length;
  }

  return async () => {
    // Events are the bulk, and the API server keeps no cache of them.
    await call("deleterange", under("/registry/events"));
    // A request that was under way, or one of the API server's own controllers, may write meanwhile.
    while ((await undoChanges()) > 0);
  };
}
