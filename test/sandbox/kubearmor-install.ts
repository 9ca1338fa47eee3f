import { NEVER_BLOCKED } from "../../sdk/model/names.ts";
import { CONTROLLER_RULES } from "../../sdk/kubearmor/controller/access.ts";
import { CONTROLLER_FLAGS, controllerBundle } from "../../sdk/kubearmor/controller/bundle.ts";
import { MIXED_NODES_ANNOTATION, SERVER_ANNOTATION } from "../../sdk/model/installation.ts";
import { deployment } from "../support/workloads.ts";
import { waitFor } from "../support/wait.ts";
import { base64, selfSigned, type Certificate } from "./certificate.ts";
import type { Sandbox } from "./index.ts";
import type { SimulatedNode } from "./nodes.ts";
import { agentObjects, hasNoSidecar, imitateSidecar } from "./plain-agent.ts";
import { APPARMOR } from "./pods.ts";

export interface InstallOptions {
  /** @default "kubearmor" */
  namespace?: string;
  /**
   * As upstream's chart does: with upstream's controller, an agent that has all its faults, and a webhook that takes
   * UPDATE too, in every namespace, with the default timeout.
   */
  likeHelm?: boolean;
  /** With the product's own agent pod and the CRDs, in place of the plain agent. Its real sidecar writes receipts. */
  sidecar?: boolean;
  /** For our controller. @default "skip" */
  mixedNodes?: "skip" | "steer";
  /** Of the controller. @default 2 */
  replicas?: number;
  /** Fields of the webhook to override, such as `namespaceSelector`. */
  webhook?: Record<string, unknown>;
}

/**
 * For tests that are not about the controller. One replica takes less processor time, and the longest timeout keeps a
 * busy machine from passing for a webhook that is down.
 */
export const LEAN_INSTALL: InstallOptions = { replicas: 1, webhook: { timeoutSeconds: 30 } };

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
  const agent = options.sidecar ? await productAgent(namespace) : agentObjects(options);
  await sandbox.deploy(namespace, [agent, controllerObjects(namespace, { cert, key }, options)]);
  const agents = sandbox.pods(namespace, "kubearmor").map((pod) => pod.spec.nodeName);
  await sandbox.mirrors.nodes.catchUp();

  await sandbox.apply([registration(namespace, cert, options)]);
  // A narrower selector may keep the probe from the webhook, but the API server learns of all registrations in order.
  await (await sandbox.addWebhook({ namespaces: [], mutate() {} })).remove();
  if (options.webhook?.namespaceSelector) return;
  const loads = (node: SimulatedNode) => node.enforcer === "apparmor" && node.agent.isUp;
  for (const nodeName of agents.filter((node) => loads(sandbox.nodes.get(node)!))) {
    const probe = { metadata: { name: "probe" }, spec: { nodeName, containers: [{ name: "app", image: "app" }] } };
    await waitFor(`injection on ${nodeName}`, async () => {
      const pod = await sandbox.api.post("/api/v1/namespaces/default/pods?dryRun=All", probe);
      return pod.metadata.annotations?.[`${APPARMOR}app`];
    });
  }
}

async function productAgent(namespace: string): Promise<object[]> {
  // Most sandboxes are spared the loading of the components.
  const { installObjects } = await import("../support/install-objects.ts");
  // Its Secrets would be empty, so nobody could hear a feed that has TLS.
  const objects = installObjects({ namespace, logTls: false });
  return objects.slice(0, objects.findLastIndex(({ kind }) => kind === "DaemonSet") + 1);
}

const CERTIFICATE = { name: "cert", secret: { secretName: SECRET } };

const upstreamController = () => ({
  rules: [
    {
      apiGroups: ["", "security.kubearmor.com"],
      resources: ["pods", "nodes", "kubearmorpolicies", "kubearmorhostpolicies"],
      verbs: ["get", "list", "watch"],
    },
  ],
  objects: [],
  container: {
    image: "kubearmor/kubearmor-controller:v1.7.4",
    volumeMounts: [{ name: "cert", mountPath: "/tmp/k8s-webhook-server/serving-certs" }],
  },
  volumes: [CERTIFICATE],
});

const ownController = ({ mixedNodes = "skip" }: InstallOptions) => ({
  rules: CONTROLLER_RULES,
  objects: [
    { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "code" }, data: { "controller.mjs": controllerBundle() } },
  ],
  container: {
    image: "node",
    command: ["node", ...CONTROLLER_FLAGS, "/controller/controller.mjs"],
    args: ["--port=9443", "--health-port=8081", "--certificate-dir=/certificate", `--mixed-nodes=${mixedNodes}`],
    readinessProbe: { httpGet: { path: "/readyz", port: 8081 } },
    volumeMounts: [
      { name: "cert", mountPath: "/certificate" },
      { name: "code", mountPath: "/controller" },
    ],
  },
  volumes: [CERTIFICATE, { name: "code", configMap: { name: "code" } }],
});

function controllerObjects(namespace: string, { cert, key }: Certificate, options: InstallOptions): object[] {
  const { rules, objects, container, volumes } = options.likeHelm ? upstreamController() : ownController(options);
  const controllerLabels = { "kubearmor-app": "kubearmor-controller" };
  const rbac = "rbac.authorization.k8s.io";
  const reader = { name: `${namespace}-reader` };
  return [
    ...objects,
    { apiVersion: "v1", kind: "Secret", metadata: { name: SECRET }, stringData: { "tls.crt": cert, "tls.key": key } },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: SERVICE },
      spec: { selector: controllerLabels, ports: [{ port: 443, targetPort: 9443 }] },
    },
    { apiVersion: `${rbac}/v1`, kind: "ClusterRole", metadata: reader, rules },
    {
      apiVersion: `${rbac}/v1`,
      kind: "ClusterRoleBinding",
      metadata: reader,
      roleRef: { apiGroup: rbac, kind: "ClusterRole", ...reader },
      subjects: [{ kind: "ServiceAccount", namespace, name: "kubearmor-controller" }],
    },
    deployment("kubearmor-controller", {
      replicas: options.replicas ?? 2,
      labels: controllerLabels,
      annotations: options.likeHelm ? undefined : NEVER_BLOCKED,
      container: { name: "manager", ...container },
      pod: { serviceAccountName: "kubearmor-controller", volumes },
    }),
  ];
}

function registration(namespace: string, cert: string, options: InstallOptions): object {
  const { likeHelm, webhook, mixedNodes = "skip" } = options;
  // Plans and the proof of injection learn from these which controller serves the webhook.
  const annotations = likeHelm ? {} : { [SERVER_ANNOTATION]: "built-in", [MIXED_NODES_ANNOTATION]: mixedNodes };
  const excluded = ["kube-system", "kube-public", "kube-node-lease", namespace];
  const narrowing = likeHelm
    ? { objectSelector: { matchExpressions: [{ key: "kubearmor-app", operator: "DoesNotExist" }] } }
    : {
        timeoutSeconds: 5,
        reinvocationPolicy: "IfNeeded",
        namespaceSelector: {
          matchExpressions: [{ key: "kubernetes.io/metadata.name", operator: "NotIn", values: excluded }],
        },
      };
  const operations = likeHelm ? ["CREATE", "UPDATE"] : ["CREATE"];
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { name: WEBHOOK_CONFIGURATION, annotations },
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
