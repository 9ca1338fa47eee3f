/** The install's namespace, which may be somebody else's too. */
import { RESOURCES, type Cluster, type ResourceType } from "../../model/cluster.ts";
import { InputError } from "../../model/errors.ts";
import { POD_SECURITY_LABELS } from "../../model/installation.ts";
import type { KubeObject } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { PULUMI_MANAGER } from "../../model/reconcilers.ts";
import { command } from "../../model/wording.ts";
import { listed } from "./obstacles.ts";

/** What would be lost with the namespace, and could not be made again from a program. */
const CONTENTS: ResourceType[] = [
  RESOURCES.Deployment,
  RESOURCES.StatefulSet,
  RESOURCES.DaemonSet,
  RESOURCES.ReplicaSet,
  RESOURCES.ReplicationController,
  RESOURCES.Job,
  { apiVersion: "batch/v1", kind: "CronJob", plural: "cronjobs" },
  RESOURCES.Pod,
  RESOURCES.PersistentVolumeClaim,
];

/** Throws if the install would have to overwrite a Pod Security label. */
export function refuseOwnPodSecurity(namespace: KubeObject | undefined): void {
  const { name = "", labels = {} } = namespace?.metadata ?? {};
  const own = POD_SECURITY_LABELS.filter((key) => (labels[key] ?? "privileged") !== "privileged");
  if (own.length === 0) return;
  const removal = command("kubectl", "label", "namespace", name, ...own.map((key) => `${key}-`));
  throw new InputError(
    `namespace: ${name} is labelled ${listed(own.map((key) => `${key}=${labels[key]}`))}, and the agent needs ` +
      `privileged. Nothing was changed. Choose another namespace, or remove the labels with ${removal}. To keep ` +
      "labels of your own, set createNamespace: false, with enforce at privileged.",
  );
}

/** Whether the namespace exists and Pulumi never wrote to it, as when somebody made it after a first update had failed. */
export function isAnothers(namespace: KubeObject | undefined): boolean {
  return (
    namespace !== undefined && !namespace.metadata.managedFields?.some(({ manager }) => PULUMI_MANAGER.test(manager))
  );
}

/** Why a namespace that was missing before the install has to outlast it, if it has to. */
export async function whyKeep(cluster: Cluster, { metadata }: KubeObject): Promise<string | undefined> {
  // Whoever creates a namespace other than by an apply comes to own this label.
  const creator = metadata.managedFields?.find(
    ({ fieldsV1 }) => fieldsV1?.["f:metadata"]?.["f:labels"]?.["f:kubernetes.io/metadata.name"],
  );
  if (creator && !PULUMI_MANAGER.test(creator.manager)) return `${creator.manager} created it`;
  const found = await Promise.all(
    CONTENTS.map(async (type) =>
      (await cluster.list(type, { namespace: metadata.name, labelSelector: `!${KUBEARMOR_APP_LABEL}` }))
        .filter(({ metadata }) => !metadata.deletionTimestamp && !metadata.ownerReferences?.length)
        .filter(
          ({ metadata }) => !Object.keys(metadata.labels ?? {}).some((key) => key.startsWith("pulumi-kubearmor/")),
        )
        .map(({ metadata }) => `${type.kind} ${metadata.name}`),
    ),
  );
  return found.flat().length > 0 ? `it holds ${listed(found.flat())}` : undefined;
}
