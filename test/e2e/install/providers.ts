/** What makes the sandbox look like a managed cluster. */
import { writeFileSync } from "node:fs";
import path from "node:path";
import { waitFor, type Sandbox } from "../../sandbox/index.ts";
import { temporaryDirectory } from "../../support/processes.ts";
import { CRDS } from "./support.ts";

export const SCCS = "/apis/security.openshift.io/v1/securitycontextconstraints";
const UID_RANGE = "openshift.io/sa.scc.uid-range";

/** The API server's own quota admission, set as on GKE: a pod of a critical class needs a quota that covers it. */
export function gkeQuotaFlags(): string[] {
  const values = ["system-node-critical", "system-cluster-critical"];
  const apiVersion = "apiserver.config.k8s.io/v1";
  const configuration = {
    apiVersion,
    kind: "ResourceQuotaConfiguration",
    limitedResources: [{ resource: "pods", matchScopes: [{ scopeName: "PriorityClass", operator: "In", values }] }],
  };
  const file = path.join(temporaryDirectory("admission"), "admission.json");
  const plugins = [{ name: "ResourceQuota", configuration }];
  writeFileSync(file, JSON.stringify({ apiVersion, kind: "AdmissionConfiguration", plugins }));
  return [`--admission-control-config-file=${file}`];
}

export async function serveKind({ api }: Sandbox, group: string, kind: string, plural: string): Promise<void> {
  const openAPIV3Schema = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
  const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema } }];
  const spec = { group, scope: "Cluster", names: { kind, plural }, versions };
  await api.post(CRDS, { metadata: { name: `${plural}.${group}` }, spec });
  for (const url of [`/apis/${group}/v1`, `/apis/${group}/v1/${plural}`]) {
    await waitFor(url, async () => (await api.request("GET", url)).code === 200);
  }
}

export const project = (name: string, firstUser: number) => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name, annotations: { [UID_RANGE]: `${firstUser}/10000` } },
});

/** OpenShift's default, restricted-v2, as far as the fields below go. */
const RESTRICTED = {
  allowedCapabilities: ["NET_BIND_SERVICE"],
  volumes: ["configMap", "downwardAPI", "emptyDir", "projected", "secret"],
  runAsUser: { type: "MustRunAsRange" },
  seLinuxContext: { type: "MustRunAs" },
};

function admits(scc: any, { spec }: any, firstUser: number): boolean {
  const containers = [...spec.containers, ...(spec.initContainers ?? [])];
  const contexts = [spec, ...containers].map(({ securityContext = {} }) => securityContext);
  const isInRange = (user = firstUser) => user >= firstUser && user < firstUser + 10_000;
  return (
    (!spec.hostNetwork || (scc.allowHostNetwork && scc.allowHostPorts)) &&
    (spec.volumes ?? []).every(({ name, ...source }) => scc.volumes.includes(Object.keys(source)[0])) &&
    contexts.every(({ privileged }) => !privileged || scc.allowPrivilegedContainer) &&
    contexts.flatMap((each) => each.capabilities?.add ?? []).every((each) => scc.allowedCapabilities.includes(each)) &&
    (scc.runAsUser.type === "RunAsAny" || contexts.every(({ runAsUser }) => isInRange(runAsUser))) &&
    (scc.seLinuxContext.type === "RunAsAny" || contexts.every(({ seLinuxOptions }) => !seLinuxOptions))
  );
}

/** Serves the SCC kind, and imitates its admission in each `project`. Gives the names of the pods that it refuses. */
export async function dressAsOpenShift(sandbox: Sandbox): Promise<string[]> {
  await serveKind(sandbox, "security.openshift.io", "SecurityContextConstraints", "securitycontextconstraints");
  const refused: string[] = [];
  await sandbox.addWebhook({
    webhook: { failurePolicy: "Fail" },
    async mutate(pod, { namespace }) {
      const range = (await sandbox.api.get(`/api/v1/namespaces/${namespace}`)).metadata.annotations?.[UID_RANGE];
      if (!range) return;
      const user = `system:serviceaccount:${namespace}:${pod.spec.serviceAccountName}`;
      const granted = (await sandbox.api.list(SCCS)).filter(({ users }) => users.includes(user));
      if ([RESTRICTED, ...granted].some((scc) => admits(scc, pod, parseInt(range)))) return;
      refused.push(pod.metadata.name ?? pod.metadata.generateName);
      throw new Error("unable to validate against any security context constraint");
    },
  });
  return refused;
}

/** Refuses the host's network in the words of Autopilot's webhook. */
export function addWarden(sandbox: Sandbox) {
  return sandbox.addWebhook({
    mutate({ spec }) {
      if (spec.hostNetwork)
        throw new Error("[denied by autogke-disallow-hostnamespaces]: enabling hostNetwork is not allowed");
    },
  });
}
