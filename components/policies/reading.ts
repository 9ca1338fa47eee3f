/** What the policies of one update read of a cluster. They share each read, however many they are. */
import type * as pulumi from "@pulumi/pulumi";
import { rememberingCluster } from "../../sdk/cluster/remembering.ts";
import { sharingCluster } from "../../sdk/cluster/shared.ts";
import { cached } from "../../sdk/model/cached.ts";
import { coalesced } from "../../sdk/model/coalesced.ts";
import type { Cluster, Connection } from "../../sdk/model/cluster.ts";
import { messageOf } from "../../sdk/model/errors.ts";
import type { PolicyObject } from "../../sdk/model/security-policy/flatten.ts";
import { printableLines } from "../../sdk/model/wording.ts";
import type { ClusterSnapshot } from "../../sdk/policies/impact/snapshot.ts";
import { readSuspensions } from "../../sdk/kubearmor/suspensions.ts";
import { hasEngine } from "../lifecycle/host/internals.ts";
import { RENDER_ONLY } from "../lifecycle/host/lifecycle.ts";
import { knownValueOf, valueOf } from "../lifecycle/host/outputs.ts";
import { connectionOf } from "../support/connection.ts";
import { warn } from "../support/log.ts";
import { perUpdate } from "../support/per-update.ts";

async function readPolicies(cluster: Cluster): Promise<PolicyObject[]> {
  return (await import("../../sdk/policies/rollout/objects.ts")).readPolicies(cluster);
}

export class Reading {
  readonly connection: Connection;
  /** The cluster as this update first saw each part of it. */
  readonly cluster: Cluster;
  /** It is always fresh, since a trial may have taken hours. */
  readonly suspensionsNow = coalesced(() => sharingCluster(this.connection, readSuspensions));
  readonly #said = new Set<string>();
  #policies?: Promise<PolicyObject[]>;
  #snapshot?: Promise<ClusterSnapshot | undefined>;

  constructor(connection: Connection) {
    this.connection = connection;
    this.cluster = rememberingCluster(connection);
  }

  /** Empty where the cluster cannot be read, of which `snapshot` then warns. */
  policies(): Promise<PolicyObject[]> {
    return (this.#policies ??= readPolicies(this.cluster).catch(() => []));
  }

  snapshot(component: pulumi.Resource): Promise<ClusterSnapshot | undefined> {
    return (this.#snapshot ??= import("../../sdk/policies/impact/snapshot.ts")
      .then(({ readSnapshot }) => readSnapshot(this.cluster))
      .catch(async (error: unknown) => {
        const loss = "The impact of policies cannot be shown, nor their selectors checked.";
        await this.warnOnce(`${loss} ${messageOf(error)}`, component);
        return undefined;
      }));
  }

  /** For what holds of the whole cluster. */
  async warnOnce(message: string, component: pulumi.Resource): Promise<void> {
    if (this.#said.has(message)) return;
    this.#said.add(message);
    await warn(printableLines(message), component);
  }
}

const readings = perUpdate(() => new Map<string, Reading>());

/** Undefined where there is no cluster: when rendering YAML, under Pulumi's mocks, and in a preview that has yet to make it. */
export async function readingOf(component: pulumi.ComponentResource): Promise<Reading | undefined> {
  if (!hasEngine()) return undefined;
  // A component gets its URN only once its `dependsOn` is in place, and the cluster is to be read after that.
  const [target] = await Promise.all([knownValueOf(connectionOf(component)), valueOf(component.urn)]);
  if (target === undefined || target === RENDER_ONLY) return undefined;
  return cached(readings(), JSON.stringify(target), () => new Reading(target));
}
