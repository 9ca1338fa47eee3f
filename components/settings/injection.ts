import { z } from "zod";
import type { ExemptWorkload } from "../../sdk/restart/injectors/exemption-cel.ts";
import { connectionFields } from "../../sdk/model/cluster.ts";
import { matchesGlob } from "../../sdk/model/glob.ts";
import { INFRASTRUCTURE_NAMESPACES } from "../../sdk/model/infrastructure.ts";
import type { LabelSelector } from "../../sdk/model/kubernetes.ts";
import { SYSTEM_NAMESPACES } from "../../sdk/model/names.ts";
import { type Policy } from "../../sdk/model/policy.ts";
import { labelSelector, namespaceName } from "../../sdk/model/selection-schemas.ts";
import { OUTSIDE_PROVIDERS, selectsByName } from "../../sdk/model/provider-namespaces.ts";
import { NAME_LABEL } from "../../sdk/model/selector.ts";
import { installFields, refuser, type Refuse } from "./agent.ts";
import { controllerRef, decisionFields } from "./controller.ts";

const KINDS = "Deployment|StatefulSet|DaemonSet|ReplicaSet|ReplicationController|Rollout|Job|CronJob|Pod";

const exemptWorkload = z
  .string()
  .regex(
    new RegExp(`^[a-z0-9-]{1,63}/(?:(?:${KINDS}|${KINDS.toLowerCase()})/)?[a-z0-9.-]{1,253}$`),
    `expected "namespace/name" or "namespace/kind/name" with no glob, the kind being ${KINDS.replaceAll("|", ", ")}`,
  );

export const injectionFields = {
  excludeNamespaces: z.array(namespaceName).default([]).describe("Never injected and never restarted (exact names)."),
  injection: z
    .strictObject({
      enabled: z
        .boolean()
        .default(true)
        .describe("False leaves new pods alone, and makes restart unconfine the fleet."),
      namespaces: z
        .array(namespaceName)
        .min(1, "name at least one; to inject nowhere, set enabled to false")
        .optional()
        .describe("Only these namespaces (exact names)."),
      namespaceSelector: labelSelector.optional().describe("Only namespaces with these labels."),
      exempt: z
        .array(exemptWorkload)
        .max(200, "at most 200 workloads can be exempt; use excludeNamespaces for more")
        .default([])
        .describe("Workloads that are neither injected nor restarted, as namespace/name or namespace/kind/name."),
      timeoutSeconds: z.int().min(1).max(10).default(3).describe("How long a new pod waits for a silent webhook."),
    })
    .prefault({})
    .describe("Which new pods are given an AppArmor profile."),
};

/** `KubeArmor` takes the controller's choices here too. */
export const injectionWithDecision = injectionFields.injection
  .unwrap()
  .extend(decisionFields)
  .prefault({})
  .describe("Which new pods are given an AppArmor profile.");

export type Injection = z.output<z.ZodObject<typeof injectionFields>> & { namespace: string };

export function checkInjection({ namespace, excludeNamespaces, injection }: Injection, refuse: Refuse): void {
  injection.namespaces?.forEach((name, index) => {
    const path = ["injection", "namespaces", index];
    if (name === namespace || SYSTEM_NAMESPACES.includes(name)) {
      refuse(
        path,
        "the system namespaces and the webhook's own are never injected, or they could not recover; remove it",
      );
    } else if (excludeNamespaces.includes(name)) refuse(path, "is also in excludeNamespaces; remove it from one");
  });
}

/** All that decides which pods are injected. */
export const injectionArgs = z
  .strictObject({ namespace: installFields.namespace, ...injectionFields })
  .superRefine((settings, context) => checkInjection(settings, refuser(context)));

export const webhookArgs = z.strictObject({
  controller: controllerRef.describe("The Controller, or its ref output. The webhook is registered once it is ready."),
  ...injectionFields,
  kubeconfig: connectionFields.kubeconfig.describe("For the webhook's test, in place of the provider's."),
  context: connectionFields.context.describe("For the webhook's test, in place of the provider's."),
});

export function exemptWorkloads({ injection }: Injection): ExemptWorkload[] {
  return injection.exempt.map((workload) => {
    const [namespace = "", second = "", third] = workload.split("/");
    return third === undefined ? { namespace, name: second } : { namespace, kind: second, name: third };
  });
}

export function excludedNamespaces({ namespace, excludeNamespaces, injection }: Injection): string[] {
  const infrastructure = INFRASTRUCTURE_NAMESPACES.filter((name) => !injection.namespaces?.includes(name));
  return [...new Set([...SYSTEM_NAMESPACES, namespace, ...infrastructure, ...excludeNamespaces])].sort();
}

function requirements({ matchLabels = {}, matchExpressions = [] }: LabelSelector = {}): Requirement[] {
  const equalities = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: "In", values: [value] }));
  return [...equalities, ...matchExpressions];
}

type Requirement = NonNullable<LabelSelector["matchExpressions"]>[number];

/** Selects the namespaces that are injected, as `reachesNamespace` reads it. */
export function injectedNamespaces(settings: Injection): LabelSelector {
  const { namespaces, namespaceSelector } = settings.injection;
  const matchExpressions = [
    { key: NAME_LABEL, operator: "NotIn", values: excludedNamespaces(settings) },
    ...(namespaces ? [{ key: NAME_LABEL, operator: "In", values: namespaces }] : []),
    ...requirements(namespaceSelector),
  ];
  return {
    matchExpressions: [
      ...matchExpressions,
      ...(selectsByName({ matchExpressions }) ? [] : [OUTSIDE_PROVIDERS.requirement]),
    ],
  };
}

export type Scope = Partial<Pick<Policy, "namespaces" | "excludeNamespaces" | "namespaceSelector" | "exclude">>;

/** Narrows a restart's scope to what is injected: any other pod would come back as it was. */
export function restartScope(settings: Injection, wanted: Scope): Scope {
  const { enabled, namespaces, namespaceSelector, exempt } = settings.injection;
  const isWanted = (name: string): boolean => wanted.namespaces?.some((glob) => matchesGlob(glob, name)) ?? true;
  const matchExpressions = [...requirements(namespaceSelector), ...requirements(wanted.namespaceSelector)];
  return {
    namespaces: namespaces?.filter(isWanted) ?? wanted.namespaces,
    excludeNamespaces: [...excludedNamespaces(settings), ...(wanted.excludeNamespaces ?? [])],
    namespaceSelector: matchExpressions.length > 0 ? labelSelector.parse({ matchExpressions }) : undefined,
    // On the way out, a workload that was exempted after it was confined still has to be unconfined.
    exclude: [...(enabled ? exempt : []), ...(wanted.exclude ?? [])],
  };
}
