import { recordRef } from "../../engine/record/store.ts";
import { isAllowed } from "../../model/access.ts";
import { mapFew } from "../../model/async.ts";
import { RESOURCES, type ObjectRef, type ResourceType } from "../../model/cluster.ts";
import { LEASE } from "../../model/names.ts";
import { listSome } from "../../model/wording.ts";
import type { ObservedRun } from "../context.ts";
import type { PlannedWorkload } from "../plan/stages.ts";
import { typeOf } from "../workload/editor.ts";
import { preflightSettings } from "./job.ts";

interface Permission {
  verb: string;
  type: ResourceType;
  subresource?: string;
  name?: string;
}

/**
 * What one step may come to need in its namespace, its rollback included. The rights to read are left out: the run has
 * used them.
 */
function needsOf({ injector, policy }: ObservedRun, { workload, method }: PlannedWorkload): Permission[] {
  const { Pod, Event } = RESOURCES;
  const optsOut = policy.rollback && injector.exemption?.by === "template" && !workload.operator;
  const own = (verb: string): Permission[] => (workload.controller ? [{ verb, type: typeOf(workload) }] : []);
  return [
    ...["get", "create", "delete"].map((verb) => ({ verb, type: Pod })),
    { verb: "create", type: Pod, subresource: "eviction" },
    { verb: "create", type: Event },
    ...own("get"),
    ...(method !== "evict" || optsOut ? own("patch") : []),
  ];
}

function describe({ verb, type, subresource, name }: Permission): string {
  return `${verb} ${type.plural}${subresource ? `/${subresource}` : ""}${name ? ` ${name}` : ""}`;
}

/** What the run needs whatever its steps, less what it has used by now. No namespace means the whole cluster. */
function ownNeeds(
  { injector: { exemption }, name, policy }: ObservedRun,
  steps: PlannedWorkload[],
): [Permission, namespace?: string][] {
  const { ConfigMap, Job, Lease, MutatingWebhookConfiguration } = RESOURCES;
  const needs = (verbs: string[], type: ResourceType, ref: Partial<ObjectRef>): [Permission, string?][] =>
    verbs.map((verb) => [{ verb, type, name: ref.name }, ref.namespace]);
  const webhook = policy.rollback && exemption?.by === "webhook" ? exemption.webhook : undefined;
  const { namespace: chosen } = preflightSettings(policy);
  const jobNamespaces = new Set(steps.map(({ workload }) => chosen ?? workload.namespace));
  return [
    ...needs(["patch", "delete"], Lease, LEASE),
    ...needs(["patch"], ConfigMap, recordRef(name, policy.recordNamespace)),
    ...needs(webhook ? ["get", "patch"] : [], MutatingWebhookConfiguration, { name: webhook }),
    ...[...jobNamespaces].flatMap((namespace) => needs(["get", "create", "delete"], Job, { namespace })),
  ];
}

/** Names each permission that the plan needs and the caller lacks. */
export async function missingPermissions(run: ObservedRun, steps: PlannedWorkload[]): Promise<string[]> {
  const needed = new Map<string, { permission: Permission; namespaces: Set<string> }>();
  const need = (permission: Permission, namespace?: string): void => {
    const entry = needed.get(describe(permission)) ?? { permission, namespaces: new Set() };
    needed.set(describe(permission), entry);
    if (namespace !== undefined) entry.namespaces.add(namespace);
  };
  for (const step of steps) for (const permission of needsOf(run, step)) need(permission, step.workload.namespace);
  for (const [permission, namespace] of ownNeeds(run, steps)) need(permission, namespace);

  const missing = await mapFew([...needed], async ([text, { permission, namespaces }]) => {
    const { type, ...rest } = permission;
    const attributes = { ...rest, group: type.apiVersion.split("/").at(-2) ?? "", resource: type.plural };
    if (await isAllowed(run.cluster, attributes)) return [];
    if (namespaces.size === 0) return [text];
    const denied = await mapFew([...namespaces], async (namespace) =>
      (await isAllowed(run.cluster, { ...attributes, namespace })) ? [] : [namespace],
    );
    return denied.flat().length > 0 ? [`${text} in ${listSome(denied.flat())}`] : [];
  });
  return missing.flat();
}
