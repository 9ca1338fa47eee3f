/** The pools' pod templates: which was the last good one, which are halted, and how one is written behind Pulumi's back. */
import { z } from "zod";
import { releaseOf } from "../../model/agent-rollout.ts";
import { type Cluster, type ObjectRef, RESOURCES, type ResourceType } from "../../model/cluster.ts";
import { isApiError } from "../../model/errors.ts";
import type { Controller, FieldSet, KubeObject, Pod, PodTemplate } from "../../model/kubernetes.ts";
import { FIELD_MANAGER } from "../../model/names.ts";
import { parseJson } from "../../model/text.ts";

/** On a DaemonSet. It outlives the run's record, which each new release begins afresh. */
const HISTORY_ANNOTATION = "pulumi-kubearmor/upgrade";
const REVISION_LABEL = "controller-revision-hash";
const REVISIONS: ResourceType = { apiVersion: "apps/v1", kind: "ControllerRevision", plural: "controllerrevisions" };
const MOST_REMEMBERED = 10;
const MOST_ATTEMPTS = 10;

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

/** Undefined if Kubernetes has dropped it, as it does the oldest of more than ten that no pod has. */
export async function templateOf(
  cluster: Cluster,
  pool: Controller,
  { hash }: Revision,
): Promise<PodTemplate | undefined> {
  const query = { namespace: pool.metadata.namespace, labelSelector: `${REVISION_LABEL}=${hash}` };
  const revisions = await cluster.list<KubeObject & { data: Controller }>(REVISIONS, query);
  const own = revisions.find(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uid === pool.metadata.uid));
  const { metadata, spec } = own?.data.spec.template ?? {};
  // Which nodes a pool has is not reverted, or two pools could claim one node.
  const { affinity } = pool.spec.template.spec;
  return spec && { metadata, spec: { ...spec, affinity } };
}

/** Resolves with the generation that has the template. */
export async function writeTemplate(cluster: Cluster, pool: Controller, template: PodTemplate): Promise<number> {
  const { namespace, name } = pool.metadata;
  const patch = [{ op: "replace", path: "/spec/template", value: template }];
  const hasIt = releaseOf(pool.spec.template) === releaseOf(template);
  let current = hasIt
    ? pool
    : await cluster.patch<Controller>(RESOURCES.DaemonSet, { namespace, name }, patch, { type: "json" });
  for (let attempt = 1; ; attempt++) {
    const metadata = handedOver(current);
    try {
      if (metadata) await cluster.patch(RESOURCES.DaemonSet, { namespace, name }, { metadata });
      return current.metadata.generation ?? 0;
    } catch (error) {
      // Its controller writes the status at each pod's every change.
      if (!isApiError(error, 409) || attempt === MOST_ATTEMPTS) throw error;
      current = (await readPool(cluster, { namespace, name })) ?? current;
    }
  }
}

/**
 * Gives the fields of the template that we wrote to the manager that applies the DaemonSet. Otherwise Pulumi's next
 * apply would conflict with them, and those that it no longer wants would stay.
 */
function handedOver({ metadata }: Controller): object | undefined {
  const managedFields = structuredClone(metadata.managedFields ?? []);
  const ours = managedFields.find(({ manager }) => manager === FIELD_MANAGER)?.fieldsV1;
  const applier = managedFields.find(
    ({ operation, fieldsV1 }) => operation === "Apply" && fieldsV1?.["f:spec"]?.["f:selector"],
  );
  if (!ours?.["f:spec"] || !applier) return undefined;
  applier.fieldsV1 = union(applier.fieldsV1, { "f:spec": ours["f:spec"] });
  delete ours["f:spec"];
  return { managedFields, resourceVersion: metadata.resourceVersion };
}

function union(one: FieldSet = {}, other: FieldSet = {}): FieldSet {
  return Object.fromEntries(Object.keys({ ...one, ...other }).map((key) => [key, union(one[key], other[key])]));
}
