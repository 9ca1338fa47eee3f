import * as pulumi from "@pulumi/pulumi";
import { RESOURCES, type Cluster, type Connection } from "../../sdk/model/cluster.ts";
import { messageOf } from "../../sdk/model/errors.ts";
import type { Node } from "../../sdk/model/kubernetes.ts";
import { printable } from "../../sdk/model/wording.ts";
import { hasEngine } from "../lifecycle/host/internals.ts";
import { RENDER_ONLY, type Target } from "../lifecycle/host/lifecycle.ts";
import { valueOf } from "../lifecycle/host/outputs.ts";
import { warn } from "./log.ts";
import { userError } from "./user-error.ts";

/** Resolves once these resources are in place, and makes whatever uses it depend on them. It is known in a preview. */
export function after<Value>(resources: pulumi.Resource[], value: pulumi.Output<Value>): pulumi.Output<Value> {
  return pulumi.all(resources.map(({ urn }) => urn)).apply(() => value);
}

/**
 * Reads the cluster from within the program, so that a preview shows what follows from it and no state goes stale. It
 * gives undefined where there is no cluster: when rendering YAML, under Pulumi's mocks, and in a preview that cannot
 * reach one, since the update may yet create it.
 */
export function survey<Result>(
  component: pulumi.Resource,
  connection: pulumi.Output<Target>,
  subject: string,
  read: (connection: Connection) => Promise<Result>,
): pulumi.Output<Result | undefined> {
  // A component gets its URN only once its `dependsOn` is in place, and the cluster is to be read after that.
  const registered = valueOf(component.urn);
  // Only the connection is secret, not what is read through it.
  return pulumi.unsecret(connection).apply(async (target) => {
    if (target === RENDER_ONLY || !hasEngine()) return undefined;
    await registered;
    try {
      return await read(target);
    } catch (error) {
      const message = `Cannot read ${subject}: ${printable(messageOf(error))}`;
      if (!pulumi.runtime.isDryRun()) throw userError(message, component);
      await warn(`${message}\nThe update will try again, and may differ from this preview.`, component);
      return undefined;
    }
  });
}

/**
 * The same `read`, for a survey that waits for other resources. A preview changes nothing, so there it begins at once,
 * while Pulumi starts its providers. Only that survey tells of a failure.
 */
export function begunEarly<Result>(
  component: pulumi.Resource,
  connection: pulumi.Output<Target>,
  read: (connection: Connection) => Promise<Result>,
): (connection: Connection) => Promise<Result> {
  let reading: Promise<Result> | undefined;
  const readOnce = (target: Connection): Promise<Result> => (reading ??= read(target));
  if (pulumi.runtime.isDryRun()) survey(component, connection, "", (target) => readOnce(target).catch(() => undefined));
  return readOnce;
}

export function listNodes(cluster: Cluster): Promise<Node[]> {
  return cluster.list<Node>(RESOURCES.Node, {}, ({ metadata: { name, uid, labels, annotations }, spec, status }) => ({
    metadata: { name, uid, labels, annotations },
    spec: { taints: spec?.taints },
    status: { nodeInfo: status?.nodeInfo },
  }));
}
