/** Lets an update go on after one that was killed while creating an object: see sdk/install/unrecorded.ts. */
import * as pulumi from "@pulumi/pulumi";
import { sharingCluster } from "../../sdk/cluster/shared.ts";
import { findMarked, removeUnrecorded, RESOURCE_ANNOTATION, typeOf } from "../../sdk/install/unrecorded.ts";
import type { ResourceType } from "../../sdk/model/cluster.ts";
import { MANAGED_BY, PART_OF, POLICY_GROUP } from "../../sdk/model/installation.ts";
import type { KubeObject } from "../../sdk/model/kubernetes.ts";
import { dynamicToken, pluginToken, registered } from "../lifecycle/host/dynamic.ts";
import { hasEngine, storedResources } from "../lifecycle/host/internals.ts";
import { RENDER_ONLY } from "../lifecycle/host/lifecycle.ts";
import { digest } from "../objects/controller.ts";
import { connectionOf } from "./connection.ts";

type Options = pulumi.ComponentResourceOptions;
type Metadata = Partial<KubeObject["metadata"]>;

/** The token of a whole object. A patch applies over what exists, in every version of the provider. */
const OBJECT_TOKEN = /^kubernetes:(?:core\/)?(?<apiVersion>[^:]+):(?<kind>\w+)(?<!Patch)$/;

const INSTALLATION_TOKENS = [dynamicToken("Installation"), pluginToken("Installation")];

/** The options for a component's `super()`. */
export function recoverable(opts: Options | undefined): Options | undefined {
  if (!hasEngine()) return opts;
  let component: pulumi.ComponentResource | undefined;

  const transformation: pulumi.ResourceTransformation = (child) => {
    // Pulumi calls this for the component first, and then for each descendant.
    component ??= child.resource as pulumi.ComponentResource;
    const { apiVersion, kind } = OBJECT_TOKEN.exec(child.type)?.groups ?? {};
    if (child.opts.parent !== component || !apiVersion || !kind || !child.props.metadata) return undefined;
    const object = { component, token: child.type, type: typeOf(apiVersion, kind), dependsOn: child.opts.dependsOn };
    const urn = urnOf(child.type, child.name, component);
    const metadata = pulumi.output(child.props.metadata as pulumi.Input<Metadata>).apply(async (given) => {
      // The program may have put objects of its own under the component.
      if (given.labels?.[MANAGED_BY.key] !== MANAGED_BY.value && !apiVersion.startsWith(POLICY_GROUP)) return given;
      // A fault is left for the provider to meet: the object is almost always absent, and otherwise it says so.
      if (!pulumi.runtime.isDryRun()) await freeName(object, await urn, given).catch(() => undefined);
      return { ...given, annotations: { ...given.annotations, [RESOURCE_ANNOTATION]: digest(await urn) } };
    });
    return { props: { ...child.props, metadata }, opts: child.opts };
  };
  return { ...opts, transformations: [...(opts?.transformations ?? []), transformation] };
}

/** As an Output, it would make the object depend on its parent, and so on its siblings. */
export function urnOf(token: string, name: string, parent: pulumi.Resource): Promise<string> {
  return valueOf(pulumi.createUrn(name, token, parent));
}

interface ChildObject {
  component: pulumi.ComponentResource;
  token: string;
  type: ResourceType;
  dependsOn: Options["dependsOn"];
}

/** Removes the object only if this very resource made it, and Pulumi's state shows that it is about to be made again. */
async function freeName(
  { component, token, type, dependsOn }: ChildObject,
  urn: string,
  { namespace, name, labels }: Metadata,
): Promise<void> {
  // A name that Pulumi derives is new at each try.
  if (!name) return;
  const stored = await storedResources();
  // An update that began to create the object had stored its component.
  if (urn in stored || !((await valueOf(component.urn)) in stored)) return;
  // A stack that has lost its whole state finds its marks on a running install, which it will be refused.
  const hasClaim = Object.values(stored).some((each) => INSTALLATION_TOKENS.includes(each.type));
  if (labels?.[PART_OF.key] === PART_OF.value && !hasClaim) return;
  // The object is gone for as short a time as can be.
  await registered(dependsOn);
  const target = await valueOf(connectionOf(component));
  if (target === RENDER_ONLY) return;
  await sharingCluster(target, async (cluster) => {
    const found = await findMarked(cluster, type, { namespace, name }, digest(urn));
    // After a rename, the state holds it under another URN.
    const holds = (uid: string): boolean =>
      Object.values(stored).some((each) => each.type === token && JSON.stringify(each.outputs).includes(uid));
    if (found && !holds(found.metadata.uid)) await removeUnrecorded(cluster, type, found);
  });
}

function valueOf<Value>(output: pulumi.OutputInstance<Value>): Promise<Value> {
  return new Promise((resolve) => output.apply(resolve));
}
