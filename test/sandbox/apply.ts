import { waitFor } from "../support/wait.ts";
import { ignoring, type Api } from "./api.ts";

const WORKLOAD_KINDS = [
  "Pod",
  "Deployment",
  "ReplicaSet",
  "ReplicationController",
  "StatefulSet",
  "DaemonSet",
  "Job",
  "CronJob",
];
const BATCH = 16;

export const isWorkload = (object: any) => WORKLOAD_KINDS.includes(object.kind);

export const podSpecOf = ({ kind, spec }: any) =>
  kind === "Pod" ? spec : (spec?.jobTemplate?.spec ?? spec)?.template?.spec;

/** What others need goes first, and workloads last. */
const rankOf = (object: any) =>
  ["Namespace", "CustomResourceDefinition"].includes(object.kind) ? 0 : isWorkload(object) ? 2 : 1;

/**
 * Applies objects on the server's side, creating the namespaces and ServiceAccounts that they need.
 * Resolves with the stored objects, in the order given.
 */
export async function applyObjects(api: Api, objects: any[], defaultNamespace: string): Promise<any[]> {
  const supplied = new Map<string, Promise<unknown>>();
  const supply = (collection: string, name: string) => {
    const key = `${collection}/${name}`;
    if (!supplied.has(key)) supplied.set(key, api.post(collection, { metadata: { name } }).catch(ignoring(409)));
    return supplied.get(key);
  };
  const supplyNamespace = async (namespace: string, account = "default") => {
    await supply("/api/v1/namespaces", namespace);
    await supply(`/api/v1/namespaces/${namespace}/serviceaccounts`, account);
  };

  async function applyOne(object: any) {
    const { apiVersion, kind, metadata } = object;
    const collection = await waitFor(`${apiVersion} ${kind} to be served`, () =>
      api.collectionOf(object, defaultNamespace),
    );
    if (collection.includes("/namespaces/")) {
      const account = isWorkload(object) ? podSpecOf(object)?.serviceAccountName : undefined;
      await supplyNamespace(metadata.namespace ?? defaultNamespace, account || undefined);
    }
    return api.patch(
      `${collection}/${encodeURIComponent(metadata.name)}?fieldManager=sandbox&force=true`,
      object,
      "apply",
    );
  }

  await supplyNamespace(defaultNamespace);
  const stored = new Map<object, any>();
  for (const rank of [0, 1, 2]) {
    const queue = objects.filter((object) => rankOf(object) === rank).values();
    const work = async () => {
      for (const object of queue) stored.set(object, await applyOne(object));
    };
    await Promise.all(Array.from({ length: BATCH }, work));
  }
  return objects.map((object) => stored.get(object));
}
