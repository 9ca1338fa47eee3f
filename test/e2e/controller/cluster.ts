import { base64, selfSigned, type Certificate } from "../../sandbox/certificate.ts";
import { startSandbox, waitFor, type Sandbox, type SandboxOptions } from "../../sandbox/index.ts";
import { installObjects } from "../../support/install-objects.ts";
import { barePod } from "../../support/workloads.ts";

/** The controller answers a pod that has this label with an annotation of the same name. */
const PROBE_LABEL = "pulumi-kubearmor/probe";

export const SERVICE_HOST = "kubearmor-controller-webhook-service.kubearmor.svc";
export const CONTROLLER = "/apis/apps/v1/namespaces/kubearmor/deployments/kubearmor-controller";

export const secretOf = ({ cert, key }: Certificate) => ({
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "tls" },
  stringData: { "tls.crt": cert, "tls.key": key },
});

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/**
 * A sandbox with the very objects that `KubeArmor` makes, but no Pulumi. The controller has one replica, so that what
 * one answer shows it to know, the next answer knows too.
 */
export async function startCluster(options: SandboxOptions, firstArgs?: object) {
  const sandbox = await startSandbox(options);
  const certificate = await selfSigned(SERVICE_HOST);

  /** Applies the objects for these arguments, and waits for their rollout. */
  async function install(args: object = {}) {
    const objects = installObjects({ controller: { replicas: 1 }, ...args }, [], base64(certificate.cert));
    await sandbox.deploy("kubearmor", [objects, secretOf(certificate)]);
  }

  try {
    await install(firstArgs);
    for (const nodeName of sandbox.nodes.names()) {
      const isAppArmor = sandbox.nodes.get(nodeName)!.enforcer === "apparmor";
      await untilOutcome(sandbox, isAppArmor ? "injected" : "no-apparmor", { nodeName });
    }
  } catch (error) {
    await sandbox.stop();
    throw error;
  }
  return { sandbox, install };
}

/** What the webhook would make of a pod with these fields in its spec, and the controller's word for it. */
export async function dryRun(sandbox: Sandbox, spec: object = {}, metadata?: object) {
  const probe = barePod("probe", { labels: { [PROBE_LABEL]: "" }, pod: spec, metadata });
  const pod = await sandbox.api.post("/api/v1/namespaces/default/pods?dryRun=All", probe);
  return { pod, outcome: pod.metadata.annotations?.[PROBE_LABEL] };
}

/** Waits until the controller has learnt what makes it give this answer. */
export async function untilOutcome(sandbox: Sandbox, wanted: string | undefined, spec: object = {}): Promise<void> {
  let outcome;
  await waitFor(
    () => `${JSON.stringify(spec)} to be ${wanted}, and not ${outcome}`,
    async () => ({ outcome } = await dryRun(sandbox, spec)).outcome === wanted,
  );
}

export const requiredTerms = ({ spec }: any): any[] | undefined =>
  spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;

/** Whether a Block policy would hold on each pod, as "node: true". */
export const enforcement = (sandbox: Sandbox, namespace: string): string[] =>
  sandbox
    .pods(namespace)
    .map((pod) => `${pod.spec.nodeName}: ${sandbox.nodes.get(pod.spec.nodeName)!.kernel.enforces(pod)}`)
    .sort();

/** A claim whose volume is on one node's disk. */
export function localClaim(namespace: string, name: string, node: string): object[] {
  const volumeName = `${namespace}-${name}`;
  const common = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
  const onNode = { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }] };
  return [
    {
      apiVersion: "v1",
      kind: "PersistentVolume",
      metadata: { name: volumeName },
      spec: {
        ...common,
        capacity: { storage: "1Gi" },
        local: { path: "/data" },
        claimRef: { namespace, name },
        nodeAffinity: { required: { nodeSelectorTerms: [onNode] } },
      },
    },
    {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      metadata: { name },
      spec: { ...common, volumeName, resources: { requests: { storage: "1Gi" } } },
    },
  ];
}
