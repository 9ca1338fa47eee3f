import { createRequire } from "node:module";
import vm from "node:vm";
import type * as Cel from "@marcbachmann/cel-js";
import { cached } from "../../model/cached.ts";
import { isKnown, type Truth, Unevaluated } from "../truth.ts";
import { celVariables } from "./cel-variables.ts";
import { type MetadataTest, metadataTests } from "./metadata-tests.ts";
import type { Request } from "./request.ts";
import type { MatchCondition } from "./webhook.ts";

/** A match condition that the API server could not evaluate either, because it reads a field that is absent. */
export class ConditionError {
  readonly condition: string;
  readonly problem: string;

  constructor(condition: string, problem: string) {
    this.condition = condition;
    this.problem = problem;
  }
}

type Program = (variables: Record<string, unknown>) => unknown;

/** Syntax that RE2 reads one way and JavaScript, without complaint, another. */
const RE2_ONLY = /\[:|\\[AzpPQC]|\\x\{/;
/** The CEL functions that can take more than linear time. */
const LOOPS = /\b(?:matches|all|exists|exists_one|map|filter|bind)\s*\(/;
const TIME_LIMIT_MS = 2000;

let environment: Cel.Environment | undefined;
let timed: vm.Context | undefined;
const programs = new Map<string, Program | undefined>();
const testsByExpression = new Map<string, MetadataTest[] | undefined>();

/** Few webhooks have conditions, so the library is loaded by the first that does. */
function celEnvironment(): Cel.Environment {
  if (environment) return environment;
  const { Environment } = createRequire(import.meta.url)("@marcbachmann/cel-js") as typeof Cel;
  environment = new Environment({ unlistedVariablesAreDyn: true, enableOptionalTypes: true });
  return environment;
}

function compile(expression: string): Program | undefined {
  if (expression.includes("matches") && RE2_ONLY.test(expression)) return undefined;
  if (!celEnvironment().check(expression).valid) return undefined;
  const program: Program = celEnvironment().parse(expression);
  if (!LOOPS.test(expression)) return program;
  // The API server has a cost limit and RE2. JavaScript has neither, and vm is its one way to stop running code.
  return (variables) => {
    timed ??= vm.createContext();
    timed.run = () => program(variables);
    return vm.runInContext("run()", timed, { timeout: TIME_LIMIT_MS }) as unknown;
  };
}

const programFor = (expression: string): Program | undefined => cached(programs, expression, () => compile(expression));

/** What the condition asks of labels and annotations. One that cannot be evaluated asks nothing. */
export function metadataTestsOf({ expression }: MatchCondition): MetadataTest[] | undefined {
  if (!isKnown(expression) || !programFor(expression)) return [];
  return cached(testsByExpression, expression, () => metadataTests(celEnvironment().parse(expression).ast));
}

/** Evaluates the expression on variables that are known in full. Undefined if it cannot be evaluated. */
export function isConditionMet(expression: string, variables: Record<string, unknown>): boolean | undefined {
  try {
    const result = programFor(expression)?.(variables);
    return typeof result === "boolean" ? result : undefined;
  } catch {
    return undefined;
  }
}

/** What the API server would say, if the error is one that it would have too. */
function absentKey(error: unknown, expression: string): string | undefined {
  const { code, summary = "" } = error as { code?: string; summary?: string };
  if (code === "ERR_SCRIPT_EXECUTION_TIMEOUT") programs.set(expression, undefined);
  // These variables are not supplied here. In the API server, a term that reads one might decide in spite of the error.
  const complete = !/\b(?:authorizer|namespaceObject|params|variables)\b/.test(expression);
  return code === "no_such_key" && complete ? summary.replace(/^No/, "no") : undefined;
}

/**
 * Reading an undetermined field throws. CEL's `&&` and `||` absorb an error when the other side decides, which is just
 * the logic that unknowns need.
 */
export function evaluateCondition({ name, expression }: MatchCondition, request: Request): Truth | ConditionError {
  if (!isKnown(expression)) return expression;
  let unknownField: string | undefined;
  const variables = celVariables(request, expression, (field) => {
    unknownField ??= field;
    throw new RangeError(`${field} is unknown`);
  });
  try {
    const result = programFor(expression)?.(variables);
    if (typeof result === "boolean") return result;
  } catch (error) {
    const problem = absentKey(error, expression);
    if (unknownField) return new Unevaluated(`the match condition "${name}" depends on ${unknownField}`);
    if (problem !== undefined) return new ConditionError(name, problem);
  }
  return new Unevaluated(`the match condition "${name}" cannot be evaluated outside the API server`);
}
