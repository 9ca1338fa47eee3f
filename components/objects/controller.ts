import { createHash } from "node:crypto";
import type * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { KEEPS_VISIBILITY_ANNOTATION } from "../../sdk/kubearmor/audit-visibility.ts";
import { CONTROLLER_ENV, CONTROLLER_FLAGS, controllerBundle } from "../../sdk/kubearmor/controller/bundle.ts";
import { formatPools } from "../../sdk/kubearmor/injection/pools.ts";
import { CONTROLLER_APP as APP } from "../../sdk/model/installation.ts";
import type { ControllerSettings } from "../settings/controller.ts";
import { NODE_IMAGE } from "../settings/images.ts";
import { accountName } from "./access.ts";
import { appLabel, metadata, NON_ROOT, podTemplate, securityContext } from "./common.ts";
import { SKIP_AWAIT, type Container, type ObjectMeta } from "./common.ts";
import { HOSTNAME_LABEL } from "./pools.ts";
import { priorityClassOf } from "./priority.ts";

const CODE = { folder: "/controller", file: "controller.mjs" };
export const WEBHOOK_SERVICE = "kubearmor-controller-webhook-service";

export const serviceHost = (namespace: string): string => `${WEBHOOK_SERVICE}.${namespace}.svc`;

export function digest(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 10);
}

/** The controller's code. It is named after its contents, so old pods keep theirs through a rolling update. */
export function controllerCode(settings: ControllerSettings): k8s.core.v1.ConfigMapArgs & { metadata: ObjectMeta } {
  const data = { [CODE.file]: controllerBundle() };
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: metadata(`${APP}-${digest(data)}`, settings.agent.namespace, APP),
    immutable: true,
    data,
  };
}

/** The Readiness resource waits for the pods. Unlike `skipAwait`, this keeps Pulumi's wait for their deletion. */
const EXISTS = { "pulumi.com/waitFor": "jsonpath={.metadata.uid}" };

export function controllerDeployment(
  settings: ControllerSettings,
  secretName: pulumi.Input<string>,
): k8s.apps.v1.DeploymentArgs {
  const { agent: shared, replicas, hostNetwork } = settings;
  const selector = { matchLabels: appLabel(APP) };
  // On the host's network a new pod needs the ports that an old one holds.
  const rollingUpdate = hostNetwork ? { maxSurge: 0, maxUnavailable: 1 } : { maxSurge: 1, maxUnavailable: 0 };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: {
      ...metadata(APP, shared.namespace, APP),
      annotations: { ...EXISTS, [KEEPS_VISIBILITY_ANNOTATION]: "true" },
    },
    spec: {
      replicas,
      selector,
      strategy: { type: "RollingUpdate", rollingUpdate },
      template: podTemplate(shared, settings, selector.matchLabels, {
        serviceAccountName: accountName("controller"),
        priorityClassName: priorityClassOf("controller", settings),
        ...(hostNetwork && { hostNetwork, dnsPolicy: "ClusterFirstWithHostNet" }),
        topologySpreadConstraints: [HOSTNAME_LABEL, "topology.kubernetes.io/zone"].map((topologyKey) => ({
          topologyKey,
          maxSkew: 1,
          whenUnsatisfiable: "ScheduleAnyway",
          labelSelector: selector,
        })),
        containers: [manager(settings)],
        volumes: [
          { name: "certificate", secret: { secretName } },
          { name: "code", configMap: { name: controllerCode(settings).metadata.name } },
        ],
      }),
    },
  };
}

function manager(settings: ControllerSettings): Container {
  const { agent, port, healthPort, mixedNodes } = settings;
  const pools = formatPools(agent.nodePools);
  return {
    name: "manager",
    image: agent.images.node ?? NODE_IMAGE,
    imagePullPolicy: agent.imagePullPolicy,
    command: ["node", ...CONTROLLER_FLAGS, `${CODE.folder}/${CODE.file}`],
    args: [
      `--port=${port}`,
      `--health-port=${healthPort}`,
      "--certificate-dir=/certificate",
      `--namespace=${agent.namespace}`,
      `--mixed-nodes=${mixedNodes}`,
      ...(pools ? [`--node-pools=${pools}`] : []),
    ],
    env: Object.entries(CONTROLLER_ENV).map(([name, value]) => ({ name, value })),
    ports: [
      { name: "webhook", containerPort: port },
      { name: "health", containerPort: healthPort },
    ],
    livenessProbe: { httpGet: { path: "/healthz", port: healthPort }, initialDelaySeconds: 15, periodSeconds: 20 },
    readinessProbe: { httpGet: { path: "/readyz", port: healthPort }, periodSeconds: 2, timeoutSeconds: 2 },
    resources: settings.resources,
    securityContext: securityContext(NON_ROOT, settings),
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: [
      { name: "certificate", mountPath: "/certificate", readOnly: true },
      { name: "code", mountPath: CODE.folder, readOnly: true },
    ],
  };
}

export function controllerService({ agent, port }: ControllerSettings): k8s.core.v1.ServiceArgs {
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { ...metadata(WEBHOOK_SERVICE, agent.namespace, APP), annotations: SKIP_AWAIT },
    spec: { selector: appLabel(APP), ports: [{ name: "webhook", port: 443, targetPort: port }] },
  };
}

/** It never blocks a drain, whatever the number or health of the replicas. */
export function controllerBudget({ agent }: ControllerSettings): k8s.policy.v1.PodDisruptionBudgetArgs {
  return {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: metadata(APP, agent.namespace, APP),
    spec: { selector: { matchLabels: appLabel(APP) }, maxUnavailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow" },
  };
}
