import { isLive, isServing, scaled } from "../pods.ts";
import type { Store } from "../store.ts";
import { availablePods, type Context, controlLoop, createPod, templateHash } from "./control-loop.ts";

const REVISION = "controller-revision-hash";

/** A DaemonSet's pod is tied to its node by affinity, and the scheduler binds it as it does any other. */
const affinityTo = (node: string) => ({
  nodeAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: {
      nodeSelectorTerms: [{ matchFields: [{ key: "metadata.name", operator: "In", values: [node] }] }],
    },
  },
});

export const requiredNode = (pod: any): string | undefined =>
  pod.spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms[0].matchFields?.[0]
    .values[0];

function keepRevision(store: Store, { metadata: { namespace, name, uid }, spec }: any, hash: string) {
  const metadata = { namespace, name: `${name}-${hash}`, labels: { [REVISION]: hash } };
  if (store.get("ControllerRevision", metadata)) return;
  const data = { spec: { template: { ...spec.template, $patch: "replace" } } };
  store.create({ kind: "ControllerRevision", metadata: { ...metadata, ownerReferences: [{ uid }] }, data });
}

export function runDaemonSets(context: Context) {
  const { store } = context;
  const enqueue = controlLoop(store, "DaemonSet", "Pod", (set, again) => {
    const { template, updateStrategy } = set.spec;
    const revision = templateHash(template);
    const isUpdated = (pod: any) => pod.metadata.labels[REVISION] === revision;
    const wanted = Object.entries(template.spec.nodeSelector ?? {});
    const isSelected = ({ metadata }: any) => wanted.every(([key, value]) => metadata.labels[key] === value);
    const nodes = store
      .all("Node")
      .filter(isSelected)
      .map((node) => node.metadata.name);
    keepRevision(store, set, revision);
    const orphans = store.childrenOf(set).filter((pod) => !store.get("Node", { name: requiredNode(pod) }));
    for (const pod of orphans) store.delete(pod);
    const found = store.childrenOf(set);

    // A node gets its next pod only when the last one is gone.
    const taken = new Set(found.map(requiredNode));
    for (const node of nodes.filter((name) => !taken.has(name))) {
      const pod = { labels: { [REVISION]: revision }, spec: { affinity: affinityTo(node) } };
      if (!createPod(context, set, pod)) again(10_000);
    }

    const available = new Set(availablePods(store, set, found, again));
    if (updateStrategy.type === "RollingUpdate") {
      const allowed = scaled(updateStrategy.rollingUpdate.maxUnavailable, nodes.length, Math.ceil);
      let room = allowed - (nodes.length - available.size);
      for (const pod of found.filter((candidate) => isLive(candidate) && !isUpdated(candidate))) {
        if (!available.has(pod) || room-- > 0) store.delete(pod);
      }
    }

    const pods = store.childrenOf(set);
    store.setStatus(set, {
      observedGeneration: set.metadata.generation,
      desiredNumberScheduled: nodes.length,
      currentNumberScheduled: pods.length,
      updatedNumberScheduled: pods.filter(isUpdated).length,
      numberReady: pods.filter(isServing).length,
    });
  });
  store.listen("Node", () => store.all("DaemonSet").forEach(({ metadata }) => enqueue(metadata)));
}
