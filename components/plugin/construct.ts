import * as pulumi from "@pulumi/pulumi";
import { COMPONENTS } from "./components.ts";

/** Makes a component on behalf of a program in another language. */
export function construct(
  name: string,
  token: string,
  inputs: pulumi.Inputs,
  options: pulumi.ComponentResourceOptions,
): pulumi.provider.ConstructResult {
  const served = COMPONENTS[token.replace(/^kubearmor:index:/, "")];
  if (!served) throw new Error(`The kubearmor plugin has no component of the type ${token}.`);
  const component = listingOnce(() => new served.type(name, inputs as never, options));
  const outputs = Object.keys(served.outputs).map((key): [string, unknown] => [key, Reflect.get(component, key)]);
  return { urn: component.urn, state: Object.fromEntries(outputs) };
}

/** Pulumi lists the wrong arguments that a plugin reports, so the message need not. */
function listingOnce<Result>(make: () => Result): Result {
  try {
    return make();
  } catch (error) {
    if (!pulumi.InputPropertiesError.isInstance(error)) throw error;
    throw new pulumi.InputPropertiesError({ message: error.message.replace(/:\n.*/s, ""), errors: error.errors });
  }
}
