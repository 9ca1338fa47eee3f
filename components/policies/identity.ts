/** A program may leave a policy's name to Pulumi and its namespace to the provider. A rollout comes first, and needs both. */
import * as pulumi from "@pulumi/pulumi";
import { policyName } from "../../sdk/kubearmor/suspensions.ts";
import { digest } from "../../sdk/model/digest.ts";
import { POLICY_KINDS, type PolicyKind } from "../../sdk/model/installation.ts";
import type { Labels } from "../../sdk/model/kubernetes.ts";
import { type PolicyObject, policyType } from "../../sdk/model/security-policy/flatten.ts";
import { messageOf } from "../../sdk/model/errors.ts";
import type { PolicyRef } from "../../sdk/policies/rollout/request.ts";
import { hasEngine, type StoredResources, storedResources } from "../lifecycle/host/internals.ts";
import { knownValueOf, urnOf, valueOf } from "../lifecycle/host/outputs.ts";
import { kubernetesSetting } from "../support/connection.ts";
import { userError } from "../support/user-error.ts";
import { POLICY_API_VERSION } from "./args.ts";
import { readingOf } from "./reading.ts";

const TOKEN_PREFIX = `kubernetes:${POLICY_API_VERSION}:`;

/** It is the same in every update, and no other stack's policy has it. */
export async function standInName(component: pulumi.Resource, name: string): Promise<string> {
  const words = name.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  return [...words, digest(await valueOf(component.urn)).slice(0, 8)].join("-");
}

/** As the Kubernetes provider chooses it. */
export async function defaultNamespace(component: pulumi.ComponentResource): Promise<string> {
  const [setting, reading, { findTarget }, { thisHost }] = await Promise.all([
    knownValueOf(pulumi.output(kubernetesSetting(component, "namespace"))),
    readingOf(component),
    import("../../sdk/cluster/kubeconfig.ts"),
    import("../../sdk/cluster/host.ts"),
  ]);
  try {
    return setting || (reading && findTarget(reading.connection, thisHost()).namespace) || "default";
  } catch {
    // Whatever reads the cluster next says what is wrong with the kubeconfig.
    return "default";
  }
}

function stateOf(component: pulumi.Resource): Promise<StoredResources> {
  if (!hasEngine()) return Promise.resolve({});
  return storedResources().catch((error: unknown) => {
    throw userError(`Cannot read which policies the stack has: ${messageOf(error)}`, component);
  });
}

function refOf({ type, outputs }: StoredResources[string]): PolicyRef | undefined {
  const { metadata } = outputs as Partial<PolicyObject>;
  if (!type.startsWith(TOKEN_PREFIX) || !metadata) return undefined;
  const { name, namespace } = metadata;
  return { kind: type.slice(TOKEN_PREFIX.length) as PolicyKind, metadata: { name, ...(namespace && { namespace }) } };
}

/** The name that Pulumi derived in an earlier update for the component's child `name`. */
async function derivedName(component: pulumi.Resource, kind: PolicyKind, name: string): Promise<string | undefined> {
  const [state, urn] = await Promise.all([stateOf(component), urnOf(TOKEN_PREFIX + kind, name, component)]);
  return state[urn] && refOf(state[urn])?.metadata.name;
}

/** The name that it had, if the child was deleted and is suspended. Under a new one it would block again. */
async function suspendedName(
  component: pulumi.ComponentResource,
  kind: PolicyKind,
  name: string,
  given?: string,
): Promise<string | undefined> {
  const reading = await readingOf(component);
  // Whatever reads the suspensions next says why they cannot be read.
  const suspensions = (await reading?.suspensionsNow().catch(() => undefined)) ?? [];
  if (!reading || suspensions.length === 0) return undefined;
  const isNamespaced = POLICY_KINDS[kind].scope === "Namespaced";
  const namespace = isNamespaced ? (given ?? (await defaultNamespace(component))) : undefined;
  const prefix = policyName({ namespace, name: `${name}-` });
  for (const { policy } of suspensions) {
    const suffix = policy.startsWith(prefix) ? policy.slice(prefix.length) : "";
    const ref = { namespace, name: `${name}-${suffix}` };
    // One that exists is another stack's.
    if (/^[0-9a-f]{7,8}$/.test(suffix) && !(await reading.cluster.get(policyType(kind), ref))) return ref.name;
  }
  return undefined;
}

/** For a child with no name of its own: the name that it has had, and whether it must be asked for. */
export async function earlierName(
  component: pulumi.ComponentResource,
  kind: PolicyKind,
  name: string,
  namespace?: string,
): Promise<{ name?: string; isLost?: boolean }> {
  const derived = await derivedName(component, kind, name);
  if (derived) return { name: derived };
  const lost = await suspendedName(component, kind, name, namespace);
  return { name: lost, isLost: lost !== undefined };
}

/** With this annotation, the Kubernetes provider keeps the name in later updates that give none. */
export const asDerived = <Metadata extends { annotations?: Labels }>(metadata: Metadata, name?: string): Metadata => ({
  ...metadata,
  name,
  annotations: { ...metadata.annotations, "pulumi.com/autonamed": "true" },
});

/** The policies that earlier updates made as children of the component, which names each by `childName`. */
export async function storedChildren(
  component: pulumi.Resource,
  childName: (policy: PolicyRef) => string,
): Promise<PolicyRef[]> {
  const children = Object.entries(await stateOf(component)).map(async ([urn, resource]) => {
    const ref = refOf(resource);
    return ref && urn === (await urnOf(resource.type, childName(ref), component)) ? [ref] : [];
  });
  return (await Promise.all(children)).flat();
}
