import * as pulumi from "@pulumi/pulumi";
import { cached } from "../../sdk/model/cached.ts";

/** A plugin has no stack resource, and Pulumi starts it anew for each update. */
const THIS_PROCESS = {};

/** A value that the components of one update share. An inline program runs many updates in one process. */
export function perUpdate<Value>(make: () => Value): () => Value {
  const values = new WeakMap<object, Value>();
  return () => cached(values, pulumi.runtime.getStackResource() ?? THIS_PROCESS, make);
}
