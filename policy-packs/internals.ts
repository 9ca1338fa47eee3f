/**
 * What the packs need of @pulumi/policy beyond its documented interface. Each use is checked as it is made, and is held
 * to the installed package by test/unit/rules/internals.test.ts.
 */
import { createRequire } from "node:module";

const WAY_OUT = "Upgrade pulumi-kubearmor, or go back to the release of @pulumi/policy that worked.";

/**
 * A resource's property as it is. Reading an unknown value through Pulumi's proxy would abandon the whole policy, but
 * the proxy lets descriptors through, and the rules treat each unknown value by itself.
 */
export function unguardedAt(props: object, key: string): unknown {
  const descriptor = Object.getOwnPropertyDescriptor(props, key);
  if (descriptor ? "value" in descriptor : !(key in props)) return descriptor?.value;
  // Taken for absent, it would let every resource pass.
  throw new Error(`This @pulumi/policy hides a resource's "${key}" from the pack, which cannot judge it. ${WAY_OUT}`);
}

export function unguarded(props: object): Record<string, unknown> {
  return Object.fromEntries(Object.keys(props).map((key) => [key, unguardedAt(props, key)]));
}

type Decode = (properties: object, keepSecrets: boolean) => unknown;

interface Decoder {
  deserializeProperties?: Decode;
}

function installedDecoder(): Decoder {
  try {
    return createRequire(import.meta.url)("@pulumi/policy/deserialize.js") as Decoder;
  } catch {
    return {};
  }
}

/**
 * @pulumi/policy decodes a resource's properties anew for every policy, which on a large stack is most of a pack's
 * cost. Our validators change nothing, so in a process that serves only them, one decoding does for all. Where the
 * function has moved, the pack is slower and no less right.
 */
export function shareProperties(decoder: Decoder = installedDecoder()): void {
  const decode = decoder.deserializeProperties;
  if (decode?.length === 2 && Reflect.set(decoder, "deserializeProperties", remembering(decode))) return;
  console.error(`warning: This @pulumi/policy decodes resources in a new way, which makes the pack slow. ${WAY_OUT}`);
}

function remembering(decode: Decode): Decode {
  const decoded = new WeakMap<object, unknown>();
  return (properties, keepSecrets) => {
    if (keepSecrets) return decode(properties, keepSecrets);
    if (!decoded.has(properties)) decoded.set(properties, decode(properties, keepSecrets));
    return decoded.get(properties);
  };
}
