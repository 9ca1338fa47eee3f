import type * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { exemptionConditions } from "../../sdk/restart/injectors/exemption-cel.ts";
import { OUTSIDE_PROVIDERS, selectsByName } from "../../sdk/model/provider-namespaces.ts";
import { exemptWorkloads, injectedNamespaces, type Injection } from "../settings/injection.ts";
import type { ObjectMeta } from "./common.ts";

export type Registration = k8s.admissionregistration.v1.MutatingWebhookConfigurationArgs;

/** What is particular to one injector. Nothing here can make its registration less safe. */
export interface InjectorEntry {
  metadata: ObjectMeta;
  /** Of the webhook within the configuration. */
  name: string;
  service: { name: string; path: string; port: number };
  /** Without it, something else fills it in. */
  caBundle?: pulumi.Input<string>;
  /** Whether it is called for Bindings as well as pods. */
  bindings?: boolean;
  /** Whether it is called again after a later webhook has changed the pod. */
  reinvoke?: boolean;
  objectSelector?: k8s.types.input.meta.v1.LabelSelector;
  /** CEL expressions by name. */
  conditions?: Record<string, string>;
}

/** It fails open, sees only pods that are being created, and spares the system's and the provider's namespaces and its own. */
export function safeRegistration(settings: Injection, entry: InjectorEntry): Registration {
  const { namespace, injection } = settings;
  const { metadata, name, service, caBundle, bindings, reinvoke, objectSelector } = entry;
  const namespaceSelector = injectedNamespaces(settings);
  const conditions = {
    ...entry.conditions,
    "outside-providers": !selectsByName(namespaceSelector) && OUTSIDE_PROVIDERS.condition,
    // Switched off and not removed: Pulumi deletes last, which would be after the restart that is to undo the injection.
    enabled: !injection.enabled && "false",
  };
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    // AKS would otherwise edit the selector, and the next update would conflict with it. Ours has its term.
    metadata: { ...metadata, annotations: { ...metadata.annotations, "admissions.enforcer/disabled": "true" } },
    webhooks: [
      {
        name,
        admissionReviewVersions: ["v1"],
        clientConfig: { service: { namespace, ...service }, ...(caBundle && { caBundle }) },
        failurePolicy: "Ignore",
        sideEffects: "NoneOnDryRun",
        ...(reinvoke && { reinvocationPolicy: "IfNeeded" }),
        timeoutSeconds: injection.timeoutSeconds,
        // On UPDATE it would change an older pod's immutable fields, and Kubernetes would refuse the update.
        rules: [
          {
            apiGroups: [""],
            apiVersions: ["v1"],
            operations: ["CREATE"],
            resources: bindings ? ["pods", "pods/binding"] : ["pods"],
            scope: "Namespaced",
          },
        ],
        namespaceSelector,
        ...(objectSelector && { objectSelector }),
        matchConditions: [
          ...Object.entries(conditions).flatMap(([name, expression]) =>
            expression ? [{ name: `pulumi-kubearmor/${name}`, expression }] : [],
          ),
          ...exemptionConditions("pulumi-kubearmor/exempt", exemptWorkloads(settings)),
        ],
      },
    ],
  };
}
