/** A program may leave a policy's name to Pulumi and its namespace to the provider. A rollout comes first, and needs both. */
import * as pulumi from "@pulumi/pulumi";
import { digest } from "../../sdk/model/digest.ts";
import type { PolicyKind } from "../../sdk/model/installation.ts";
import type { PolicyObject } from "../../sdk/model/security-policy/flatten.ts";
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
export async function derivedName(
  component: pulumi.Resource,
  kind: PolicyKind,
  name: string,
): Promise<string | undefined> {
  const [state, urn] = await Promise.all([stateOf(component), urnOf(TOKEN_PREFIX + kind, name, component)]);
  return state[urn] && refOf(state[urn])?.metadata.name;
}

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
