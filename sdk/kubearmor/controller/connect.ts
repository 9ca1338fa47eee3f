import { apiCluster } from "../../cluster/api-cluster.ts";
import { Client } from "../../cluster/client.ts";
import { thisHost } from "../../cluster/host.ts";
import { inCluster } from "../../cluster/in-cluster.ts";
import type { Cluster } from "../../model/cluster.ts";
import { InputError } from "../../model/errors.ts";
import { Reader } from "./reader.ts";

/** Connects as the pod's own service account, and never by a kubeconfig. */
export function connect(requestsPerSecond: number): Cluster {
  const machine = thisHost();
  const host = { ...machine, serviceAccountDir: machine.env.CREDENTIALS_DIR ?? machine.serviceAccountDir };
  const target = inCluster(host);
  if (!target)
    throw new InputError("There is no service account token, or no KUBERNETES_SERVICE_HOST. Run it in a pod.");
  return apiCluster(new Client(target, new Reader(target), host, requestsPerSecond));
}
