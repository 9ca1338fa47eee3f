import { z } from "zod";
import { duration, milliseconds, MINUTE, SECOND } from "../../sdk/model/duration.ts";
import { agentRef } from "./agent.ts";
import { certificateValidity } from "./controller.ts";
import { labels, podFields, text } from "./pod.ts";

const made = (what: string): z.ZodDefault<z.ZodBoolean> =>
  z.boolean().default(true).describe(`Makes ${what}. It must be a plain value.`);

export const monitoring = z
  .strictObject({
    podMonitor: made("a PodMonitor, which needs the Prometheus Operator"),
    rules: made("a PrometheusRule with the alerts, which needs it too"),
    dashboard: made("a ConfigMap labelled grafana_dashboard"),
    labels: labels.default({}).describe("Added to those three, for the selectors of your Prometheus and Grafana."),
    interval: duration
      .refine((value) => milliseconds(value) >= SECOND && milliseconds(value) <= 10 * MINUTE, "expected 1s to 10m")
      .default("1m")
      .describe("The least time between two readings of the cluster."),
    runbookUrl: text
      .regex(/^[^\s#{}]+$/, "expected the address of a page, without a # part")
      .default("node_modules/pulumi-kubearmor/docs/monitoring.md")
      .describe("Where you keep this package's docs/monitoring.md. Each alert links to its section there."),
    ...podFields,
  })
  .refine(({ securityContext: { runAsUser, runAsNonRoot } }) => runAsUser !== 0 || runAsNonRoot === false, {
    path: ["securityContext", "runAsUser"],
    error: "the monitor would not start as root; choose another user",
  });

export const monitoringArgs = z.object({ monitoring, agent: agentRef, certificateValidity });

export type MonitoringSettings = z.output<typeof monitoringArgs>;

export const PLAIN_MONITORING_ARGS = ["monitoring.podMonitor", "monitoring.rules", "monitoring.dashboard"];
