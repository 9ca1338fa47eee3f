import * as pulumi from "@pulumi/pulumi";
import { describeProblems, type Problem } from "../../sdk/model/errors.ts";
import { printableLines } from "../../sdk/model/wording.ts";
import { hide, secretsOf } from "../lifecycle/host/secrets.ts";

/** An error that Pulumi prints as its message alone, on the resource's row if one is given. */
export function userError(message: string, resource?: pulumi.Resource): Error {
  const text = printableLines(hide(message, secretsOf(resource)));
  return asWritten(resource ? new pulumi.ResourceError(text, resource, true) : new pulumi.RunError(text));
}

/**
 * Names each wrong argument. A Node program shows only the message, so that lists them too; and it is also a RunError,
 * which Pulumi does not announce as an unhandled exception.
 */
export function argumentsError(subject: string, problems: readonly Problem[]): pulumi.InputPropertiesError {
  const errors = problems.map(({ field, reason }) => ({ propertyPath: field, reason }));
  const error = new pulumi.InputPropertiesError({ message: describeProblems(subject, problems), errors });
  return asWritten(Object.assign(error, new pulumi.RunError()));
}

/**
 * It has no stack, because Pulumi colours the stack even of an error that it hides, and on a frame of Pulumi's own Node
 * then spins for a minute. Its message is fixed, because each resource that waits for the failed value adds a prefix.
 */
function asWritten<Failure extends Error>(error: Failure): Failure {
  const { message } = error;
  Object.defineProperty(error, "message", { get: () => message, set: () => undefined });
  return Object.assign(error, { stack: "" });
}
