import type * as pulumi from "@pulumi/pulumi";
import { pluginToken } from "../lifecycle/host/dynamic.ts";
import { isWrappedSecret, wrapSecret } from "../lifecycle/host/internals.ts";
import type { Kind } from "../lifecycle/host/lifecycle.ts";
import type { Properties, Provider } from "../lifecycle/host/provider-adapter.ts";
import { providerFor } from "../lifecycle/provider.ts";

/**
 * The lifecycle resources, as a plugin serves them. Pulumi hands a dynamic provider plain values and marks its results
 * secret again; a plugin gets secrets wrapped, and has to do both by itself.
 */
export const resourceMethods = {
  async check(urn, olds: Properties, news: Properties) {
    const { inputs = {}, failures } = await (await providerOf(urn)).check(reveal(olds), reveal(news));
    return { inputs: conceal(inputs, news), failures };
  },

  diff: async (id, urn, olds: Properties, news: Properties) =>
    (await providerOf(urn)).diff(id, reveal(olds), reveal(news)),

  async create(urn, news: Properties) {
    const { id, outs = {} } = await (await providerOf(urn)).create(reveal(news)).catch(concealFailure(news));
    return { id, outs: conceal(outs, news) };
  },

  async update(id, urn, olds: Properties, news: Properties) {
    const provider = await providerOf(urn);
    const { outs = {} } = await provider.update(id, reveal(olds), reveal(news)).catch(concealFailure(news));
    return { outs: conceal(outs, news) };
  },

  async read(id, urn, olds: Properties) {
    const { props = {} } = await (await providerOf(urn)).read(id, reveal(olds));
    return { id, props: conceal(props, olds) };
  },

  delete: async (id, urn, olds: Properties) => (await providerOf(urn)).delete(id, reveal(olds)),
} satisfies Partial<pulumi.provider.Provider>;

/** A URN is `stack::project::parent$type::name`, and only its name may hold `::`. */
function providerOf(urn: string): Promise<Provider> {
  const type = urn.split("::")[2]?.split("$").at(-1) ?? "";
  const kind = type.split(":").at(-1) as Kind;
  if (type !== pluginToken(kind)) throw new Error(`The kubearmor plugin has no resource of the type ${type}.`);
  return providerFor(kind);
}

function isObject(value: unknown): value is Properties {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function reveal<Value>(value: Value): Value {
  if (isWrappedSecret(value)) return reveal(value.value as Value);
  if (Array.isArray(value)) return value.map(reveal) as Value;
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, reveal(inner)])) as Value;
}

function holdsSecret(value: unknown): boolean {
  return (
    isWrappedSecret(value) || (typeof value === "object" && value !== null && Object.values(value).some(holdsSecret))
  );
}

/** Marks as secret each of `properties` that is, or holds, a secret under the same key in `source`. */
function conceal(properties: Properties, source: Properties): Properties {
  const concealed = Object.entries(properties).map(([key, value]): [string, unknown] => {
    const original = source[key];
    if (isObject(value) && isObject(original) && !isWrappedSecret(original)) return [key, conceal(value, original)];
    return [key, holdsSecret(original) ? wrapSecret(value) : value];
  });
  return Object.fromEntries(concealed);
}

/** A partial failure carries state too. */
function concealFailure(source: Properties): (error: Error & { properties?: Properties }) => never {
  return (error) => {
    if (error.properties) error.properties = conceal(error.properties, source);
    throw error;
  };
}
