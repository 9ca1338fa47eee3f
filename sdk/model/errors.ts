import type { z } from "zod";
import { printable } from "./wording.ts";

/** The user's input is wrong, and nothing was changed. The message names the field or file and the way out. */
export class InputError extends Error {
  override readonly name = "InputError";
}

/** A run could not begin, and restarted nothing. */
export class CannotStartError extends Error {
  override readonly name = "CannotStartError";
}

/** The API server refused a request, or (code 0) could not be reached. The message holds no credential. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly code: number;
  /** The `reason` of each entry in the Status's `details.causes`. */
  readonly causes: readonly string[];

  constructor(code: number, message: string, causes: readonly string[] = []) {
    super(message);
    this.code = code;
    this.causes = causes;
  }
}

export function isApiError(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && (codes.length === 0 || codes.includes(error.code));
}

/** For a promise's `catch`: an ApiError with one of these codes gives way to `fallback`, and all else is thrown again. */
export function onApiError<T>(codes: number[], fallback: (error: ApiError) => T): (error: unknown) => T {
  return (error) => {
    if (!isApiError(error, ...codes)) throw error;
    return fallback(error);
  };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Validates `input`, or throws one InputError that names every wrong field. It never quotes a value. */
export function parseInput<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  subject: string,
): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  throw new InputError(describeProblems(subject, problemsOf(result.error.issues)));
}

export interface Problem {
  /** A path such as `stages[0].name`. It is empty if the whole input is meant. */
  field: string;
  reason: string;
}

export function problemsOf(issues: readonly z.core.$ZodIssue[]): Problem[] {
  return issues.flatMap((issue) => describeIssue(issue, []));
}

export function describeProblems(subject: string, problems: readonly Problem[]): string {
  const lines = problems.map(({ field, reason }) => `  ${printable(field ? `${field}: ${reason}` : reason)}`);
  return `${subject} is not valid:\n${lines.join("\n")}`;
}

function describeIssue(issue: z.core.$ZodIssue, parent: PropertyKey[]): Problem[] {
  const path = [...parent, ...issue.path];
  if (issue.code === "unrecognized_keys") {
    const reason = "no such field; check its spelling, or remove it";
    return issue.keys.map((key) => ({ field: pathName([...path, key]), reason }));
  }
  if (issue.code === "invalid_union") {
    // When just one alternative has the input's type, its complaints are the useful ones.
    const [fitting, ...others] = issue.errors.filter((issues) => !issues.some(isWrongType));
    if (fitting && others.length === 0) return fitting.flatMap((inner) => describeIssue(inner, path));
  }
  return [{ field: pathName(path), reason: issue.message }];
}

function isWrongType(issue: z.core.$ZodIssue): boolean {
  return issue.path.length === 0 && (issue.code === "invalid_type" || issue.code === "invalid_value");
}

/** Such as `stages[0].name`. */
export function pathName(path: readonly PropertyKey[]): string {
  return path
    .map((key, index) => (typeof key === "number" ? `[${key}]` : `${index > 0 ? "." : ""}${String(key)}`))
    .join("");
}
