import * as pulumi from "@pulumi/pulumi";
import { vi } from "vitest";
import { COMPONENTS } from "../../../components/plugin/components.ts";

const { isRpcSecret, unwrapRpcSecret } = pulumi.runtime;

export interface Mocked {
  /** The inputs of each resource as a provider would get them, by "type name". */
  resources: Map<string, any>;
  /** The component's outputs, but for those that are unknown. */
  outputs: Record<string, any>;
  secretOutputs: string[];
  logs: string[];
}

export const POLICY_FILE = `${import.meta.dirname}/../../../examples/policy-set/policies/web.yaml`;

export const UNKNOWN = pulumi.runtime.unknownValue;

/** What a resource that is still to be created gives in a preview. */
export const unknownOutput = (): pulumi.Output<any> => pulumi.output((pulumi as any).unknown).apply(() => "never");

/** Makes a component under the plainest mocks, and waits for all that it registers. */
export async function underMocks(name: string, args: () => unknown, preview = false, opts = () => ({})) {
  const result: Mocked = { resources: new Map(), outputs: {}, secretOutputs: [], logs: [] };
  await pulumi.runtime.setMocks(
    { newResource: ({ name, inputs }) => ({ id: name, state: inputs }), call: () => ({}) },
    "project",
    "stack",
    preview,
  );
  // Mocks are handed inputs whose secrets have been moved to the top, which would conceal an empty one.
  const monitor: any = pulumi.runtime.getMonitor();
  const register = monitor.registerResource.bind(monitor);
  monitor.registerResource = (request, done) => {
    result.resources.set(`${request.getType()} ${request.getName()}`, request.getObject().toJavaScript());
    return register(request, done);
  };
  const spies = (["log", "warn", "error"] as const).map((level) =>
    vi.spyOn(console, level).mockImplementation((line) => void result.logs.push(line)),
  );
  try {
    const { type, outputs } = COMPONENTS[name]!;
    const component = new type("it", args() as never, opts());
    for (const key of Object.keys(outputs)) {
      const output: pulumi.Output<unknown> = component[key];
      output.apply((value) => (result.outputs[key] = value));
      if (await pulumi.isSecret(output)) result.secretOutputs.push(key);
    }
    await pulumi.runtime.disconnect();
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
  return result;
}

/** A copy in which `replace` has had each secret's value. */
export function mapSecrets(value: any, replace: (inner: unknown) => unknown): any {
  if (isRpcSecret(value)) return replace(mapSecrets(unwrapRpcSecret(value), replace));
  if (Array.isArray(value)) return value.map((inner) => mapSecrets(inner, replace));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, mapSecrets(inner, replace)]));
}

export const revealed = (value: unknown): any => mapSecrets(value, (inner) => inner);
