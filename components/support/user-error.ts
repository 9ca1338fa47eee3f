import * as pulumi from "@pulumi/pulumi";
import { printableLines } from "../../sdk/model/wording.ts";

/**
 * An error that Pulumi prints as its message alone, on the resource's row if one is given. It has no stack, because
 * Pulumi colours the stack even of an error that it hides, and on a frame of Pulumi's own Node then spins for a minute.
 */
export function userError(message: string, resource?: pulumi.Resource): Error {
  const text = printableLines(message);
  const error = resource ? new pulumi.ResourceError(text, resource, true) : new pulumi.RunError(text);
  return Object.assign(error, { stack: "" });
}
