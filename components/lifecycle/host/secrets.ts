/** Pulumi masks the secrets of a stack's config in what it prints, but no other. So our own messages hide the rest. */
import * as pulumi from "@pulumi/pulumi";
import { printable } from "../../../sdk/model/wording.ts";

const secretsByComponent = new WeakMap<pulumi.Resource, Set<string>>();

/** `secrets` may still grow, as the component's arguments resolve. */
export function keepSecrets(component: pulumi.Resource, secrets: Set<string>): void {
  secretsByComponent.set(component, secrets);
}

/** The texts among a component's arguments that are secret. */
export function secretsOf(component: pulumi.Resource | undefined): Set<string> | undefined {
  return component && secretsByComponent.get(component);
}

/** As in Pulumi's own filter. Hiding a shorter one would garble the text, and so give it away. */
const SHORTEST = 3;

const joins = (left = "", right = ""): boolean => /^[\p{L}\p{N}]{2}$/u.test(left + right);

/** Replaces each secret that is not just a part of a longer word. */
export function hide(text: string, secrets: Iterable<string> = []): string {
  // A message may have quoted it, or made it printable.
  const spellings = [...secrets].flatMap((secret) => [secret, printable(secret), JSON.stringify(secret).slice(1, -1)]);
  const longestFirst = [...new Set(spellings)].sort((a, b) => b.length - a.length);
  return longestFirst
    .filter(({ length }) => length >= SHORTEST)
    .reduce(
      (rest, secret) =>
        rest.replaceAll(secret, (found, at: number) =>
          joins(rest[at - 1], found[0]) || joins(found.at(-1), rest[at + found.length]) ? found : "[secret]",
        ),
      text,
    );
}

/** The same input, but a value that is absent is not secret: providers refuse that as a "malformed RPC secret". */
export function withoutEmptySecrets<Value>(input: Value): Value {
  if (pulumi.Output.isInstance(input)) {
    return pulumi.unsecret(input).apply((value) => (value === undefined || value === null ? value : input)) as Value;
  }
  if (Array.isArray(input)) return input.map(withoutEmptySecrets) as Value;
  if (!isPlainObject(input)) return input;
  return Object.fromEntries(Object.entries(input).map(([key, inner]) => [key, withoutEmptySecrets(inner)])) as Value;
}

/** Resolves when all of `inputs` has. Unlike `apply` it does so for an unknown too, and passes on no secrecy. */
export function settled(inputs: object): Promise<unknown> {
  return pulumi.isSecret(pulumi.output(inputs));
}

function isPlainObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
