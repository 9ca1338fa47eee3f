import { scaled } from "../pods.ts";
import type { Store } from "../store.ts";
import { type Context, controlLoop, ownedBy, templateHash } from "./control-loop.ts";

const HASH = "pod-template-hash";
const REVISION = "deployment.kubernetes.io/revision";

const sum = (sets: any[], of: (set: any) => number | undefined) => sets.reduce((all, set) => all + (of(set) ?? 0), 0);
const wanted = (set: any) => set.spec.replicas;
const available = (set: any) => set.status?.availableReplicas ?? 0;
const revision = (set: any) => Number(set.metadata.annotations[REVISION]);

/** Kubernetes' arithmetic for both strategies. It works from the ReplicaSets' status, which lags, as the real one does. */
export function runDeployments({ store }: Context) {
  controlLoop(store, "Deployment", "ReplicaSet", (deployment, again) => {
    const hash = templateHash(deployment.spec.template);
    const isCurrent = (set: any) => set.metadata.labels[HASH] === hash;
    const old = store.childrenOf(deployment).filter((set) => !isCurrent(set));
    const existing = store.childrenOf(deployment).find(isCurrent);
    const { paused, replicas, strategy } = deployment.spec;

    if (paused) {
      if (existing && sum(old, wanted) === 0) scale(store, existing, replicas);
    } else if (strategy.type === "Recreate") {
      for (const set of old) scale(store, set, 0);
      if (old.some((set) => store.childrenOf(set).length > 0)) again(500);
      else scale(store, currentSet(store, deployment, existing, old), replicas);
    } else {
      roll(store, deployment, currentSet(store, deployment, existing, old), old);
    }

    const sets = store.childrenOf(deployment);
    const conditions = sets.flatMap((set) => set.status?.conditions ?? []);
    store.setStatus(deployment, {
      observedGeneration: deployment.metadata.generation,
      replicas: sum(sets, (set) => set.status?.replicas),
      updatedReplicas: sum(sets.filter(isCurrent), (set) => set.status?.replicas),
      readyReplicas: sum(sets, (set) => set.status?.readyReplicas),
      availableReplicas: sum(sets, available),
      ...(conditions.length > 0 && { conditions }),
    });
  });
}

function roll(store: Store, deployment: any, current: any, old: any[]) {
  const { replicas, strategy } = deployment.spec;
  const surge = scaled(strategy.rollingUpdate.maxSurge, replicas, Math.ceil);
  const unavailable = scaled(strategy.rollingUpdate.maxUnavailable, replicas, Math.floor) || (surge === 0 ? 1 : 0);
  const all = [current, ...old];
  const target = Math.min(replicas, wanted(current) + Math.max(0, replicas + surge - sum(all, wanted)));
  if (target !== wanted(current)) return scale(store, current, target);

  const mustStay = Math.max(0, replicas - unavailable);
  let sickToDrop = sum(all, wanted) - mustStay - (wanted(current) - available(current));
  if (sickToDrop <= 0) return;
  let healthyToDrop = Math.max(0, sum(all, (set) => Math.min(available(set), wanted(set))) - mustStay);
  for (const set of old) {
    const sick = Math.min(sickToDrop, Math.max(0, wanted(set) - available(set)));
    const healthy = Math.min(healthyToDrop, wanted(set) - sick);
    sickToDrop -= sick;
    healthyToDrop -= healthy;
    scale(store, set, wanted(set) - sick - healthy);
  }
}

/** The ReplicaSet of the present template. Only it follows the Deployment's `minReadySeconds`. */
function currentSet(store: Store, deployment: any, existing: any, old: any[]) {
  const { template, minReadySeconds = 0 } = deployment.spec;
  const newest = Math.max(1, ...old.map((set) => revision(set) + 1), existing ? revision(existing) : 0);
  const annotations = { [REVISION]: String(newest) };
  if (existing) {
    return store.update({
      ...existing,
      metadata: { ...existing.metadata, annotations },
      spec: { ...existing.spec, minReadySeconds },
    });
  }
  const labels = { ...template.metadata.labels, [HASH]: templateHash(template) };
  const { namespace, name } = deployment.metadata;
  return store.create({
    apiVersion: "apps/v1",
    kind: "ReplicaSet",
    metadata: { namespace, name: `${name}-${labels[HASH]}`, labels, annotations, ownerReferences: ownedBy(deployment) },
    spec: {
      replicas: 0,
      minReadySeconds,
      selector: { matchLabels: labels },
      template: { ...template, metadata: { ...template.metadata, labels } },
    },
  });
}

function scale(store: Store, set: any, replicas: number) {
  if (replicas !== wanted(set)) store.update({ ...set, spec: { ...set.spec, replicas } });
}
