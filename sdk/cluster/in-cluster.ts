import { existsSync, readFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import path from "node:path";
import type { Host } from "./host.ts";
import type { Target } from "./kubeconfig.ts";

/** The cluster of the pod that this runs in, as its service account. */
export function inCluster({ env, serviceAccountDir }: Host): Target | undefined {
  const { KUBERNETES_SERVICE_HOST: address, KUBERNETES_SERVICE_PORT: port } = env;
  const tokenFile = path.join(serviceAccountDir, "token");
  if (!address || !port || !existsSync(tokenFile)) return undefined;
  const cluster = {
    server: `https://${isIPv6(address) ? `[${address}]` : address}:${port}`,
    "certificate-authority": path.join(serviceAccountDir, "ca.crt"),
  };
  const namespaceFile = path.join(serviceAccountDir, "namespace");
  const namespace =
    env.POD_NAMESPACE || (existsSync(namespaceFile) ? readFileSync(namespaceFile, "utf8").trim() : undefined);
  return { server: new URL(cluster.server), cluster, user: { tokenFile }, namespace };
}
