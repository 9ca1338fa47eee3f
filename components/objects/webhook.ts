import type * as pulumi from "@pulumi/pulumi";
import type { MixedNodes } from "../../sdk/injectors/kubearmor/decision.ts";
import {
  BUILT_IN,
  MIXED_NODES_ANNOTATION,
  SERVER_ANNOTATION,
  WEBHOOK_CONFIGURATION,
  WEBHOOK_NAME,
} from "../../sdk/model/installation.ts";
import type { Injection } from "../settings/injection.ts";
import { SERVING_CERTIFICATE } from "./certificate.ts";
import { metadata } from "./common.ts";
import { WEBHOOK_SERVICE } from "./controller.ts";
import { safeRegistration, type Registration } from "./registration.ts";

export interface Backend {
  mixedNodes: MixedNodes;
  /** Without it, cert-manager fills it in. */
  caBundle?: pulumi.Input<string>;
}

export function webhookConfiguration(settings: Injection, { mixedNodes, caBundle }: Backend): Registration {
  const annotations = {
    [SERVER_ANNOTATION]: BUILT_IN,
    // Plans read it, to foresee what the controller will decide.
    [MIXED_NODES_ANNOTATION]: mixedNodes,
    ...(caBundle === undefined && { "cert-manager.io/inject-ca-from": `${settings.namespace}/${SERVING_CERTIFICATE}` }),
  };
  return safeRegistration(settings, {
    metadata: { ...metadata(WEBHOOK_CONFIGURATION), annotations },
    name: WEBHOOK_NAME,
    service: { name: WEBHOOK_SERVICE, path: "/inject", port: 443 },
    caBundle,
    bindings: true,
    // A later webhook may add a container, which needs a profile too.
    reinvoke: true,
  });
}
