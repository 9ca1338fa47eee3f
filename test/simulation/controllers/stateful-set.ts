import { isLive, isServing } from "../pods.ts";
import { availablePods, type Context, controlLoop, createPod, templateHash } from "./control-loop.ts";

const REVISION = "controller-revision-hash";

const ordinalOf = (pod: any) => Number(pod.metadata.name.split("-").at(-1));
const revisionOf = (pod: any) => pod.metadata.labels[REVISION];

export function runStatefulSets(context: Context) {
  const { store } = context;
  const templates = new Map<string, object>();

  controlLoop(store, "StatefulSet", "Pod", (set, again) => {
    const { replicas, template, podManagementPolicy, updateStrategy } = set.spec;
    const updateRevision = `${set.metadata.name}-${templateHash(template)}`;
    const currentRevision = set.status?.currentRevision ?? updateRevision;
    templates.set(updateRevision, template);
    const partition = updateStrategy.rollingUpdate?.partition ?? 0;
    const found = store.childrenOf(set);
    const byOrdinal = new Map(found.map((pod) => [ordinalOf(pod), pod]));
    const available = new Set(availablePods(store, set, found, again));

    // In order, a missing pod returns only once every lower one is available.
    for (let ordinal = 0; ordinal < replicas; ordinal++) {
      if (!byOrdinal.has(ordinal)) {
        const revision = ordinal < partition ? currentRevision : updateRevision;
        const name = `${set.metadata.name}-${ordinal}`;
        const labels = { [REVISION]: revision };
        if (!createPod(context, set, { name, labels, template: templates.get(revision) })) again(10_000);
      }
      if (podManagementPolicy === "OrderedReady" && !available.has(byOrdinal.get(ordinal))) break;
    }
    for (const pod of found) if (ordinalOf(pod) >= replicas) store.delete(pod);

    const isWhole = available.size >= replicas;
    const stale = found.filter((pod) => revisionOf(pod) !== updateRevision);
    const next = stale.sort((a, b) => ordinalOf(b) - ordinalOf(a))[0];
    if (isWhole && next && updateStrategy.type === "RollingUpdate" && ordinalOf(next) >= partition) store.delete(next);

    const pods = store.childrenOf(set);
    store.setStatus(set, {
      observedGeneration: set.metadata.generation,
      replicas: pods.length,
      readyReplicas: pods.filter(isServing).length,
      updatedReplicas: pods.filter((pod) => isLive(pod) && revisionOf(pod) === updateRevision).length,
      currentRevision: isWhole && stale.length === 0 ? updateRevision : currentRevision,
      updateRevision,
    });
  });
}
