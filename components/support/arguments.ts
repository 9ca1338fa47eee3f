import * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { InputError, parseInput } from "../../sdk/model/errors.ts";
import { userError } from "./user-error.ts";

/** Stands for an Output or a promise while the plain values around it are checked. */
const LATER = Symbol("later");

/**
 * Checks a component's arguments and fills in their defaults. Plain values are checked at once, so that a mistake
 * fails even a preview in which an Output beside it is unknown. The fields at the dotted paths in `plain` decide which
 * resources exist, and may not be Outputs.
 */
export function parseArgs<Schema extends z.ZodType>(
  schema: Schema,
  args: unknown,
  subject: string,
  plain: readonly string[] = [],
): pulumi.Output<z.output<Schema>> {
  checkPlainValues(schema, args, subject, plain);
  return pulumi.output(args as object).apply((values) => parse(schema, values, subject));
}

export function checkPlainValues(schema: z.ZodType, args: unknown, subject: string, plain: readonly string[]): void {
  const masked = mask(args);
  const decidable = z.unknown().superRefine((_, context) => {
    for (const path of plain.map((field) => field.split("."))) {
      const message = "decides which resources exist, so neither it nor an object around it can be an Output";
      if (valueAt(masked, path) === LATER) context.addIssue({ code: "custom", path, message });
    }
    for (const issue of schema.safeParse(masked).error?.issues ?? []) {
      if (issue.code === "unrecognized_keys" || !holdsLater(valueAt(masked, issue.path)))
        context.addIssue({ ...issue });
    }
  });
  parse(decidable, masked, subject);
}

function parse<Schema extends z.ZodType>(schema: Schema, values: unknown, subject: string): z.output<Schema> {
  try {
    return parseInput(schema, values, subject);
  } catch (error) {
    throw error instanceof InputError ? userError(error.message) : error;
  }
}

function mask(value: unknown): unknown {
  if (pulumi.Output.isInstance(value) || pulumi.Resource.isInstance(value) || value instanceof Promise) return LATER;
  if (Array.isArray(value)) return value.map(mask);
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, mask(inner)]));
}

function valueAt(root: unknown, path: readonly PropertyKey[]): unknown {
  return path.reduce((value, key) => (isObject(value) ? value[key] : value === LATER ? LATER : undefined), root);
}

function holdsLater(value: unknown): boolean {
  return value === LATER || (isObject(value) && Object.values(value).some(holdsLater));
}

function isObject(value: unknown): value is Record<PropertyKey, unknown> {
  return typeof value === "object" && value !== null;
}
