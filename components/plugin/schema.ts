import { z } from "zod";
import { COMPONENTS } from "./components.ts";
import { TypeTable } from "./schema-types.ts";

/** The Pulumi package schema, from which each language's SDK is generated. */
export function packageSchema(version: string): object {
  const table = new TypeTable();
  const resources = Object.entries(COMPONENTS).map(([name, { description, args, outputs }]): [string, object] => {
    const { properties: inputProperties, required: requiredInputs } = table.fieldsOf(args, name);
    const { properties, required } = table.fieldsOf(z.strictObject(outputs), name);
    return [
      `kubearmor:index:${name}`,
      { isComponent: true, description, inputProperties, requiredInputs, properties, required },
    ];
  });
  return {
    name: "kubearmor",
    displayName: "KubeArmor",
    version,
    description: "Install KubeArmor and confine a running fleet in stages, without an outage.",
    license: "Apache-2.0",
    language: {
      go: { respectSchemaVersion: true, importBasePath: "example.com/pulumi-kubearmor/sdk/go/kubearmor" },
      python: { respectSchemaVersion: true },
    },
    resources: Object.fromEntries(resources),
    types: table.types,
  };
}
