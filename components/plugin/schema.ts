import { z } from "zod";
import { parseInput } from "../../sdk/model/errors.ts";
import { COMPONENTS } from "./components.ts";
import { TypeTable } from "./schema-types.ts";

const GO_IMPORT_PATH = "PULUMI_KUBEARMOR_GO_IMPORT_PATH";

/** Pulumi's generator takes the last element for the package, and the rest for the module. */
const goImportPath = z
  .string()
  .regex(
    /^[a-z0-9][a-z0-9.-]*(\/\w([\w.~-]*\w)?)*\/kubearmor$/,
    'expected a Go module\'s path followed by /kubearmor, such as "example.com/platform/sdks/kubearmor"',
  )
  .default("example.com/pulumi-kubearmor/sdk/go/kubearmor");

/** The Pulumi package schema, from which each language's SDK is generated. */
export function packageSchema(version: string, env: NodeJS.ProcessEnv = process.env): object {
  const importBasePath = parseInput(goImportPath, env[GO_IMPORT_PATH] || undefined, GO_IMPORT_PATH);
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
      go: { respectSchemaVersion: true, importBasePath },
      python: { respectSchemaVersion: true },
    },
    resources: Object.fromEntries(resources),
    types: table.types,
  };
}
