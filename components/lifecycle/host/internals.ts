/**
 * What a program or a provider needs of Pulumi beyond its documented interface. Each use is checked as it is made, and
 * is held to the installed SDK and the real CLI by the tests named `internals`.
 */
import { createRequire } from "node:module";
import { promisify } from "node:util";
import * as pulumi from "@pulumi/pulumi";
import { messageOf } from "../../../sdk/model/errors.ts";

const WAY_OUT = "Upgrade pulumi-kubearmor, or go back to the release of Pulumi that worked.";

interface Inspectable<Value> {
  promise?(withUnknowns: true): Promise<Value>;
}

/**
 * An Output's value, also where `apply` would be skipped: `pulumi.unknown` stands for each part that a preview lacks,
 * but the result of a skipped `apply` is undefined. Secrecy and dependencies are lost, so the caller restores them.
 */
export function valueWithUnknowns<Value>(output: pulumi.OutputInstance<Value>): Promise<Value> {
  const inspectable = output as Inspectable<Value>;
  // An Output answers for any property that it lacks, with another Output.
  if (typeof inspectable.promise === "function") return inspectable.promise(true);
  const message = `This @pulumi/pulumi has no Output.promise, so a preview cannot tell what is unknown. ${WAY_OUT}`;
  throw Object.assign(new pulumi.RunError(message), { stack: "" });
}

/** A provider's settings are Outputs at run time, though its typings leave them out. Undefined if it has no such one. */
export function providerSetting(
  provider: pulumi.ProviderResource,
  key: string,
): pulumi.Output<string | undefined> | undefined {
  const setting: unknown = Reflect.get(provider, key);
  if (!pulumi.Output.isInstance<string | undefined>(setting)) return undefined;
  // A preview marks a setting that was left out as unknown. Only its raw value tells it from one that really is.
  return pulumi.runtime.isDryRun() ? provider.urn.apply(() => valueWithUnknowns(setting)) : setting;
}

/** Whether the Pulumi CLI runs this program. Under `pulumi.runtime.setMocks` it does not. */
export function hasEngine(): boolean {
  return pulumi.runtime.getEngine() !== undefined;
}

/** What the stack's state holds, by URN. The outputs hold secrets in the clear. */
export type StoredResources = Record<string, { type: string; outputs: object }>;

interface InvokeRequest {
  setTok(token: string): InvokeRequest;
  setArgs(args: object): InvokeRequest;
}

interface InvokeResponse {
  getReturn(): { toJavaScript(): { outputs: StoredResources } };
}

interface Monitor {
  invoke(request: InvokeRequest, done: (error: Error | null, response: InvokeResponse) => void): void;
}

const storedByMonitor = new WeakMap<Monitor, Promise<StoredResources>>();

/** The stack's state, read once in an update. It rejects if the engine cannot give it. */
export function storedResources(): Promise<StoredResources> {
  const monitor = pulumi.runtime.getMonitor() as unknown as Monitor;
  const stored = storedByMonitor.get(monitor) ?? readStack(monitor);
  storedByMonitor.set(monitor, stored);
  return stored;
}

/** Not by `pulumi.runtime.invoke`, which would look up each resource that an output refers to, and fail on the first. */
async function readStack(monitor: Monitor): Promise<StoredResources> {
  const load = createRequire(createRequire(import.meta.url).resolve("@pulumi/pulumi"));
  const { ResourceInvokeRequest } = load("./proto/resource_pb") as { ResourceInvokeRequest: new () => InvokeRequest };
  const { Struct } = load("google-protobuf/google/protobuf/struct_pb") as {
    Struct: { fromJavaScript(value: object): object };
  };
  const organization = givenOrganization();
  const stackName = [organization ?? SELF_MANAGED, pulumi.getProject(), pulumi.getStack()].join("/");
  const request = new ResourceInvokeRequest()
    .setTok("pulumi:pulumi:readStackResourceOutputs")
    .setArgs(Struct.fromJavaScript({ stackName }));
  const response = await promisify(monitor.invoke.bind(monitor))(request).catch((error: unknown) => {
    throw organization ? error : new Error(`${messageOf(error)}. ${NO_ORGANIZATION}`);
  });
  return response.getReturn().toJavaScript().outputs;
}

/** The one organization of a self-managed backend. With none, Pulumi Cloud would read the default organization's stack. */
const SELF_MANAGED = "organization";
const NO_ORGANIZATION =
  "This Pulumi does not tell a plugin the stack's organization. Upgrade the CLI to 3.233 or later.";

function givenOrganization(): string | undefined {
  try {
    return pulumi.getOrganization();
  } catch {
    return undefined;
  }
}

export interface EngineAddress {
  host: string;
  port: number;
}

/** Pulumi starts every provider with the address of its engine as the last argument. */
export function engineAddress(): EngineAddress | undefined {
  const [, host, port] = /^(127\.0\.0\.1):(\d+)$/.exec(process.argv.at(-1) ?? "") ?? [];
  return host ? { host, port: Number(port) } : undefined;
}

let warned = false;

/**
 * What `pulumi.log` takes to put a provider's message on the row of the resource `urn`. A provider's host is not
 * connected to the engine, so this connects it. Where it cannot, messages go to the console and belong to no resource:
 * that is no reason to fail an update.
 */
export function rowOf(urn: string): pulumi.Resource | undefined {
  const engine = engineAddress();
  if (engine && !pulumi.runtime.hasEngine()) {
    pulumi.runtime.resetOptions("", "", 0, `${engine.host}:${engine.port}`, "", false, "");
  }
  if (hasEngine()) return { urn: pulumi.output(urn) } as pulumi.Resource;
  if (!warned)
    console.error(`warning: pulumi-kubearmor cannot find Pulumi's engine, so it shows no progress. ${WAY_OUT}`);
  warned = true;
  return undefined;
}

/** Whether a value that reached a plugin is a wrapped secret. */
export function isWrappedSecret(value: unknown): value is { value: unknown } {
  return Boolean(pulumi.runtime.isRpcSecret(value));
}

/** A secret, as a plugin returns one. */
export function wrapSecret(value: unknown): object {
  return { [pulumi.runtime.specialSigKey]: pulumi.runtime.specialSecretSig, value };
}
