import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../support/wait.ts";
import type { Api } from "./api.ts";

export type Listener = (object: any, deleted: boolean) => void;

const METADATA_ONLY = { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1" };
const RECONNECT_MS = 200;

/** With one etcd, resource versions are its revisions, and so order the changes of all kinds. */
export const revisionOf = (object: any) => Number(object.metadata.resourceVersion);

/** Every object of one kind, or only one of them, kept current by a watch. */
export class Mirror {
  readonly #api: Api;
  readonly #kind: string;
  readonly #path: (namespace?: string) => string;
  readonly #query: string;
  readonly #objects = new Map<string, any>();
  readonly #listeners = new Set<Listener>();
  #version?: string;
  #watching?: IncomingMessage;
  #stopped = false;
  /** How often the watch expired, so that changes may have been missed. */
  gaps = 0;

  constructor(api: Api, group: string, plural: string, kind: string, only?: { namespace: string; name: string }) {
    this.#api = api;
    this.#kind = kind;
    this.#query = only ? `?fieldSelector=metadata.name=${only.name}` : "?";
    this.#path = (namespace = only?.namespace) => `${group}${namespace ? `/namespaces/${namespace}` : ""}/${plural}`;
  }

  async start(): Promise<void> {
    await this.#list();
    void this.#follow();
  }

  /** For a kind whose CRD may come later. Resolves after the first try. */
  async startWhenServed(): Promise<void> {
    await this.start().catch(() => void this.#follow());
  }

  stop(): void {
    this.#stopped = true;
    this.#watching?.destroy();
  }

  all(namespace?: string): any[] {
    return [...this.#objects.values()].filter((object) => !namespace || object.metadata.namespace === namespace);
  }

  byUid(uid: string): any {
    return this.#objects.get(uid);
  }

  /** Returns the function that ends the subscription. */
  subscribe(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Resolves once every change made before the call has been delivered. */
  async catchUp(namespace?: string): Promise<void> {
    const list = await this.#api.get(this.#path(namespace), METADATA_ONLY);
    const listed = new Map<string, number>((list.items ?? []).map((it: any) => [it.metadata.uid, revisionOf(it)]));
    const isAbsent = (uid: string) => !this.#objects.has(uid);
    await waitFor(`the watch of ${this.#path()}`, () => {
      const seen = Number(this.#version);
      const behind = listed
        .entries()
        .some(([uid, revision]) => (isAbsent(uid) ? seen : revisionOf(this.byUid(uid))) < revision);
      const stale = this.all(namespace).some(
        (it) => !listed.has(it.metadata.uid) && revisionOf(it) <= revisionOf(list),
      );
      return !behind && !stale;
    });
  }

  #deliver(object: any, deleted: boolean): void {
    object.kind = this.#kind;
    delete object.metadata.managedFields;
    if (deleted) this.#objects.delete(object.metadata.uid);
    else this.#objects.set(object.metadata.uid, object);
    // A listener's own error must surface, not pass for a broken connection.
    for (const listener of this.#listeners) {
      try {
        listener(object, deleted);
      } catch (error) {
        void Promise.reject(error);
      }
    }
  }

  async #list(): Promise<void> {
    const { items, metadata } = await this.#api.get(this.#path() + this.#query);
    const present = new Set(items.map((item: any) => item.metadata.uid));
    for (const gone of this.all().filter((object) => !present.has(object.metadata.uid))) {
      this.#deliver({ ...gone, metadata: { ...gone.metadata, resourceVersion: metadata.resourceVersion } }, true);
    }
    for (const item of items) {
      if (this.byUid(item.metadata.uid)?.metadata.resourceVersion !== item.metadata.resourceVersion)
        this.#deliver(item, false);
    }
    this.#version = metadata.resourceVersion;
  }

  async #follow(): Promise<void> {
    while (!this.#stopped) {
      try {
        if (!this.#version) await this.#list();
        await this.#watch();
      } catch {
        // The API server is restarting, or the sandbox has stopped.
      }
      await sleep(RECONNECT_MS, undefined, { ref: false });
    }
  }

  async #watch(): Promise<void> {
    const query = `${this.#query}&watch=true&allowWatchBookmarks=true&resourceVersion=${this.#version}`;
    const response = (this.#watching = await this.#api.open("GET", this.#path() + query));
    if (this.#stopped) return void response.destroy();
    if (response.statusCode !== 200) return void response.resume();
    let partial = "";
    for await (const chunk of response.setEncoding("utf8")) {
      const lines = (partial + chunk).split("\n");
      partial = lines.pop()!;
      for (const { type, object } of lines.map((line) => JSON.parse(line))) {
        if (this.#stopped) return;
        if (type === "ERROR") {
          this.gaps++;
          return (this.#version = undefined);
        }
        this.#version = object.metadata.resourceVersion;
        if (type !== "BOOKMARK") this.#deliver(object, type === "DELETED");
      }
    }
  }
}

export function createMirrors(api: Api) {
  return {
    pods: new Mirror(api, "/api/v1", "pods", "Pod"),
    nodes: new Mirror(api, "/api/v1", "nodes", "Node"),
    claims: new Mirror(api, "/api/v1", "persistentvolumeclaims", "PersistentVolumeClaim"),
    budgets: new Mirror(api, "/apis/policy/v1", "poddisruptionbudgets", "PodDisruptionBudget"),
    deployments: new Mirror(api, "/apis/apps/v1", "deployments", "Deployment"),
    replicaSets: new Mirror(api, "/apis/apps/v1", "replicasets", "ReplicaSet"),
    statefulSets: new Mirror(api, "/apis/apps/v1", "statefulsets", "StatefulSet"),
    daemonSets: new Mirror(api, "/apis/apps/v1", "daemonsets", "DaemonSet"),
  };
}

export type Mirrors = ReturnType<typeof createMirrors>;

export const workloadMirrors = (mirrors: Mirrors) => [
  mirrors.deployments,
  mirrors.replicaSets,
  mirrors.statefulSets,
  mirrors.daemonSets,
];
