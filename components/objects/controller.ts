import { createHash } from "node:crypto";
import type * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { DEFAULT_WEBHOOK_PORT, type ControllerSettings } from "../settings/controller.ts";
import { accountName } from "./access.ts";
import { appLabel, image, metadata, NON_ROOT, podTemplate, readyWithin, securityContext } from "./common.ts";
import { SKIP_AWAIT, type Container } from "./common.ts";
import { HOSTNAME_LABEL } from "./pools.ts";

const APP = "kubearmor-controller";
export const WEBHOOK_SERVICE = "kubearmor-controller-webhook-service";

export const serviceHost = (namespace: string): string => `${WEBHOOK_SERVICE}.${namespace}.svc`;

export function digest(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 10);
}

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
    metadata: { ...metadata(APP, shared.namespace, APP), annotations: readyWithin(shared) },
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
        containers: [manager(settings)],
        volumes: [{ name: "certificate", secret: { secretName } }],
      }),
    },
  };
}

function manager(settings: ControllerSettings): Container {
  const { port, healthPort } = settings;
  return {
    name: "manager",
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
    ports: [
      { name: "webhook", containerPort: port },
      { name: "health", containerPort: healthPort },
    ],
    livenessProbe: { httpGet: { path: "/healthz", port: healthPort }, initialDelaySeconds: 15, periodSeconds: 20 },
    // /readyz answers before the nodes are read, and until they are, a replica lets pods through unconfined.
    readinessProbe: { httpGet: { path: "/readyz", port: healthPort }, initialDelaySeconds: 5, periodSeconds: 5 },
    // Keeps serving until the API server has stopped calling this replica.
    lifecycle: { preStop: { sleep: { seconds: 5 } } },
    resources: settings.resources,
    securityContext: securityContext(NON_ROOT, settings),
    terminationMessagePolicy: "FallbackToLogsOnError",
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
