import * as pulumi from "@pulumi/pulumi";
import type { z } from "zod";
import { problemsOf, type Problem } from "../../sdk/model/errors.ts";
import { hide, keepSecrets, secretsOf } from "../lifecycle/host/secrets.ts";
import { SIGNATURES, type ComponentName, type Signature } from "../settings/signatures.ts";
import { mapPending, problemsSoFar } from "./pending.ts";
import { secretTexts } from "./secret-texts.ts";
import { argumentsError } from "./user-error.ts";

type Options = pulumi.ComponentResourceOptions;

const partOptions = new WeakSet<Options>();

/**
 * The options of a component that another makes. One secret makes all that is derived beside it secret too, so a part
 * hides what its whole was given as a secret, and not all that it is given itself.
 */
export function partOf(parent: pulumi.Resource, more: Options = {}): Options {
  const options = { ...more, parent };
  partOptions.add(options);
  return options;
}

/**
 * A component's arguments. Plain values are checked at once and each Output as it resolves, so a mistake fails even a
 * preview in which a value beside it is unknown. Make it before `super()`, and call `belongTo` after.
 */
export class Arguments<Args extends object> {
  /** As they were given, but an Output that is wrong fails, and so whatever is made from it is never registered. */
  readonly values: Args;
  readonly #subject: string;
  readonly #signature: Signature;
  readonly #secrets: Set<string>;
  /** Pulumi reports one error once, however many Outputs fail with it. */
  #failure?: Error;

  constructor(component: ComponentName, name: string, given: Args | undefined, opts?: Options) {
    this.#subject = `${component} "${name}"`;
    this.#signature = SIGNATURES[component];
    const args = given ?? {};
    const isPart = opts !== undefined && partOptions.has(opts);
    // A Controller's messages may quote what its Agent was given.
    const kin = isPart ? [opts.parent] : Object.values<pulumi.Resource>(args);
    this.#secrets = kin.map(secretsOf).find(Boolean) ?? new Set();
    this.#refuse(problemsSoFar(this.#signature, args));

    const resolved = new Map<object, unknown>();
    this.values = mapPending(args, (pending, path) => {
      const output = pulumi.output(pending);
      return output.apply(async (value) => {
        if (!isPart && (await pulumi.isSecret(output))) {
          for (const text of secretTexts(this.#signature.schema, value, path)) this.#secrets.add(text);
        }
        resolved.set(pending, value);
        const soFar = mapPending(args, (each) => (resolved.has(each) ? resolved.get(each) : each));
        this.#refuse(problemsSoFar(this.#signature, soFar));
        return value;
      });
    }) as Args;
  }

  /** From now on, the messages of `component` and its resources hide the arguments that are secret. */
  belongTo(component: pulumi.Resource): void {
    keepSecrets(component, this.#secrets);
  }

  /** The values with their defaults, once all are known. It is secret if any of them is. */
  parse<Schema extends z.ZodType>(schema: Schema, values: object = this.values): pulumi.Output<z.output<Schema>> {
    return pulumi.output(values).apply((known) => {
      const { data, error } = schema.safeParse(known);
      this.#refuse(problemsOf(error?.issues ?? []));
      return data as z.output<Schema>;
    });
  }

  #refuse(problems: Problem[]): void {
    if (problems.length === 0) return;
    const shown = problems.map(({ field, reason }) => ({ field, reason: hide(reason, this.#secrets) }));
    throw (this.#failure ??= argumentsError(this.#subject, shown));
  }
}

/** `value` waits for all the arguments, but is secret only if the one that it comes from is. */
export function secretOnlyIf<Value>(argument: unknown, value: pulumi.Output<Value>): pulumi.Output<Value> {
  return pulumi.output(argument as object).apply(() => pulumi.unsecret(value));
}
