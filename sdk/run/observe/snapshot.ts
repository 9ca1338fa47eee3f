import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { Fleet, type FleetKind, type FleetObjects } from "../../plan/fleet.ts";
import { slimHoldable, slimNode, slimObject, slimPod, slimReplicaSet } from "../../plan/slim.ts";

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
};

export const FLEET_KINDS = Object.keys(SLIM) as FleetKind[];

export async function readFleet(cluster: Cluster): Promise<Fleet> {
  const fleet = new Fleet();
  const read = async <Kind extends FleetKind>(kind: Kind): Promise<void> => {
    for (const object of await cluster.list(RESOURCES[kind], {}, SLIM[kind])) fleet.set(kind, object);
  };
  await Promise.all(FLEET_KINDS.map(read));
  return fleet;
}

/** Keeps a fleet current until the functions that it adds to `cleanUp` are called. */
export async function watchFleet(
  cluster: Cluster,
  cleanUp: (() => void)[],
  fail: (error: Error) => void,
): Promise<Fleet> {
  const fleet = new Fleet();
  const watch = async <Kind extends FleetKind>(kind: Kind): Promise<void> => {
    const stop = await cluster.watch<FleetObjects[Kind]>(
      RESOURCES[kind],
      {},
      {
        set: (object) => fleet.set(kind, SLIM[kind](object)),
        delete: (uid) => fleet.delete(kind, uid),
        fail,
      },
    );
    cleanUp.push(stop);
  };
  // Every watch that did start must be in `cleanUp` before a failure is passed on.
  const failed = (await Promise.allSettled(FLEET_KINDS.map(watch))).find((result) => result.status === "rejected");
  if (failed) throw failed.reason;
  return fleet;
}
