/** The pools' pod templates: which was the last good one, which are halted, and how one is written behind Pulumi's back. */
import { z } from "zod";
import { releaseOf } from "../../model/agent-rollout.ts";
import { type Cluster, type ObjectRef, RESOURCES, type ResourceType } from "../../model/cluster.ts";
import type { Controller, KubeObject, Labels, Pod, PodTemplate } from "../../model/kubernetes.ts";
import { parseJson } from "../../model/text.ts";

/** On a DaemonSet. It outlives the run's record, which each new release begins afresh. */
const HISTORY_ANNOTATION = "pulumi-kubearmor/upgrade";
const REVISION_LABEL = "controller-revision-hash";
const REVISIONS: ResourceType = { apiVersion: "apps/v1", kind: "ControllerRevision", plural: "controllerrevisions" };
const MOST_REMEMBERED = 10;

interface StoredRevision extends KubeObject {
  revision: number;
  data: Controller;
}

/** One template that the DaemonSet has had. */
export const revision = z.object({ hash: z.string(), release: z.string().optional() });
export type Revision = z.output<typeof revision>;

const historySchema = z.object({
  /** While an upgrade is unfinished: what the pool ran before, and the releases that have been tried since. */
  good: revision.optional(),
  tried: z.array(z.string()).default([]),
  /** The releases that were reverted, each with the cause. */
  halted: z.array(z.object({ release: z.string(), cause: z.string() })).default([]),
});
export type PoolHistory = z.output<typeof historySchema>;

export function historyOf(pool: KubeObject | undefined): PoolHistory {
  const stored = historySchema.safeParse(parseJson(pool?.metadata.annotations?.[HISTORY_ANNOTATION] ?? "{}"));
  return stored.data ?? historySchema.parse({});
}

export const readPool = (cluster: Cluster, ref: ObjectRef): Promise<Controller | undefined> =>
  cluster.get<Controller>(RESOURCES.DaemonSet, ref);

export async function updateHistory(
  cluster: Cluster,
  ref: ObjectRef,
  change: (history: PoolHistory) => Partial<PoolHistory>,
): Promise<void> {
  const pool = await readPool(cluster, ref);
  const before = historyOf(pool);
  const { good, tried, halted } = { ...before, ...change(before) };
  const after = { good, tried: [...new Set(tried)].slice(-MOST_REMEMBERED), halted: halted.slice(-MOST_REMEMBERED) };
  if (!pool || JSON.stringify(after) === JSON.stringify(before)) return;
  const text = (good ?? halted[0]) ? JSON.stringify(after) : null;
  await cluster.patch(RESOURCES.DaemonSet, ref, { metadata: { annotations: { [HISTORY_ANNOTATION]: text } } });
}

/** Where a failure of `release` takes the pool. `old` are its agents of any other release. */
export function lastGood({ good, tried }: PoolHistory, release: string | undefined, old: Pod[]): Revision | undefined {
  const byHash = Map.groupBy(old, ({ metadata }) => metadata.labels?.[REVISION_LABEL] ?? "");
  const [[hash = "", [pod] = []] = []] = [...byHash].sort(([, a], [, b]) => b.length - a.length);
  const commonest = pod && { hash, release: releaseOf(pod) };
  if (!good || good.release === release) return commonest;
  // With `rollout: false`, the pool may have moved on since.
  const isCurrent = !commonest || commonest.release === good.release || tried.includes(commonest.release ?? "");
  return isCurrent ? good : commonest;
}

/** Whether the pool has mostly run this release since before the present upgrade. */
export function isGoodAlready({ good }: PoolHistory, release: string | undefined, shareOfOld: number): boolean {
  return (!good || good.release === release) && shareOfOld < 0.5;
}

/**
 * The pool's latest template that `picks`. Kubernetes drops the oldest of more than ten that no pod has. Which nodes
 * the pool has stays as it is now, or two pools could claim one node.
 */
async function earlierTemplate(
  cluster: Cluster,
  pool: Controller,
  picks: (stored: StoredRevision) => boolean,
): Promise<PodTemplate | undefined> {
  const { namespace, uid } = pool.metadata;
  const all = await cluster.list<StoredRevision>(REVISIONS, { namespace });
  const own = all.filter((each) => each.metadata.ownerReferences?.some((owner) => owner.uid === uid) && picks(each));
  const { metadata, spec } = own.sort((a, b) => b.revision - a.revision)[0]?.data.spec.template ?? {};
  return spec && { metadata, spec: { ...spec, affinity: pool.spec.template.spec.affinity } };
}

/** Resolves with the pool as it then is; with nothing if it, or that template, is gone. */
export async function restoreTemplate(
  cluster: Cluster,
  ref: ObjectRef,
  { hash, release }: Revision,
): Promise<Controller | undefined> {
  const pool = await readPool(cluster, ref);
  if (!pool || releaseOf(pool.spec.template) === release) return pool;
  const template = await earlierTemplate(cluster, pool, ({ metadata }) => metadata.labels?.[REVISION_LABEL] === hash);
  return template && writeTemplate(cluster, pool, template);
}

/**
 * Pulumi has written the template, and does not see that this package has since put an earlier one back. It returns as
 * Pulumi wrote it, with whatever a transformation added. Resolves with the pool as it then is.
 */
export async function ensureTemplate(
  cluster: Cluster,
  ref: ObjectRef,
  wanted: PodTemplate,
): Promise<Controller | undefined> {
  const pool = await readPool(cluster, ref);
  const isWanted = ({ spec }: Controller): boolean => releaseOf(spec.template) === releaseOf(wanted);
  if (!pool || isWanted(pool)) return pool;
  return writeTemplate(cluster, pool, (await earlierTemplate(cluster, pool, ({ data }) => isWanted(data))) ?? wanted);
}

/**
 * It applies the DaemonSet under the name of its own manager, which is Pulumi's. Under ours, Pulumi's next apply would
 * conflict with the fields that differ, and leave those that it does not want.
 */
function writeTemplate(cluster: Cluster, { metadata, spec }: Controller, template: PodTemplate): Promise<Controller> {
  const { namespace, name, managedFields = [] } = metadata;
  const applier = managedFields.find(
    ({ operation, fieldsV1 }) => operation === "Apply" && fieldsV1?.["f:spec"]?.["f:selector"],
  );
  const owned = applier?.fieldsV1?.["f:metadata"] ?? {};
  const ownedOf = (field: "labels" | "annotations"): Labels =>
    Object.fromEntries(Object.entries(metadata[field] ?? {}).filter(([key]) => owned[`f:${field}`]?.[`f:${key}`]));
  const object = {
    metadata: { namespace, name, labels: ownedOf("labels"), annotations: ownedOf("annotations") },
    spec: { ...spec, template },
  };
  return cluster.patch<Controller>(RESOURCES.DaemonSet, { namespace, name }, object, {
    type: "apply",
    manager: applier?.manager,
  });
}
