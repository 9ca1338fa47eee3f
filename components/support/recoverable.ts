/** Lets an update go on after one that was killed while creating an object: see sdk/kubearmor/install/unrecorded.ts. */
import * as pulumi from "@pulumi/pulumi";
import { sharingCluster } from "../../sdk/cluster/shared.ts";
import {
  findMarked,
  removeUnrecorded,
  restoreUnlessCreated,
  RESOURCE_ANNOTATION,
  typeOf,
} from "../../sdk/kubearmor/install/unrecorded.ts";
import type { Cluster, ResourceType } from "../../sdk/model/cluster.ts";
import { messageOf } from "../../sdk/model/errors.ts";
import { MANAGED_BY, PART_OF, POLICY_GROUP } from "../../sdk/model/installation.ts";
import type { KubeObject } from "../../sdk/model/kubernetes.ts";
import { dynamicToken, pluginToken, registered } from "../lifecycle/host/dynamic.ts";
import { hasEngine, storedResources, valueWithUnknowns, type StoredResources } from "../lifecycle/host/internals.ts";
import { RENDER_ONLY, type Target } from "../lifecycle/host/lifecycle.ts";
import { urnOf, valueOf } from "../lifecycle/host/outputs.ts";
import { settled } from "../lifecycle/host/secrets.ts";
import { digest } from "../objects/controller.ts";
import { connectionOf } from "./connection.ts";
import { warn } from "./log.ts";

type Options = pulumi.ComponentResourceOptions;
type Metadata = Partial<KubeObject["metadata"]>;

/** The token of a whole object. A patch applies over what exists, in every version of the provider. */
const OBJECT_TOKEN = /^kubernetes:(?:core\/)?(?<apiVersion>[^:]+):(?<kind>\w+)(?<!Patch)$/;

const INSTALLATION_TOKENS = [dynamicToken("Installation"), pluginToken("Installation")];

/** The options for a component's `super()`. */
export function recoverable(opts: Options | undefined): Options | undefined {
  if (!hasEngine()) return opts;
  // The state is read before the component is registered, so that it holds only what earlier updates stored.
  const stored = pulumi.runtime.isDryRun() ? undefined : storedResources().catch(() => ({}));
  let component: pulumi.ComponentResource | undefined;

  const transformation: pulumi.ResourceTransformation = (child) => {
    // Pulumi calls this for the component first, and then for each descendant.
    component ??= child.resource as pulumi.ComponentResource;
    const { apiVersion, kind } = OBJECT_TOKEN.exec(child.type)?.groups ?? {};
    if (child.opts.parent !== component || !apiVersion || !kind || !child.props.metadata) return undefined;
    const object = { ...child, component, objectType: typeOf(apiVersion, kind) };
    const urn = urnOf(child.type, child.name, component);
    const metadata = pulumi.output(child.props.metadata as pulumi.Input<Metadata>).apply(async (given) => {
      // The program may have put objects of its own under the component.
      if (given.labels?.[MANAGED_BY.key] !== MANAGED_BY.value && !apiVersion.startsWith(POLICY_GROUP)) return given;
      if (stored) await freeName(object, { ...given, urn: await urn }, await stored);
      return { ...given, annotations: { ...given.annotations, [RESOURCE_ANNOTATION]: digest(await urn) } };
    });
    return { props: { ...child.props, metadata }, opts: child.opts };
  };
  return { ...opts, transformations: [...(opts?.transformations ?? []), transformation] };
}

interface ChildObject extends pulumi.ResourceTransformationArgs {
  component: pulumi.ComponentResource;
  objectType: ResourceType;
}

/** Removes the object only if this very resource made it, and Pulumi's state shows that it is about to be made again. */
async function freeName(
  child: ChildObject,
  wanted: Metadata & { urn: string },
  stored: StoredResources,
): Promise<void> {
  const { component, objectType: type } = child;
  const { urn, namespace, name, labels } = wanted;
  // Pulumi derives a new name at each try, so only a given name can be taken. It is the name that is looked for in
  // the state, and not just the resource, since a name with a digest in it can change.
  if (!name || mentions(stored[urn], name)) return;
  // Pulumi stores a component before it creates any child, so without that no update was killed while creating this.
  if (!((await valueOf(component.urn)) in stored)) return;
  // A stack that has lost its whole state finds its own marks on a running install, of which nothing may be deleted.
  const resources = Object.values(stored);
  if (labels?.[PART_OF.key] === PART_OF.value && !resources.some((each) => INSTALLATION_TOKENS.includes(each.type)))
    return;

  // Wait until Pulumi is ready to create the object, so that it is missing for as short a time as possible.
  await Promise.all([settled(child.props), registered(child.opts.dependsOn)]);
  const target = (await valueWithUnknowns(connectionOf(component))) as Target | undefined;
  if (!target || target === RENDER_ONLY || pulumi.containsUnknowns(target)) return;
  // If the cluster cannot be read, the provider will say so, or find the name free.
  const found = await sharingCluster(target, (cluster) =>
    findMarked(cluster, type, { namespace, name }, digest(urn)),
  ).catch(() => undefined);
  // After a rename, the state holds the same object under another URN.
  if (!found || resources.some((each) => each.type === child.type && mentions(each, found.metadata.uid))) return;

  const subject = `${type.kind} ${name}, which an interrupted update left out of the state,`;
  const attempt = (action: string, act: (cluster: Cluster) => Promise<void>): Promise<void> =>
    sharingCluster(target, act).catch((error: unknown) =>
      warn(`${subject} could not be ${action}: ${messageOf(error)}`, component),
    );
  await warn(`${subject} is deleted so that it can be created again.`, component);
  await attempt("deleted", (cluster) => removeUnrecorded(cluster, type, found));
  // A program is not told that Pulumi will skip a resource, as under --target or in a refresh.
  child.resource.urn.apply(() => attempt("put back", (cluster) => restoreUnlessCreated(cluster, type, found)));
}

function mentions(resource: StoredResources[string] | undefined, text: string): boolean {
  return JSON.stringify(resource?.outputs ?? {}).includes(JSON.stringify(text));
}
