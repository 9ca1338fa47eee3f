// The source of components/types, from the zod schemas. test/unit/package/interfaces.test.ts holds the files to it.
import { format } from "prettier";
import { securityPolicyArgs } from "../../components/policies/args.ts";
import { agentRef } from "../../components/settings/agent.ts";
import { controllerRef } from "../../components/settings/controller.ts";
import { SIGNATURES, type Signature } from "../../components/settings/signatures.ts";
import { InterfaceTable, type Root } from "./table.ts";

const HEADER = "// Written from the zod schemas by `npm run update:api`. Change those, and run it.";

// An Output has a property for each of its value's, so it would otherwise pass for the object itself.
const NOT_AN_OUTPUT = `/** An object that decides which resources exist, and so cannot itself be an Output. */
export interface NotAnOutput {
  /** Not an argument. It makes the compiler refuse an Output here. */
  apply?: never;
}`;

/** `Controller` and `Webhook` take the component before them, or its `ref`. A schema can describe only the `ref`. */
const PARTS: Record<string, Root["fields"]> = {
  Controller: { agent: "Agent | Input<AgentRef>" },
  Webhook: { controller: "Controller | Input<ControllerRef>" },
};

function plainAt({ plain }: Signature): Root["isPlain"] {
  return (path) => plain.some((field) => `${field.replaceAll("*", "0")}.`.startsWith(path));
}

function addPolicies(table: InterfaceTable): void {
  const kinds = securityPolicyArgs.options.map((schema) => {
    const kind = [...schema.shape.kind._zod.values!].find(Boolean);
    return { schema, name: `${kind}Args`, description: `The arguments of a \`SecurityPolicy\` that is a ${kind}.` };
  });
  const members = kinds.map(({ name }) => name);
  table.addUnion("SecurityPolicyArgs", "The arguments of `SecurityPolicy`, which depend on its `kind`.", members);
  for (const { schema, ...root } of kinds) {
    table.add(schema, { ...root, io: "input", isPlain: plainAt(SIGNATURES.SecurityPolicy) });
  }
}

const formatted = (...parts: string[]): Promise<string> =>
  format([HEADER, ...parts].join("\n\n"), { parser: "typescript", printWidth: 120 });

export function inputsSource(): Promise<string> {
  const table = new InterfaceTable();
  for (const [name, signature] of Object.entries(SIGNATURES)) {
    const root = { name: `${name}Args`, description: `The arguments of \`${name}\`.`, fields: PARTS[name] };
    if (name === "SecurityPolicy") addPolicies(table);
    else table.add(signature.schema, { ...root, io: "input", isPlain: plainAt(signature) });
  }
  const imports = `import type { Input } from "@pulumi/pulumi";
    import type { Agent } from "../agent.ts";
    import type { Controller } from "../controller.ts";
    import type { AgentRef, ControllerRef } from "./outputs.ts";`;
  return formatted(imports, table.source, NOT_AN_OUTPUT);
}

export function outputsSource(): Promise<string> {
  const table = new InterfaceTable();
  const output = { io: "output", isPlain: () => true } as const;
  table.add(agentRef, { ...output, name: "AgentRef", description: "What `Agent` hands to `Controller`." });
  table.add(controllerRef, { ...output, name: "ControllerRef", description: "What `Controller` hands to `Webhook`." });
  return formatted(table.source);
}
