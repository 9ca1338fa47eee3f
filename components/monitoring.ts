import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { withCluster } from "../sdk/cluster/index.ts";
import type { Cluster } from "../sdk/model/cluster.ts";
import type { Agent } from "./agent.ts";
import { dashboardConfigMap, monitorCode, monitorDeployment } from "./objects/monitoring/monitor.ts";
import { podMonitor, PROMETHEUS_API, prometheusRule } from "./objects/monitoring/monitor.ts";
import { monitoringArgs } from "./settings/monitoring.ts";
import { allOf, quotaFor } from "./support/admission.ts";
import type { Arguments } from "./support/arguments.ts";
import { from, grantAccess } from "./support/children.ts";
import { connectionOf } from "./support/connection.ts";
import { warn } from "./support/log.ts";
import { recoverable } from "./support/recoverable.ts";
import { survey } from "./support/survey.ts";
import { userError } from "./support/user-error.ts";
import type { KubeArmorArgs } from "./types/inputs.ts";

const OPERATOR_OBJECTS = [
  { field: "podMonitor", kind: "PodMonitor", build: podMonitor },
  { field: "rules", kind: "PrometheusRule", build: prometheusRule },
] as const;

const operatorObjects = ({ monitoring }: KubeArmorArgs): (typeof OPERATOR_OBJECTS)[number][] =>
  OPERATOR_OBJECTS.filter(({ field }) => monitoring && monitoring[field] !== false);

/** The part of `KubeArmor` that its `monitoring` asks for. Nothing else of the install depends on it. */
export class Monitoring extends pulumi.ComponentResource {
  constructor(name: string, given: Arguments<KubeArmorArgs>, agent: Agent, opts: pulumi.ComponentResourceOptions) {
    super("kubearmor:index:Monitoring", name, {}, recoverable(opts));
    given.belongTo(this);
    const { monitoring, certificate } = given.values;
    const values = { monitoring, agent: agent.ref, certificateValidity: certificate?.validity };
    const settings = given.parse(monitoringArgs, values);
    const { namespace } = settings.agent;
    const options = { parent: this };

    const dependsOn = allOf(
      [new k8s.core.v1.ConfigMap(`${name}-monitor`, from(settings, monitorCode), options)],
      grantAccess(name, "monitor", namespace, options),
      quotaFor(name, "monitor", { pod: settings.monitoring, namespace }, options),
    );
    new k8s.apps.v1.Deployment(`${name}-monitor`, from(settings, monitorDeployment), { ...options, dependsOn });
    for (const { kind, build } of operatorObjects(given.values)) {
      const { metadata, spec } = from(settings, build);
      new k8s.apiextensions.CustomResource(name, { apiVersion: PROMETHEUS_API, kind, metadata, spec }, options);
    }
    if (monitoring?.dashboard !== false) {
      new k8s.core.v1.ConfigMap(`${name}-dashboard`, from(settings, dashboardConfigMap), options);
    }
    this.registerOutputs({});
  }
}

/** Fails an update that would stop halfway for want of the operator's CRDs. A preview warns, as they may be on their way. */
export function requireOperator(
  install: pulumi.ComponentResource,
  args: KubeArmorArgs,
): pulumi.Output<void> | undefined {
  const wanted = operatorObjects(args);
  if (wanted.length === 0) return undefined;
  const findMissing = async (cluster: Cluster): Promise<typeof wanted> => {
    const served = await Promise.all(wanted.map(({ kind }) => cluster.resolve(PROMETHEUS_API, kind)));
    return wanted.filter((_, index) => !served[index]);
  };
  const found = survey(install, connectionOf(install), "the Prometheus Operator's CRDs", (target) =>
    withCluster(target, findMissing),
  );
  return found.apply(async (missing = []) => {
    if (missing.length === 0) return;
    const message =
      `monitoring: the cluster has no CRD for ${missing.map(({ kind }) => kind).join(" or ")}. Install the Prometheus ` +
      `Operator first, naming it in dependsOn if this stack does, or set ` +
      `${missing.map(({ field }) => `monitoring.${field}`).join(" and ")} to false.`;
    if (!pulumi.runtime.isDryRun()) throw userError(message, install);
    await warn(message, install);
  });
}
