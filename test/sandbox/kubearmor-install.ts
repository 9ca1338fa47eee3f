import { deployment } from "../support/workloads.ts";
import { waitFor } from "../support/wait.ts";
import { base64, selfSigned } from "./certificate.ts";
import type { Sandbox } from "./index.ts";
import { agentObjects, hasNoSidecar, imitateSidecar } from "./plain-agent.ts";
import { APPARMOR } from "./pods.ts";

export interface InstallOptions {
  /** @default "kubearmor" */
  namespace?: string;
  /** Register as upstream's chart does: UPDATE too, in every namespace, with the default timeout. */
  likeHelm?: boolean;
  /** Fields of the webhook to override, such as `namespaceSelector`. */
  webhook?: object;
}

export const WEBHOOK_CONFIGURATION = "kubearmor-controller-mutating-webhook-configuration";
const SERVICE = "kubearmor-controller-webhook-service";
const SECRET = "kubearmor-controller-webhook-server-cert";

/** Puts an agent, node labels, a controller and its webhook in place without Pulumi. Resolves once pods are injected. */
export async function installKubeArmor(sandbox: Sandbox, options: InstallOptions = {}): Promise<void> {
  const { namespace = "kubearmor" } = options;
  const { cert, key } = await selfSigned(`${SERVICE}.${namespace}.svc`);
  sandbox.kubelets.runners.push((context) =>
    hasNoSidecar(context.pod) && context.pod.metadata.namespace === namespace
      ? imitateSidecar(context, options)
      : undefined,
  );
  await sandbox.deploy(namespace, [agentObjects(options), objectsOf(namespace, cert, key)]);
  const agents = sandbox.pods(namespace, "kubearmor").map((pod) => pod.spec.nodeName);
  await sandbox.mirrors.nodes.catchUp();

  await sandbox.apply([registration(namespace, cert, options)]);
  // A narrower selector may keep the probe from the webhook, but the API server learns of all registrations in order.
  await (await sandbox.addWebhook({ namespaces: [], mutate() {} })).remove();
  if (options.webhook) return;
  for (const nodeName of agents.filter((node) => sandbox.nodes.get(node)?.enforcer === "apparmor")) {
    const probe = { metadata: { name: "probe" }, spec: { nodeName, containers: [{ name: "app", image: "app" }] } };
    await waitFor(`injection on ${nodeName}`, async () => {
      const pod = await sandbox.api.post("/api/v1/namespaces/default/pods?dryRun=All", probe);
      return pod.metadata.annotations?.[`${APPARMOR}app`];
    });
  }
}

function objectsOf(namespace: string, cert: string, key: string): object[] {
  const controllerLabels = { "kubearmor-app": "kubearmor-controller" };
  const rbac = "rbac.authorization.k8s.io";
  const reader = { name: `${namespace}-reader` };
  const resources = ["pods", "nodes", "kubearmorpolicies", "kubearmorhostpolicies"];
  return [
    { apiVersion: "v1", kind: "Secret", metadata: { name: SECRET }, stringData: { "tls.crt": cert, "tls.key": key } },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: SERVICE },
      spec: { selector: controllerLabels, ports: [{ port: 443, targetPort: 9443 }] },
    },
    {
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRole",
      metadata: reader,
      rules: [{ apiGroups: ["", "security.kubearmor.com"], resources, verbs: ["get", "list", "watch"] }],
    },
    {
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRoleBinding",
      metadata: reader,
      roleRef: { apiGroup: rbac, kind: "ClusterRole", ...reader },
      subjects: [{ kind: "ServiceAccount", namespace, name: "kubearmor-controller" }],
    },
    deployment("kubearmor-controller", {
      replicas: 2,
      labels: controllerLabels,
      container: {
        name: "manager",
        image: "kubearmor/kubearmor-controller:v1.7.4",
        volumeMounts: [{ name: "cert", mountPath: "/tmp/k8s-webhook-server/serving-certs" }],
      },
      pod: { serviceAccountName: "kubearmor-controller", volumes: [{ name: "cert", secret: { secretName: SECRET } }] },
    }),
  ];
}

function registration(namespace: string, cert: string, { likeHelm, webhook }: InstallOptions): object {
  const excluded = ["kube-system", "kube-public", "kube-node-lease", namespace];
  const narrowing = likeHelm
    ? { objectSelector: { matchExpressions: [{ key: "kubearmor-app", operator: "DoesNotExist" }] } }
    : {
        timeoutSeconds: 5,
        namespaceSelector: {
          matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "NotIn", values: excluded }],
        },
      };
  const operations = likeHelm ? ["CREATE", "UPDATE"] : ["CREATE"];
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { name: WEBHOOK_CONFIGURATION },
    webhooks: [
      {
        name: "annotation.kubearmor.com",
        clientConfig: { service: { namespace, name: SERVICE, path: "/mutate-pods" }, caBundle: base64(cert) },
        rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods", "pods/binding"], operations }],
        failurePolicy: "Ignore",
        sideEffects: "NoneOnDryRun",
        admissionReviewVersions: ["v1"],
        ...narrowing,
        ...webhook,
      },
    ],
  };
}
