import { RESOURCES, type Cluster, type ResourceType, type Query } from "../model/cluster.ts";
import { EXTRA_KINDS, readExtras, type ExtraKind } from "./extras.ts";
import { Fleet, type FleetKind, type FleetObjects } from "./fleet.ts";
import {
  slimHoldable,
  slimNode,
  slimObject,
  slimPod,
  slimReplicaSet,
  slimRollout,
  slimService,
  slimVolume,
} from "./slim.ts";

const SLIM: { [Kind in FleetKind]: (object: FleetObjects[Kind]) => FleetObjects[Kind] } = {
  Pod: slimPod,
  ReplicaSet: slimReplicaSet,
  Deployment: slimHoldable,
  StatefulSet: slimHoldable,
  DaemonSet: slimObject,
  ReplicationController: slimObject,
  PodDisruptionBudget: slimObject,
  PersistentVolumeClaim: slimObject,
  ResourceQuota: slimObject,
  Namespace: slimObject,
  Node: slimNode,
  PersistentVolume: slimVolume,
  Rollout: slimRollout,
  Service: slimService,
};

/** The kinds without which there is no plan. */
export const FLEET_KINDS = Object.keys(SLIM).filter(
  (kind): kind is Exclude<FleetKind, ExtraKind> => !EXTRA_KINDS.some((extra) => extra === kind),
);

type Queries = Partial<Record<(typeof FLEET_KINDS)[number], Query>>;

function readerInto(fleet: Fleet, cluster: Cluster) {
  return async <Kind extends FleetKind>(kind: Kind, type: ResourceType, query: Query = {}): Promise<void> => {
    for (const object of await cluster.list(type, query, SLIM[kind])) fleet.set(kind, object);
  };
}

/** A fleet of only these kinds, for a caller that needs less than a plan does, and may have fewer rights. */
export async function readKinds(cluster: Cluster, queries: Queries): Promise<Fleet> {
  const fleet = new Fleet();
  const read = readerInto(fleet, cluster);
  await Promise.all(
    FLEET_KINDS.filter((kind) => queries[kind]).map((kind) => read(kind, RESOURCES[kind], queries[kind])),
  );
  return fleet;
}

export async function readFleet(cluster: Cluster): Promise<Fleet> {
  const fleet = await readKinds(cluster, Object.fromEntries(FLEET_KINDS.map((kind) => [kind, {}])));
  await readExtras(cluster, fleet, readerInto(fleet, cluster));
  return fleet;
}

/** Keeps a fleet current until the functions that it adds to `cleanUp` are called. */
export async function watchFleet(
  cluster: Cluster,
  cleanUp: (() => void)[],
  fail: (error: Error) => void,
): Promise<Fleet> {
  const fleet = new Fleet();
  const watch = async <Kind extends FleetKind>(kind: Kind, type: ResourceType): Promise<void> => {
    const handler = {
      set: (object: FleetObjects[Kind]) => fleet.set(kind, SLIM[kind](object)),
      delete: (uid: string) => fleet.delete(kind, uid),
      fail,
    };
    cleanUp.push(await cluster.watch(type, {}, handler));
  };
  // Every watch that did start must be in `cleanUp` before a failure is passed on.
  const started = await Promise.allSettled(FLEET_KINDS.map((kind) => watch(kind, RESOURCES[kind])));
  const failed = started.find((result) => result.status === "rejected");
  if (failed) throw failed.reason;
  await readExtras(cluster, fleet, watch);
  return fleet;
}
