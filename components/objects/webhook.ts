import type * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import type { MixedNodes } from "../../sdk/injectors/kubearmor/decision.ts";
import { exemptionConditions, type ExemptWorkload } from "../../sdk/injectors/kubearmor/exemption-cel.ts";
import {
  MIXED_NODES_ANNOTATION,
  SERVER_ANNOTATION,
  WEBHOOK_CONFIGURATION,
  WEBHOOK_NAME,
  type Server,
} from "../../sdk/model/installation.ts";
import { APPARMOR_ANNOTATION_PREFIX } from "../../sdk/model/names.ts";
import { injectedNamespaces, type Injection } from "../settings/injection.ts";
import { SERVING_CERTIFICATE } from "./certificate.ts";
import { metadata } from "./common.ts";
import { WEBHOOK_SERVICE } from "./controller.ts";

/**
 * Upstream's handler acts only on Bindings and on pods that name their node. Among the latter, it gets a pod refused,
 * despite `Ignore`, that has a profile field or an annotation that it cannot split; and it would annotate a mirror
 * pod, which then looks confined and is not.
 */
const CAN_INJECT = [
  'request.kind.kind == "Binding" || (has(object.spec.nodeName) && object.spec.nodeName != ""',
  "&& object.spec.containers.all(c, !has(c.securityContext) || !has(c.securityContext.appArmorProfile))",
  '&& (!has(object.metadata.annotations) || object.metadata.annotations.all(key, key != "kubernetes.io/config.mirror"',
  `&& !(key.startsWith("${APPARMOR_ANNOTATION_PREFIX}") && object.metadata.annotations[key] == ""))))`,
].join(" ");

export function exemptWorkloads({ injection }: Injection): ExemptWorkload[] {
  return injection.exempt.map((workload) => {
    const [namespace = "", second = "", third] = workload.split("/");
    return third === undefined ? { namespace, name: second } : { namespace, kind: second, name: third };
  });
}

export interface Backend {
  server: Server;
  mixedNodes?: MixedNodes;
  /** Whether it is called for Bindings as well as pods. */
  bindings: boolean;
  /** Without it, cert-manager fills it in. */
  caBundle?: pulumi.Input<string>;
}

/** Upstream's pods fail open on the built-in path, so they get no Binding while they replace the built-in ones. */
const PATHS: Record<Server, string> = { "built-in": "/inject", upstream: "/mutate-pods" };

export function webhookConfiguration(
  settings: Injection,
  { server, mixedNodes = "skip", bindings, caBundle }: Backend,
): k8s.admissionregistration.v1.MutatingWebhookConfigurationArgs {
  const { namespace, injection } = settings;
  const conditions = {
    "can-inject": server === "upstream" && CAN_INJECT,
    // Switched off and not removed: Pulumi deletes last, which would be after the restart that is to unconfine.
    enabled: !injection.enabled && "false",
  };
  const annotations = {
    [SERVER_ANNOTATION]: server,
    // Plans read it, to foresee what the controller will decide.
    ...(server === "built-in" && { [MIXED_NODES_ANNOTATION]: mixedNodes }),
    // AKS would otherwise edit the selector, and the next update would conflict with it.
    "admissions.enforcer/disabled": "true",
    ...(caBundle === undefined && { "cert-manager.io/inject-ca-from": `${namespace}/${SERVING_CERTIFICATE}` }),
  };
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { ...metadata(WEBHOOK_CONFIGURATION), annotations },
    webhooks: [
      {
        name: WEBHOOK_NAME,
        admissionReviewVersions: ["v1"],
        clientConfig: {
          service: { namespace, name: WEBHOOK_SERVICE, path: PATHS[server], port: 443 },
          ...(caBundle && { caBundle }),
        },
        failurePolicy: "Ignore",
        sideEffects: "NoneOnDryRun",
        // A later webhook may add a container, which needs a profile too.
        ...(server === "built-in" && { reinvocationPolicy: "IfNeeded" }),
        timeoutSeconds: injection.timeoutSeconds,
        // On UPDATE it would add the annotation to an older pod, which Kubernetes refuses, and the update with it.
        rules: [
          {
            apiGroups: [""],
            apiVersions: ["v1"],
            operations: ["CREATE"],
            resources: bindings ? ["pods", "pods/binding"] : ["pods"],
            scope: "Namespaced",
          },
        ],
        namespaceSelector: injectedNamespaces(settings),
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
