import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../../sdk/model/clock.ts";
import { ApiError } from "../../sdk/model/errors.ts";
import { checkLimits } from "./limits.ts";

/** `object` is undefined for a deletion, and `before` for a creation. */
export type Listener = (object: any, before: any) => void;

export const keyOf = ({ namespace = "", name }: { namespace?: string; name: string }) => `${namespace}/${name}`;
export const ownerOf = (object: any) => object.metadata.ownerReferences?.[0];

/** The alphabet of generated names and template hashes. */
export function nameCharacters(number: number, length: number) {
  const alphabet = "bcdfghjklmnpqrstvwxz2456789";
  let text = "";
  for (; text.length < length; number = Math.floor(number / alphabet.length))
    text += alphabet[number % alphabet.length];
  return text;
}

/** The simulation's etcd. A write makes a new object, so what a reader holds never changes under it. */
export class Store {
  readonly clock: Clock;
  #tables = new Map<string, Map<string, any>>();
  #children = new Map<string, Map<string, any>>();
  #podsByNode = new Map<string, Map<string, any>>();
  #listeners = new Map<string, Set<Listener>>();
  #version = 0;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /** To the second, as the API server writes it. */
  timestamp() {
    return `${new Date(this.clock.now()).toISOString().slice(0, 19)}Z`;
  }

  get(kind: string, ref: { namespace?: string; name: string }) {
    return this.#table(kind).get(keyOf(ref));
  }

  all(kind: string) {
    return [...this.#table(kind).values()];
  }

  childrenOf(owner: any) {
    return [...(this.#children.get(owner.metadata.uid)?.values() ?? [])];
  }

  podsOn(node: string) {
    return [...(this.#podsByNode.get(node)?.values() ?? [])];
  }

  listen(kind: string, listener: Listener) {
    const listeners = this.#listeners.get(kind) ?? new Set();
    this.#listeners.set(kind, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  create(object: any) {
    const { generateName, name = generateName.slice(0, 58) + nameCharacters(this.#version, 5) } = object.metadata;
    const uid = `00000000-0000-4000-8000-${String(this.#version).padStart(12, "0")}`;
    const metadata = { ...object.metadata, name, uid, generation: 1, creationTimestamp: this.timestamp() };
    if (this.get(object.kind, metadata)) throw new ApiError(409, `${object.kind} "${name}" already exists`);
    return this.#write({ ...object, metadata }, undefined);
  }

  /** Writes nothing when nothing differs. */
  update(object: any) {
    const before = this.get(object.kind, object.metadata);
    if (isDeepStrictEqual(object, before)) return before;
    const generation = before.metadata.generation + (isDeepStrictEqual(object.spec, before.spec) ? 0 : 1);
    return this.#write({ ...object, metadata: { ...object.metadata, generation } }, before);
  }

  setStatus(object: any, status: object) {
    const current = this.get(object.kind, object.metadata);
    if (isDeepStrictEqual(current.status, status)) return current;
    return this.#write({ ...current, metadata: { ...current.metadata }, status }, current);
  }

  /** As a DELETE does: a pod on a node only begins to terminate, and dependents follow their owner. */
  delete(object: any) {
    const current = this.get(object.kind, object.metadata);
    if (current.kind !== "Pod" || !current.spec.nodeName) {
      this.erase(current);
      for (const child of this.childrenOf(current)) this.delete(child);
    } else if (!current.metadata.deletionTimestamp) {
      this.#write({ ...current, metadata: { ...current.metadata, deletionTimestamp: this.timestamp() } }, current);
    }
  }

  erase(object: any) {
    this.#version += 1;
    this.#table(object.kind).delete(keyOf(object.metadata));
    this.#podsByNode.get(object.spec?.nodeName)?.delete(object.metadata.uid);
    this.#children.get(ownerOf(object)?.uid)?.delete(object.metadata.uid);
    for (const listener of this.#listeners.get(object.kind) ?? []) listener(undefined, object);
  }

  #write(object: any, before: any) {
    checkLimits(object);
    object.metadata.resourceVersion = String(++this.#version);
    this.#table(object.kind).set(keyOf(object.metadata), object);
    const node = object.kind === "Pod" && object.spec.nodeName;
    if (node) this.#podsByNode.set(node, (this.#podsByNode.get(node) ?? new Map()).set(object.metadata.uid, object));
    // The controllers take all children of a DaemonSet for pods.
    const owner = object.kind !== "ControllerRevision" && ownerOf(object)?.uid;
    if (owner) this.#children.set(owner, (this.#children.get(owner) ?? new Map()).set(object.metadata.uid, object));
    for (const listener of this.#listeners.get(object.kind) ?? []) listener(object, before);
    return object;
  }

  #table(kind: string) {
    if (!this.#tables.has(kind)) this.#tables.set(kind, new Map());
    return this.#tables.get(kind)!;
  }
}
