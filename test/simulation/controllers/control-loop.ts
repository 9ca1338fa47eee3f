import { createHash } from "node:crypto";
import { availableAt, isServing } from "../pods.ts";
import { nameCharacters, ownerOf, type Store } from "../store.ts";

const REACTION_MS = 5;

export interface Context {
  store: Store;
  /** Admission: the pod as it is stored. It throws when the pod is refused. */
  admit(pod: any): any;
}

/** `again` asks for another turn after some milliseconds. */
export type Reconcile = (object: any, again: (ms: number) => void) => void;

/** Reconciles an object shortly after it, or one of its children, has changed. Returns the way to ask for a turn. */
export function controlLoop(store: Store, kind: string, childKind: string | undefined, reconcile: Reconcile) {
  const queued = new Set<string>();
  const enqueue = (ref: { namespace?: string; name: string; uid: string }) => {
    if (queued.has(ref.uid)) return;
    queued.add(ref.uid);
    store.clock.after(REACTION_MS, () => {
      queued.delete(ref.uid);
      const object = store.get(kind, ref);
      if (object?.metadata.uid === ref.uid) reconcile(object, (ms) => store.clock.after(ms, () => enqueue(ref)));
    });
  };
  store.listen(kind, (object) => object && enqueue(object.metadata));
  if (childKind) {
    store.listen(childKind, (child, before) => {
      const owner = ownerOf(child ?? before);
      if (owner?.kind === kind) enqueue({ ...owner, namespace: (child ?? before).metadata.namespace });
    });
  }
  return enqueue;
}

export const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: any) => [
  { apiVersion, kind, name, uid, controller: true },
];

/** False when admission refuses the pod. */
export function createPod({ store, admit }: Context, owner: any, { name, labels, template, spec }: any = {}) {
  const { metadata, spec: templateSpec } = template ?? owner.spec.template;
  try {
    const pod = admit({
      apiVersion: "v1",
      kind: "Pod",
      metadata: {
        ...metadata,
        ...(name ? { name } : { generateName: `${owner.metadata.name}-` }),
        namespace: owner.metadata.namespace,
        labels: { ...metadata?.labels, ...labels },
        ownerReferences: ownedBy(owner),
      },
      spec: { ...templateSpec, ...spec },
      status: { phase: "Pending" },
    });
    return store.create(pod);
  } catch {
    return false;
  }
}

/** The pods that have been Ready for `minReadySeconds`. It asks for a turn when the next one will have been. */
export function availablePods(store: Store, owner: any, pods: any[], again: (ms: number) => void) {
  const wait = (pod: any) => availableAt(pod, owner.spec.minReadySeconds) - store.clock.now();
  const serving = pods.filter(isServing);
  if (!owner.spec.minReadySeconds) return serving;
  const waits = serving.map(wait).filter((ms) => ms > 0);
  if (waits.length > 0) again(Math.min(...waits));
  return serving.filter((pod) => wait(pod) <= 0);
}

const hashes = new WeakMap<object, string>();

/** The order of keys and empty maps make no difference, so a template with its stamp removed is the old one again. */
export function templateHash(template: object) {
  const canonical = (_: string, value: any) => {
    if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
    const entries = Object.entries(value).sort(([a], [b]) => a.localeCompare(b));
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  };
  if (!hashes.has(template)) {
    const digest = createHash("sha256").update(JSON.stringify(template, canonical)).digest();
    hashes.set(template, nameCharacters(digest.readUIntBE(0, 6), 10));
  }
  return hashes.get(template)!;
}
