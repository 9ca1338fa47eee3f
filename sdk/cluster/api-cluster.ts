import {
  type Cluster,
  type CreateOptions,
  type DeleteOptions,
  type LogTail,
  type ObjectRef,
  type PatchOptions,
  type Preconditions,
  type Query,
  RESOURCES,
  type ResourceType,
  type WatchHandler,
  type WriteOptions,
} from "../model/cluster.ts";
import { SECOND } from "../model/duration.ts";
import { ApiError, isApiError } from "../model/errors.ts";
import type { KubeObject, Labels } from "../model/kubernetes.ts";
import { FIELD_MANAGER } from "../model/names.ts";
import { address, groupPath } from "./address.ts";
import { type Client, readBody } from "./client.ts";
import { readCollection } from "./list.ts";
import type { ApiRequest } from "./transport.ts";
import { Watch } from "./watch.ts";

const READ = { method: "GET", timeout: 20 * SECOND } as const;
/** Admission webhooks may take 30 s, and the server gives up on a write after 34. */
const write = ({ reconfirm }: WriteOptions = {}) => ({ timeout: 40 * SECOND, reconfirm });
/** A Lease expires in seconds, so its requests skip the rate limit and give up early on a dead connection. */
const LEASE_HANDLING = { urgent: true, timeout: 4 * SECOND };

const LONGEST_LOG = 64 * 1024;

const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
  apply: "application/apply-patch+yaml",
};

export class ApiCluster implements Cluster {
  readonly #client: Client;

  constructor(client: Client) {
    this.#client = client;
  }

  async get<T = KubeObject>(type: ResourceType, ref: ObjectRef): Promise<T | undefined> {
    return unlessMissing(this.#call<T>(type, { ...address("read", type, ref), ...READ }));
  }

  async list<T extends KubeObject>(type: ResourceType, query: Query = {}, keep = (item: T): T => item): Promise<T[]> {
    let items: T[] = [];
    const reader = { item: (item: T) => items.push(keep(item)), startOver: () => (items = []) };
    await readCollection(this.#client, { type, query }, reader);
    return items;
  }

  async exists(type: ResourceType, ref: ObjectRef): Promise<boolean> {
    const request = { ...address("read", type, ref), ...READ, rowsOnly: true };
    return (await unlessMissing(this.#client.json(request))) !== undefined;
  }

  async listNames(type: ResourceType, namespace: string): Promise<string[]> {
    let names: string[] = [];
    const reader = {
      item: ({ cells }: { cells: [name: string] }) => names.push(cells[0]),
      startOver: () => (names = []),
    };
    await readCollection(this.#client, { type, query: { namespace }, rowsOnly: true }, reader);
    return names;
  }

  watch<T extends KubeObject>(type: ResourceType, query: Query, handler: WatchHandler<T>): Promise<() => void> {
    return new Watch(this.#client, { type, query }, handler).start();
  }

  async create<T = KubeObject>(type: ResourceType, object: object, options?: CreateOptions): Promise<T> {
    const { namespace } = (object as Partial<KubeObject>).metadata ?? {};
    return this.#call(type, {
      ...address("create", type, { namespace }),
      method: "POST",
      query: { fieldManager: FIELD_MANAGER, dryRun: options?.dryRun ? "All" : undefined },
      body: { ...object, apiVersion: type.apiVersion, kind: type.kind },
      suspectsWebhook: options?.suspectsWebhook,
      ...write(options),
    });
  }

  async patch<T = KubeObject>(type: ResourceType, ref: ObjectRef, patch: object, options?: PatchOptions): Promise<T> {
    const applying = options?.type === "apply";
    return this.#call(type, {
      ...address("patch", type, ref),
      method: "PATCH",
      query: {
        fieldManager: FIELD_MANAGER,
        force: applying ? "true" : undefined,
        dryRun: options?.dryRun ? "All" : undefined,
      },
      body: applying ? { apiVersion: type.apiVersion, kind: type.kind, ...patch } : patch,
      contentType: PATCH_TYPES[options?.type ?? "merge"],
      ...write(options),
    });
  }

  async delete(
    type: ResourceType,
    ref: ObjectRef,
    preconditions?: Preconditions,
    options?: DeleteOptions,
  ): Promise<void> {
    const propagationPolicy = options?.keepDependents ? "Orphan" : "Background";
    const body = { apiVersion: "v1", kind: "DeleteOptions", propagationPolicy, preconditions };
    const request = { ...address("delete", type, ref), method: "DELETE", body, ...write(options) } as const;
    await unlessMissing(this.#call(type, request));
  }

  async evict({ namespace, name, uid }: ObjectRef & { uid: string }, options?: WriteOptions): Promise<void> {
    const { action, path } = address("evict", RESOURCES.Pod, { namespace, name });
    await this.#client.json({
      action,
      method: "POST",
      path: `${path}/eviction`,
      body: {
        apiVersion: "policy/v1",
        kind: "Eviction",
        metadata: { namespace, name },
        deleteOptions: { preconditions: { uid } },
      },
      ...write(options),
    });
  }

  async dryRunBinding({ namespace, name }: ObjectRef, node: string, annotations?: Labels): Promise<void> {
    const { action, path } = address("bind", RESOURCES.Pod, { namespace, name });
    const target = { apiVersion: "v1", kind: "Node", name: node };
    await this.#client.json({
      action,
      method: "POST",
      path: `${path}/binding`,
      query: { dryRun: "All" },
      body: { apiVersion: "v1", kind: "Binding", metadata: { namespace, name, annotations }, target },
      ...write(),
    });
  }

  async readLog(pod: ObjectRef, { container, lines, previous }: LogTail): Promise<string> {
    const { action, path } = address("read the log of", RESOURCES.Pod, pod);
    const query = { container, tailLines: String(lines), previous: String(previous) };
    // The server's `limitBytes` would keep the first of these lines, and the crash is in the last.
    return (await this.#client.send({ action, path: `${path}/log`, query, ...READ }, readBody)).slice(-LONGEST_LOG);
  }

  async resolve(apiVersion: string, kind: string): Promise<ResourceType | undefined> {
    const request = { action: `discover ${apiVersion}`, path: groupPath(apiVersion), ...READ };
    const group = await unlessMissing(this.#client.json<{ resources?: { name: string; kind: string }[] }>(request));
    const found = group?.resources?.find((resource) => resource.kind === kind && !resource.name.includes("/"));
    return found && { apiVersion, kind, plural: found.name };
  }

  async serverTime(): Promise<number> {
    const request = { action: "read the API server's clock", path: "/version", ...READ };
    const time = await this.#client.send(request, async (response) => {
      await readBody(response);
      return Date.parse(String(response.headers.date));
    });
    if (Number.isNaN(time)) throw new ApiError(0, `Cannot ${request.action}: a proxy removes the Date header.`);
    return time;
  }

  async serverVersion(): Promise<string> {
    const request = { action: "read the API server's version", path: "/version", ...READ };
    return (await this.#client.json<{ gitVersion?: string }>(request)).gitVersion ?? "";
  }

  async checkReady(): Promise<void> {
    await this.#client.send({ action: "confirm that the API server is ready", path: "/readyz", ...READ }, readBody);
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  #call<T>(type: ResourceType, request: ApiRequest): Promise<T> {
    return this.#client.json(type.kind === RESOURCES.Lease.kind ? { ...request, ...LEASE_HANDLING } : request);
  }
}

async function unlessMissing<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (isApiError(error, 404)) return undefined;
    throw error;
  }
}
