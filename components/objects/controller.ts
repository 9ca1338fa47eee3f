import { createHash } from "node:crypto";
import type * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { controllerBundle, NODE_FLAGS } from "../../sdk/controller/bundle.ts";
import { CONTROLLER_APP as APP } from "../../sdk/model/installation.ts";
import type { Labels } from "../../sdk/model/kubernetes.ts";
import { chosenServer, DEFAULT_WEBHOOK_PORT, type ControllerSettings } from "../settings/controller.ts";
import { NODE_IMAGE } from "../settings/images.ts";
import { accountName } from "./access.ts";
import { appLabel, image, metadata, NON_ROOT, podTemplate, securityContext } from "./common.ts";
import { SKIP_AWAIT, type Container, type ObjectMeta } from "./common.ts";
import { HOSTNAME_LABEL } from "./pools.ts";

const CODE = { folder: "/controller", file: "controller.mjs" };
export const WEBHOOK_SERVICE = "kubearmor-controller-webhook-service";

export const serviceHost = (namespace: string): string => `${WEBHOOK_SERVICE}.${namespace}.svc`;

export function digest(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 10);
}

/** The built-in controller's code. It is named after its contents, so old pods keep theirs through a rolling update. */
export function controllerCode(settings: ControllerSettings): k8s.core.v1.ConfigMapArgs & { metadata: ObjectMeta } {
  const data: Labels = chosenServer(settings) === "built-in" ? { [CODE.file]: controllerBundle() } : {};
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
  const isBuiltIn = chosenServer(settings) === "built-in";
  const selector = { matchLabels: appLabel(APP) };
  // On the host's network a new pod needs the ports that an old one holds.
  const rollingUpdate = hostNetwork ? { maxSurge: 0, maxUnavailable: 1 } : { maxSurge: 1, maxUnavailable: 0 };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { ...metadata(APP, shared.namespace, APP), annotations: EXISTS },
    spec: {
      replicas,
      selector,
      strategy: { type: "RollingUpdate", rollingUpdate },
      template: podTemplate(shared, settings, selector.matchLabels, {
        serviceAccountName: accountName("controller"),
        ...(hostNetwork && { hostNetwork, dnsPolicy: "ClusterFirstWithHostNet" }),
        topologySpreadConstraints: [HOSTNAME_LABEL, "topology.kubernetes.io/zone"].map((topologyKey) => ({
          topologyKey,
          maxSkew: 1,
          whenUnsatisfiable: "ScheduleAnyway",
          labelSelector: selector,
        })),
        containers: [{ ...manager(settings), ...(isBuiltIn ? builtIn(settings) : upstream(settings)) }],
        volumes: [
          { name: "certificate", secret: { secretName } },
          ...(isBuiltIn ? [{ name: "code", configMap: { name: controllerCode(settings).metadata.name } }] : []),
        ],
      }),
    },
  };
}

function manager(settings: ControllerSettings): Container {
  const { port, healthPort } = settings;
  return {
    name: "manager",
    ports: [
      { name: "webhook", containerPort: port },
      { name: "health", containerPort: healthPort },
    ],
    livenessProbe: { httpGet: { path: "/healthz", port: healthPort }, initialDelaySeconds: 15, periodSeconds: 20 },
    resources: settings.resources,
    securityContext: securityContext(NON_ROOT, settings),
    terminationMessagePolicy: "FallbackToLogsOnError",
  };
}

function builtIn({ agent, port, healthPort, mixedNodes }: ControllerSettings): Partial<Container> {
  return {
    image: agent.images.node ?? NODE_IMAGE,
    imagePullPolicy: agent.imagePullPolicy,
    command: ["node", ...NODE_FLAGS, `${CODE.folder}/${CODE.file}`],
    args: [
      `--port=${port}`,
      `--health-port=${healthPort}`,
      "--certificate-dir=/certificate",
      `--mixed-nodes=${mixedNodes}`,
    ],
    readinessProbe: { httpGet: { path: "/readyz", port: healthPort }, periodSeconds: 2, timeoutSeconds: 2 },
    volumeMounts: [
      { name: "certificate", mountPath: "/certificate", readOnly: true },
      { name: "code", mountPath: CODE.folder, readOnly: true },
    ],
  };
}

function upstream(settings: ControllerSettings): Partial<Container> {
  const { port, healthPort } = settings;
  return {
    ...image(settings.agent, "kubearmor-controller"),
    command: ["/manager"],
    args: [
      "--annotateExisting=false",
      `--health-probe-bind-address=:${healthPort}`,
      // Releases before v1.6.0 do not know the flag.
      ...(port === DEFAULT_WEBHOOK_PORT ? [] : [`--webhook-port=${port}`]),
      ...settings.extraArgs,
      ...settings.unsafeArgs,
    ],
    // Keeps serving until the API server has stopped calling this replica.
    lifecycle: { preStop: { sleep: { seconds: 5 } } },
    // /readyz answers before the nodes are read, and until they are, a replica lets pods through unconfined.
    readinessProbe: { httpGet: { path: "/readyz", port: healthPort }, initialDelaySeconds: 5, periodSeconds: 5 },
    volumeMounts: [{ name: "certificate", mountPath: "/tmp/k8s-webhook-server/serving-certs", readOnly: true }],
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
