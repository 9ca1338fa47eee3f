/**
 * A resource that is given an Output depends on all that the Output came from; for a component, that is each of its
 * children too. A child given its parent's URN would thus depend on its siblings, or on itself. A promise has no such ties.
 */
import * as pulumi from "@pulumi/pulumi";

/** It never resolves if the value is unknown, which a URN never is. */
export function valueOf<Value>(output: pulumi.OutputInstance<Value>): Promise<Value> {
  return new Promise((resolve) => output.apply(resolve));
}

/** Undefined if the value is unknown, as in a preview, or after its resource has failed. */
export async function knownValueOf<Value>(output: pulumi.OutputInstance<Value>): Promise<Value | undefined> {
  let known: Value | undefined;
  // Whether an Output is secret is told once its `apply` has run, or has been skipped.
  await pulumi.isSecret(output.apply((value) => void (known = value)));
  return known;
}

/** The URN that a child of `parent` has, or will have. */
export function urnOf(token: string, name: string, parent: pulumi.Resource): Promise<string> {
  return valueOf(pulumi.createUrn(name, token, parent));
}
