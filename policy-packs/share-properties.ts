import { createRequire } from "node:module";

type Decode = (properties: object, keepSecrets: boolean) => unknown;

/**
 * @pulumi/policy decodes a resource's properties anew for every policy, which on a large stack is most of a pack's
 * cost. Our validators change nothing, so in a process that serves only them, one decoding does for all. The function is
 * internal: where it has moved, the pack is slower and no less right.
 */
export function shareProperties(): void {
  let decoder: { deserializeProperties?: Decode };
  try {
    decoder = createRequire(import.meta.url)("@pulumi/policy/deserialize.js") as typeof decoder;
  } catch {
    return;
  }
  const decode = decoder.deserializeProperties;
  if (decode?.length !== 2) return;
  const decoded = new WeakMap<object, unknown>();
  const shared: Decode = (properties, keepSecrets) => {
    if (keepSecrets) return decode(properties, keepSecrets);
    if (!decoded.has(properties)) decoded.set(properties, decode(properties, keepSecrets));
    return decoded.get(properties);
  };
  Reflect.set(decoder, "deserializeProperties", shared);
}
