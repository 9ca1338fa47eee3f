import {
  type Cluster,
  type CreateOptions,
  type ObjectRef,
  RESOURCES,
  type ResourceType,
  type WriteOptions,
} from "../model/cluster.ts";
import { SECOND } from "../model/duration.ts";
import { ApiError, onApiError } from "../model/errors.ts";
import type { KubeObject } from "../model/kubernetes.ts";
import { FIELD_MANAGER } from "../model/names.ts";
import { address, groupPath } from "./address.ts";
import { type Client, readBody } from "./client.ts";
import { type Collection, readCollection } from "./list.ts";
import type { ApiRequest } from "./transport.ts";
import { Watch } from "./watch.ts";

const READ = { method: "GET", timeout: 20 * SECOND } as const;
/** Admission webhooks may take 30 s, and the server gives up on a write after 34. */
const write = ({ reconfirm }: WriteOptions = {}) => ({ timeout: 40 * SECOND, reconfirm });
const dryRunOf = (options?: CreateOptions): string | undefined => (options?.dryRun ? "All" : undefined);
/** A Lease expires in seconds, so its requests skip the rate limit and give up early on a dead connection. */
const LEASE_HANDLING = { urgent: true, timeout: 4 * SECOND };

const LONGEST_LOG = 64 * 1024;

const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
  apply: "application/apply-patch+yaml",
};

export function apiCluster(client: Client): Cluster {
  const call = <T>(type: ResourceType, request: ApiRequest): Promise<T> =>
    client.json(type.kind === RESOURCES.Lease.kind ? { ...request, ...LEASE_HANDLING } : request);

  async function collect<Item, Kept>(collection: Collection, keep: (item: Item) => Kept): Promise<Kept[]> {
    let kept: Kept[] = [];
    await readCollection<Item>(client, collection, {
      item: (item) => kept.push(keep(item)),
      startOver: () => (kept = []),
    });
    return kept;
  }

  return {
    get: async (type, ref) => unlessMissing(call(type, { ...address("read", type, ref), ...READ })),

    list: (type, query = {}, keep = (item) => item) => collect({ type, query }, keep),

    async exists(type, ref) {
      const request = { ...address("read", type, ref), ...READ, rowsOnly: true };
      return (await unlessMissing(client.json(request))) !== undefined;
    },

    listNames: (type, namespace) =>
      collect({ type, query: { namespace }, rowsOnly: true }, ({ cells }: { cells: [name: string] }) => cells[0]),

    watch: (type, query, handler) => new Watch(client, { type, query }, handler).start(),

    async create(type, object, options) {
      const { namespace } = (object as Partial<KubeObject>).metadata ?? {};
      return call(type, {
        ...address("create", type, { namespace }),
        method: "POST",
        query: { fieldManager: FIELD_MANAGER, dryRun: dryRunOf(options) },
        body: { ...object, apiVersion: type.apiVersion, kind: type.kind },
        suspectsWebhook: options?.suspectsWebhook,
        ...write(options),
      });
    },

    async patch(type, ref, patch, options) {
      const applying = options?.type === "apply";
      return call(type, {
        ...address("patch", type, ref),
        method: "PATCH",
        query: {
          fieldManager: options?.manager ?? FIELD_MANAGER,
          force: applying ? "true" : undefined,
          dryRun: dryRunOf(options),
        },
        body: applying ? { apiVersion: type.apiVersion, kind: type.kind, ...patch } : patch,
        contentType: PATCH_TYPES[options?.type ?? "merge"],
        ...write(options),
      });
    },

    async delete(type, ref, preconditions, options) {
      const propagationPolicy = options?.keepDependents ? "Orphan" : "Background";
      const body = { apiVersion: "v1", kind: "DeleteOptions", propagationPolicy, preconditions };
      await unlessMissing(call(type, { ...address("delete", type, ref), method: "DELETE", body, ...write(options) }));
    },

    async evict({ namespace, name, uid }, options) {
      const metadata = { namespace, name };
      const body = { apiVersion: "policy/v1", kind: "Eviction", metadata, deleteOptions: { preconditions: { uid } } };
      await client.json({ ...podAddress("evict", metadata, "eviction"), method: "POST", body, ...write(options) });
    },

    async dryRunBinding({ namespace, name }, node, annotations) {
      const metadata = { namespace, name, annotations };
      const body = {
        apiVersion: "v1",
        kind: "Binding",
        metadata,
        target: { apiVersion: "v1", kind: "Node", name: node },
      };
      const query = { dryRun: "All" };
      await client.json({ ...podAddress("bind", metadata, "binding"), method: "POST", query, body, ...write() });
    },

    async readLog(pod, { container, lines, previous }) {
      const query = { container, tailLines: String(lines), previous: String(previous) };
      const log = await client.send({ ...podAddress("read the log of", pod, "log"), query, ...READ }, readBody);
      // The server's `limitBytes` would keep the first of these lines, and the crash is in the last.
      return log.slice(-LONGEST_LOG);
    },

    async resolve(apiVersion, kind) {
      const request = { action: `discover ${apiVersion}`, path: groupPath(apiVersion), ...READ };
      const group = await unlessMissing(client.json<{ resources?: { name: string; kind: string }[] }>(request));
      const found = group?.resources?.find((resource) => resource.kind === kind && !resource.name.includes("/"));
      return found && { apiVersion, kind, plural: found.name };
    },

    async serverTime() {
      const request = { action: "read the API server's clock", path: "/version", ...READ };
      const time = await client.send(request, async (response) => {
        await readBody(response);
        return Date.parse(String(response.headers.date));
      });
      if (Number.isNaN(time)) throw new ApiError(0, `Cannot ${request.action}: a proxy removes the Date header.`);
      return time;
    },

    async serverVersion() {
      const request = { action: "read the API server's version", path: "/version", ...READ };
      return (await client.json<{ gitVersion?: string }>(request)).gitVersion ?? "";
    },

    async checkReady() {
      await client.send({ action: "confirm that the API server is ready", path: "/readyz", ...READ }, readBody);
    },

    close: () => client.close(),
  };
}

function podAddress(verb: string, pod: ObjectRef, subresource: string): { action: string; path: string } {
  const { action, path } = address(verb, RESOURCES.Pod, pod);
  return { action, path: `${path}/${subresource}` };
}

const unlessMissing = <T>(call: Promise<T>): Promise<T | undefined> => call.catch(onApiError([404], () => undefined));
