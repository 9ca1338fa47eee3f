/** The pods and Jobs that this package makes in order to test something, and then removes. */
import { randomUUID } from "node:crypto";
import { type Cluster, type ObjectRef, RESOURCES, type ResourceType } from "../model/cluster.ts";
import { SECOND } from "../model/duration.ts";
import { onApiError } from "../model/errors.ts";
import type { Container, KubeObject, Labels, PodSpec, PodTemplate } from "../model/kubernetes.ts";
import { PREFLIGHT_LABEL } from "../model/names.ts";

export interface Throwaway {
  /** The value of `PREFLIGHT_LABEL`. Plans and reports leave out each pod that has that label. */
  role: "true" | "verify" | "probe" | "pull";
  /** Its `resources` need limits, or a quota may refuse the pod. */
  container: Container & Required<Pick<Container, "resources">>;
  /** From `podUserIn`. A pod that is never started needs none. */
  user?: number;
  /** Asks service meshes for no proxy, which would outlive the container and keep the pod running. */
  noMesh?: boolean;
  labels?: Labels;
  annotations?: Labels;
  spec?: object;
}

const NO_MESH = { labels: { "sidecar.istio.io/inject": "false" }, annotations: { "linkerd.io/inject": "disabled" } };
const UNPRIVILEGED = { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } };
const UNUSED_ID = 65535;

/** A pod that meets the Pod Security Standard `restricted`, and has no credentials. */
export function throwawayPod({ role, container, user, noMesh, labels, annotations, spec }: Throwaway): PodTemplate {
  const mesh = noMesh ? NO_MESH : undefined;
  const ids = user !== undefined && { runAsUser: user, runAsGroup: UNUSED_ID };
  return {
    metadata: {
      labels: { ...mesh?.labels, ...labels, [PREFLIGHT_LABEL]: role },
      annotations: { ...mesh?.annotations, ...annotations },
    },
    spec: {
      containers: [{ ...container, securityContext: { ...UNPRIVILEGED, ...container.securityContext } }],
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      securityContext: { runAsNonRoot: true, ...ids, seccompProfile: { type: "RuntimeDefault" } },
      ...spec,
    } as PodSpec,
  };
}

/** OpenShift gives each namespace a range of users, such as "1000650000/10000", and refuses a pod with another. */
export function podUserIn(namespace: KubeObject | undefined, otherwise = UNUSED_ID): number {
  return parseInt(namespace?.metadata.annotations?.["openshift.io/sa.scc.uid-range"] ?? "", 10) || otherwise;
}

export const throwawayName = (prefix: string): string => `${prefix}-${randomUUID().slice(0, 8)}`;

/** Creates the object, or finds it: a create that the client has repeated conflicts with its own first attempt. */
export function createOnce<T = KubeObject>(
  cluster: Cluster,
  type: ResourceType,
  object: { metadata: ObjectRef },
): Promise<T> {
  const existing = async (error: Error): Promise<T> =>
    (await cluster.get<T>(type, object.metadata)) ?? Promise.reject(error);
  return cluster.create<T>(type, object).catch(onApiError([409], existing));
}

export interface ThrowawayJob {
  metadata: ObjectRef & { labels: Labels };
  template: PodTemplate;
  /** In milliseconds. If this process is killed, the cluster ends the Job after so long, and then deletes it. */
  lifetime: number;
}

/** Runs one pod for as long as `use` takes. A failure to delete the Job does not change the result. */
export async function withThrowawayJob<T>(
  cluster: Cluster,
  { metadata, template, lifetime }: ThrowawayJob,
  use: (job: KubeObject) => Promise<T>,
): Promise<T> {
  const spec = {
    template: { ...template, spec: { ...template.spec, restartPolicy: "Never" } },
    backoffLimit: 0,
    activeDeadlineSeconds: Math.ceil(lifetime / SECOND),
    ttlSecondsAfterFinished: 10,
  };
  const job = { metadata, spec };
  try {
    return await use(await createOnce(cluster, RESOURCES.Job, job));
  } finally {
    await cluster.delete(RESOURCES.Job, metadata).catch(() => undefined);
  }
}
