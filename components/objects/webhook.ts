import type * as pulumi from "@pulumi/pulumi";
import type { MixedNodes } from "../../sdk/kubearmor/injection/decision.ts";
import { POOLS_ANNOTATION } from "../../sdk/kubearmor/injection/path.ts";
import { formatPools, type Pools } from "../../sdk/kubearmor/injection/pools.ts";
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
  nodePools?: Pools;
  /** Without it, cert-manager fills it in. */
  caBundle?: pulumi.Input<string>;
}

export function webhookConfiguration(settings: Injection, { mixedNodes, nodePools, caBundle }: Backend): Registration {
  const pools = formatPools(nodePools);
  const annotations = {
    [SERVER_ANNOTATION]: BUILT_IN,
    // Plans read these, to foresee what the controller will decide.
    [MIXED_NODES_ANNOTATION]: mixedNodes,
    ...(pools && { [POOLS_ANNOTATION]: pools }),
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
