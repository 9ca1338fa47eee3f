import type { OwnerReference } from "../../model/kubernetes.ts";
import { command } from "../../model/wording.ts";

type Restart = (name: string, namespace: string) => string;

const annotate =
  (resource: string, annotation: string): Restart =>
  (name, namespace) =>
    command("kubectl", "annotate", "--overwrite", "-n", namespace, resource, name, annotation);

/** Operators' own ways to restart, by API group and kind. They weigh replica lag, shards and leaders. */
const OWN_RESTARTS: Record<string, Restart> = {
  "postgresql.cnpg.io/Cluster": (name, namespace) => command("kubectl", "cnpg", "restart", "-n", namespace, name),
  "core.strimzi.io/StrimziPodSet": annotate("strimzipodset", "strimzi.io/manual-rolling-update=true"),
  "elasticsearch.k8s.elastic.co/Elasticsearch": annotate(
    "elasticsearch",
    "eck.k8s.elastic.co/restart-trigger=NEW_VALUE",
  ),
  "argoproj.io/Rollout": (name, namespace) => command("kubectl", "argo", "rollouts", "restart", "-n", namespace, name),
};

export function operatorRestart({ apiVersion, kind, name }: OwnerReference, namespace: string): string | undefined {
  return OWN_RESTARTS[`${apiVersion.split("/")[0]}/${kind}`]?.(name, namespace);
}
