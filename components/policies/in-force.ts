/**
 * Holds the update until policies are enforced. It runs in the program and not as a resource, so that all policies share
 * one reading of the cluster, nothing is stored, and `destroy` has nothing to wait for.
 */
import { setTimeout as sleep } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import { sharingCluster } from "../../sdk/cluster/shared.ts";
import { cached } from "../../sdk/model/cached.ts";
import { systemClock } from "../../sdk/model/clock.ts";
import type { Cluster, Connection } from "../../sdk/model/cluster.ts";
import { SECOND } from "../../sdk/model/duration.ts";
import { messageOf } from "../../sdk/model/errors.ts";
import { printable } from "../../sdk/model/wording.ts";
import type { Confirmation, PolicyRef } from "../../sdk/policies/in-force/confirm.ts";
import type { SharedReading } from "../../sdk/policies/in-force/shared-reading.ts";
import { lifecycleResource } from "../lifecycle/host/dynamic.ts";
import { connectionOf } from "../support/connection.ts";
import * as log from "../support/log.ts";
import { perUpdate } from "../support/per-update.ts";
import { after, survey } from "../support/survey.ts";

/** How long a reading of pods is kept for a policy that Pulumi has yet to write. */
const LINGER = SECOND;

const readings = new WeakMap<Cluster, SharedReading>();
/** What has been said of each cluster. */
const said = perUpdate(() => new Map<string, Set<string>>());
/** The components that have yet to confirm their policies. */
const unconfirmed = perUpdate(() => ({ count: 0, none: new AbortController() }));

/** Counts a component as unconfirmed, until the function that this returns is called. */
function awaitConfirmation(): () => void {
  const components = unconfirmed();
  if (components.count++ === 0) components.none = new AbortController();
  return () => {
    if (--components.count === 0) components.none.abort();
  };
}

async function confirm(connection: Connection, policies: PolicyRef[]): Promise<Confirmation[]> {
  const [{ confirmInForce }, { SharedReading }] = await Promise.all([
    import("../../sdk/policies/in-force/confirm.ts"),
    import("../../sdk/policies/in-force/shared-reading.ts"),
  ]);
  return sharingCluster(connection, async (cluster) => {
    const reading = cached(readings, cluster, () => new SharedReading(cluster, systemClock));
    const confirmations = await Promise.all(policies.map((policy) => confirmInForce(reading, policy)));
    // The open reading keeps the program from ending, so it goes with the last component that could use it.
    const linger = (): Promise<void> => sleep(LINGER, undefined, { signal: unconfirmed().none.signal });
    if (reading.hasReadPods) sharingCluster(connection, linger).catch(() => undefined);
    return confirmations;
  });
}

/** Resolves with the refusals. */
async function report(component: pulumi.Resource, connection: Connection, policies: PolicyRef[]): Promise<string[]> {
  if (policies.length === 0) return [];
  // The Kubernetes provider may reach a cluster by a kubeconfig that cannot be used here.
  const confirmations = await confirm(connection, policies).catch((error: unknown): Confirmation[] => [
    { warnings: [`It cannot be seen whether policies are enforced. ${messageOf(error)}`] },
  ]);
  const earlier = cached(said(), JSON.stringify(connection), () => new Set());
  const say = async (level: "info" | "warn", message?: string): Promise<void> => {
    if (message === undefined || earlier.has(message)) return;
    earlier.add(message);
    await log[level](printable(message), component);
  };
  for (const { warnings = [], note } of confirmations) {
    for (const warning of warnings) await say("warn", warning);
    await say("info", note);
  }
  return confirmations.flatMap(({ refusal }) => refusal ?? []);
}

/**
 * `value`, once the policies are enforced as `after` has left them. The update fails if a node refuses one. Host and
 * network policies have no receipts.
 */
export function onceInForce<Value>(
  component: pulumi.ComponentResource,
  name: string,
  { policies, after: last }: { policies: pulumi.OutputInstance<PolicyRef[]>; after: pulumi.Resource[] },
  value: pulumi.Output<Value>,
): pulumi.Output<Value> {
  if (pulumi.runtime.isDryRun()) return after(last, value);
  const confirmed = awaitConfirmation();
  return after(last, pulumi.output(policies))
    .apply((known) => known.filter(({ kind }) => kind === "KubeArmorPolicy" || kind === "KubeArmorClusterPolicy"))
    .apply((known) => survey(component, connectionOf(component), "the receipts", (to) => report(component, to, known)))
    .apply<Value>((refusals) => {
      confirmed();
      if (!refusals?.length) return value;
      const inputs = { message: refusals.join("\n") };
      return after([lifecycleResource("Refusal", name, inputs, { parent: component, outputs: [] })], value);
    });
}
