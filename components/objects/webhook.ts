import type * as pulumi from "@pulumi/pulumi";
import type { MixedNodes } from "../../sdk/injectors/kubearmor/decision.ts";
import {
  MIXED_NODES_ANNOTATION,
  SERVER_ANNOTATION,
  WEBHOOK_CONFIGURATION,
  WEBHOOK_NAME,
  type Server,
} from "../../sdk/model/installation.ts";
import { APPARMOR_ANNOTATION_PREFIX } from "../../sdk/model/names.ts";
import type { Injection } from "../settings/injection.ts";
import { SERVING_CERTIFICATE } from "./certificate.ts";
import { metadata } from "./common.ts";
import { WEBHOOK_SERVICE } from "./controller.ts";
import { safeRegistration, type Registration } from "./registration.ts";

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
): Registration {
  const annotations = {
    [SERVER_ANNOTATION]: server,
    // Plans read it, to foresee what the controller will decide.
    ...(server === "built-in" && { [MIXED_NODES_ANNOTATION]: mixedNodes }),
    ...(caBundle === undefined && { "cert-manager.io/inject-ca-from": `${settings.namespace}/${SERVING_CERTIFICATE}` }),
  };
  return safeRegistration(settings, {
    metadata: { ...metadata(WEBHOOK_CONFIGURATION), annotations },
    name: WEBHOOK_NAME,
    service: { name: WEBHOOK_SERVICE, path: PATHS[server], port: 443 },
    caBundle,
    bindings,
    // A later webhook may add a container, which needs a profile too.
    reinvoke: server === "built-in",
    conditions: { "can-inject": server === "upstream" && CAN_INJECT },
  });
}
