import * as pulumi from "@pulumi/pulumi";
import { isPending } from "../support/pending.ts";

/** YAML reads a key with nothing after it as null. The API server drops such keys, and so does this, in Outputs too. */
export function withoutEmptyKeys<Value>(value: Value): Value {
  if (isPending(value)) {
    return pulumi.output(value as object).apply((known) => withoutEmptyKeys(known) ?? undefined) as Value;
  }
  if (Array.isArray(value)) return value.map(withoutEmptyKeys) as Value;
  if (typeof value !== "object" || value === null || pulumi.Resource.isInstance(value)) return value;
  const given = Object.entries(value).filter(([, inner]) => inner !== null);
  return Object.fromEntries(given.map(([key, inner]) => [key, withoutEmptyKeys(inner)])) as Value;
}
