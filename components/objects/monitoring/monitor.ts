import type * as k8s from "@pulumi/kubernetes";
import { bundleOf, MONITOR_FLAGS } from "../../../sdk/kubearmor/controller/bundle.ts";
import { milliseconds, SECOND } from "../../../sdk/model/duration.ts";
import { CONTROLLER_APP } from "../../../sdk/model/installation.ts";
import { KUBEARMOR_APP_LABEL } from "../../../sdk/model/names.ts";
import { NODE_IMAGE } from "../../settings/images.ts";
import type { MonitoringSettings } from "../../settings/monitoring.ts";
import { accountName } from "../access.ts";
import { appLabel, metadata, NON_ROOT, type ObjectMeta, podTemplate, readyWithin, securityContext } from "../common.ts";
import { digest } from "../controller.ts";
import { dashboard } from "./dashboard.ts";
import { alertingRules } from "./rules.ts";

const APP = "kubearmor-monitor";
const CODE = { folder: "/monitor", file: "monitor.mjs" };
const PORT = { name: "metrics", containerPort: 8082 };

export const PROMETHEUS_API = "monitoring.coreos.com/v1";

export interface PrometheusObject {
  metadata: ObjectMeta;
  spec: object;
}

/** It is named after its contents, so that a change of the code replaces the pod. */
export function monitorCode({ agent }: MonitoringSettings): k8s.core.v1.ConfigMapArgs & { metadata: ObjectMeta } {
  const data = { [CODE.file]: bundleOf("monitor") };
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: metadata(`${APP}-${digest(data)}`, agent.namespace, APP),
    immutable: true,
    data,
  };
}

export function monitorDeployment(settings: MonitoringSettings): k8s.apps.v1.DeploymentArgs {
  const { agent, monitoring } = settings;
  const container = {
    name: "monitor",
    image: agent.images.node ?? NODE_IMAGE,
    imagePullPolicy: agent.imagePullPolicy,
    command: ["node", ...MONITOR_FLAGS, `${CODE.folder}/${CODE.file}`],
    args: [`--port=${PORT.containerPort}`, `--interval-seconds=${milliseconds(monitoring.interval) / SECOND}`],
    ports: [PORT],
    // Judging a large cluster keeps it busy for seconds.
    readinessProbe: { httpGet: { path: "/readyz", port: PORT.name }, timeoutSeconds: 10 },
    resources: monitoring.resources,
    securityContext: securityContext(NON_ROOT, monitoring),
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts: [{ name: "code", mountPath: CODE.folder, readOnly: true }],
  };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { ...metadata(APP, agent.namespace, APP), annotations: readyWithin(agent) },
    spec: {
      replicas: 1,
      selector: { matchLabels: appLabel(APP) },
      template: podTemplate(agent, monitoring, appLabel(APP), {
        serviceAccountName: accountName("monitor"),
        containers: [container],
        volumes: [{ name: "code", configMap: { name: monitorCode(settings).metadata.name } }],
      }),
    },
  };
}

/** The metadata of an object that Prometheus or Grafana finds by its labels. */
function selectable(name: string, { agent, monitoring }: MonitoringSettings, defaults = {}): ObjectMeta {
  const own = metadata(name, agent.namespace, APP);
  return { ...own, labels: { ...defaults, ...own.labels, ...monitoring.labels } };
}

export function podMonitor(settings: MonitoringSettings): PrometheusObject {
  return {
    metadata: selectable("kubearmor", settings),
    spec: {
      jobLabel: KUBEARMOR_APP_LABEL,
      selector: { matchExpressions: [{ key: KUBEARMOR_APP_LABEL, operator: "In", values: [CONTROLLER_APP, APP] }] },
      // The monitor's `namespace` is that of the workloads, which Prometheus would replace with its pod's.
      podMetricsEndpoints: [{ port: "health" }, { port: PORT.name, honorLabels: true }],
    },
  };
}

export function prometheusRule(settings: MonitoringSettings): PrometheusObject {
  return {
    metadata: selectable("kubearmor", settings),
    spec: { groups: [{ name: "kubearmor", rules: alertingRules(settings) }] },
  };
}

export function dashboardConfigMap(settings: MonitoringSettings): k8s.core.v1.ConfigMapArgs {
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: selectable("kubearmor-dashboard", settings, { grafana_dashboard: "1" }),
    data: { "kubearmor.json": JSON.stringify(dashboard()) },
  };
}
